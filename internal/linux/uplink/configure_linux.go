package uplink

// This file describes the machine as a fabric of one host.

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"

	"github.com/verbena-ib/verbena/internal/cluster"
	"github.com/verbena-ib/verbena/internal/config/topology"
	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/linux/rawpoll"
)

// maxInterfaces keeps the adapters on one switch.
const maxInterfaces = 16

// Configure returns a fabric whose one host has the machine's name, and an adapter for each of some network
// interfaces. It sets the options that put those adapters on their interfaces when the fabric starts.
func Configure(options *cluster.Options, interfaces []string) (*topology.Fabric, error) {
	return ConfigureWith(options, interfaces, &rawpoll.Poller{TellsRuntime: true})
}

// ConfigureWith is Configure with a given thread to receive the packets.
func ConfigureWith(options *cluster.Options, interfaces []string, poller *rawpoll.Poller) (*topology.Fabric, error) {
	if len(interfaces) > maxInterfaces {
		return nil, fmt.Errorf("at most %d interfaces can have adapters, not %d", maxInterfaces, len(interfaces))
	}
	description, err := topology.FatTree(1, len(interfaces))
	if err != nil {
		return nil, err
	}
	machine, err := os.Hostname()
	if err != nil {
		return nil, err
	}
	host := &description.Hosts[0]
	host.Name, _, _ = strings.Cut(machine, ".")
	description.Switches[0].Name = "network"
	indexes := map[string]int{} // of the interfaces, by their adapters' names
	var guids []ib.GUID
	for i, name := range interfaces {
		if slices.Contains(interfaces[:i], name) {
			return nil, fmt.Errorf("the interface %s is named twice", name)
		}
		found, err := findInterface(name)
		if err != nil {
			return nil, err
		}
		guid := guidOf(found.HardwareAddr)
		if slices.Contains(guids, guid) { // as VLANs of one card do
			guid = guidOf(nil)
		}
		guids = append(guids, guid)
		a := host.Adapters[i]
		a.GUID, a.SystemGUID, a.Ports[0].GUID = guid, guid, guid
		a.Description = host.Name + " " + a.Name
		indexes[a.Name] = found.Index
	}
	options.Outside = true
	options.NewNetdev = func(d *device.Device, p *fabric.Port, _ string, _ []netip.Prefix) (func(), error) {
		return attach(p, indexes[d.Name], poller)
	}
	return description, description.UseEthernet()
}

// findInterface returns an interface that an adapter can use.
func findInterface(name string) (*net.Interface, error) {
	all, err := net.Interfaces()
	if err != nil {
		return nil, err
	}
	var names []string
	for _, i := range all {
		names = append(names, i.Name)
	}
	at := slices.Index(names, name)
	if at < 0 {
		return nil, fmt.Errorf("there is no interface %q; this machine has %s", name, strings.Join(names, ", "))
	}
	addresses, err := addressesOf(&all[at])
	if err == nil && len(addresses) == 0 {
		err = fmt.Errorf("the interface %s has no IP address, and RoCE v2 needs one", name)
	}
	return &all[at], err
}

// addressesOf returns an interface's addresses.
func addressesOf(i *net.Interface) (addresses []netip.Addr, err error) {
	list, err := i.Addrs()
	for _, entry := range list {
		if network, isIP := entry.(*net.IPNet); isIP {
			address, _ := netip.AddrFromSlice(network.IP)
			addresses = append(addresses, address.Unmap())
		}
	}
	return addresses, err
}

// guidOf returns the GUID that has a MAC address at its two ends. An interface without one gets a random GUID.
func guidOf(mac net.HardwareAddr) ib.GUID {
	const locallyAdministered = 2
	if len(mac) != len(ib.MAC{}) {
		mac = binary.BigEndian.AppendUint64(nil, rand.Uint64())
		mac[0] = locallyAdministered
	}
	return ib.GUID(binary.BigEndian.Uint64([]byte{mac[0], mac[1], mac[2], 0xff, 0xfe, mac[3], mac[4], mac[5]}))
}
