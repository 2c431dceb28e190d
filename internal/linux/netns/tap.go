//go:build linux

package netns

// This file has the network interfaces of RoCE ports, which are TAP devices.

import (
	"errors"
	"fmt"
	"net/netip"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/linux/rawpoll"
	"github.com/verbena-ib/verbena/internal/wire"
)

// tap is the TAP device of an Ethernet port. It implements fabric.Netdev.
type tap struct {
	space   *Space
	adapter *device.Device
	port    *fabric.Port
	fd      int
	device  netlink.Link
}

// NewNetdev implements cluster.NetdevMaker. The interface starts with an MTU that has room for the port's largest.
func (h *Hosts) NewNetdev(d *device.Device, p *fabric.Port, name string, addresses []netip.Prefix) (func(), error) {
	if _, err := h.StackOf(p.Node.Net, d.Host); err != nil {
		return nil, err
	}
	t := &tap{space: h.spaces[d.Host], adapter: d, port: p, fd: -1}
	if err := t.open(name, addresses); err != nil {
		t.remove()
		return nil, fmt.Errorf("make the interface %s: %w", name, err)
	}
	p.Netdev = t
	t.SetCarrier(p.Settings().State == ib.PortActive)
	t.follow()
	return t.remove, nil
}

func (t *tap) open(name string, addresses []netip.Prefix) (err error) {
	s := t.space
	t.fd, _, err = s.createDevice(name, unix.IFF_TAP)
	if err != nil {
		return err
	}
	t.device, err = s.netlink.LinkByName(name)
	if err != nil {
		return err
	}
	s.taps[t.Index()] = t
	const spare = 8 // which makes the usual 4200 for a port of 4096
	err = errors.Join(
		s.netlink.LinkSetHardwareAddr(t.device, t.port.MAC[:]),
		s.netlink.LinkSetMTU(t.device, t.port.MTUCap().Bytes()+wire.RoCEHeaders+spare),
	)
	if err != nil {
		return err
	}
	s.setLinkLocal(t.device, t.port.MAC.LinkLocal().Addr())
	return errors.Join(s.setUp(t.device, addresses), s.hosts.watch(t.fd, t.transmit))
}

func (t *tap) remove() {
	if t.fd < 0 {
		return
	}
	if t.device != nil {
		delete(t.space.taps, t.Index())
	}
	delete(t.space.hosts.readers, int32(t.fd))
	_ = unix.Close(t.fd) // nothing is buffered
	t.fd = -1
	t.port.Netdev = nil
	t.port.SetAddresses(nil)
}

func (t *tap) Name() string { return t.device.Attrs().Name }
func (t *tap) Index() int   { return t.device.Attrs().Index }

func (t *tap) Deliver(frame []byte) { rawpoll.Write(t.fd, frame) }

func (t *tap) SetCarrier(on bool) { t.space.setCarrier(t.fd, t.device, on) }

func (t *tap) Refresh() { t.space.checkChanges() }

// transmit sends a batch of the frames that the host's stack has queued.
func (t *tap) transmit() {
	const batch = 16
	hosts := t.space.hosts
	if hosts.frame == nil {
		hosts.frame = make([]byte, wire.EthernetHeaderSize+1<<16)
	}
	for range batch {
		n, errno := rawpoll.Vector(unix.SYS_READV, t.fd, hosts.frame[:1], hosts.frame[1:])
		if errno == unix.EBADFD { // someone has deleted the device
			t.remove()
		}
		if errno != 0 {
			return
		}
		t.port.SendFrame(hosts.frame[:n])
	}
}

// follow gives the port the addresses, the MTU and the state that its interface has now.
func (t *tap) follow() {
	now, linkErr := t.space.netlink.LinkByIndex(t.Index())
	list, listErr := t.space.netlink.AddrList(t.device, netlink.FAMILY_ALL)
	if linkErr != nil || listErr != nil { // it has been deleted, or is changing and will be heard of again
		return
	}
	t.device = now
	var addresses []netip.Addr
	for _, a := range list {
		addresses = append(addresses, addrOf(a.IP))
	}
	t.port.SetAddresses(addresses)
	t.port.LimitMTU(wire.RoCEMTU(now.Attrs().MTU))
	t.port.SetDisabled(now.Attrs().RawFlags&unix.IFF_UP == 0)
}

// RoCEPortOf returns the adapter and the port of the interface with an index, or nil if that is not RoCE's.
func (s *Space) RoCEPortOf(index int) (*device.Device, *fabric.Port) {
	if t := s.taps[index]; t != nil {
		return t.adapter, t.port
	}
	return nil, nil
}
