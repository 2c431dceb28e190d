//go:build linux

package sysfs

import (
	"errors"
	"net"
	"net/netip"
	"testing"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/cluster"
	"github.com/verbena-ib/verbena/internal/config/topology"
	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/core/ipoib"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/testing/fabrictest"
)

// idleStack is an IP stack that sends nothing. It records its interfaces by name.
type idleStack struct {
	ipoib.Stack
	interfaces map[string]*ipoib.Interface
}

func (s idleStack) NewLink(i *ipoib.Interface) (ipoib.Link, error) {
	s.interfaces[i.Name] = i
	return idleLink{close: func() { delete(s.interfaces, i.Name) }}, nil
}

type idleLink struct{ close func() }

func (idleLink) Deliver([]byte, ipoib.Checksum) {}
func (idleLink) SetCarrier(bool)                {}
func (idleLink) SetMTU(int)                     {}
func (idleLink) Up([]netip.Prefix) error        { return nil }
func (idleLink) Addresses() []netip.Prefix      { return nil }
func (idleLink) Groups() []netip.Addr           { return nil }
func (l idleLink) Close()                       { l.close() }

// startIPoIB returns the first host's interfaces, with the Loop held.
func startIPoIB(t *testing.T) map[string]*ipoib.Interface {
	stacks := map[*device.Host]idleStack{}
	stackOf := func(_ *fabric.Network, h *device.Host) (ipoib.Stack, error) {
		if _, found := stacks[h]; !found {
			stacks[h] = idleStack{interfaces: map[string]*ipoib.Interface{}}
		}
		return stacks[h], nil
	}
	description := fabrictest.Must(topology.Parse("test", []byte("version: 1\n"+twoHosts)))
	f := fabrictest.Start(t, description, cluster.Options{StackOf: stackOf})
	f.Net.Lock()
	t.Cleanup(f.Net.Unlock)
	return stacks[f.Hosts[0]].interfaces
}

func wantFiles(t *testing.T, dir Dir, files map[string]string) {
	t.Helper()
	for name, want := range files {
		if got := describe(dir()[name]); got != want {
			t.Errorf("%s is %q, want %q", name, got, want)
		}
	}
}

func write(dir Dir, name, value string) error { return dir()[name].(WritableFile).Set(value) }

func TestTheLoopbackInterface(t *testing.T) {
	attrs := &netlink.LinkAttrs{
		Index:      1,
		MTU:        65536,
		Flags:      net.FlagLoopback,
		RawFlags:   unix.IFF_UP | unix.IFF_LOOPBACK | unix.IFF_LOWER_UP,
		Statistics: &netlink.LinkStatistics{RxBytes: 7, TxPackets: 9},
	}
	dir := interfaceDir(attrs, nil, nil)
	wantFiles(t, dir, map[string]string{
		"type":      "772",
		"flags":     "0x9",
		"mtu":       "65536",
		"carrier":   "1",
		"operstate": "unknown",
		"address":   "00:00:00:00:00:00",
		"addr_len":  "6",
	})
	wantFiles(t, dir()["statistics"].(Dir), map[string]string{"rx_bytes": "7", "tx_packets": "9", "tx_bytes": "0"})
}

func TestAnIPoIBInterface(t *testing.T) {
	interfaces := startIPoIB(t)
	withCarrier := &netlink.LinkAttrs{RawFlags: unix.IFF_LOWER_UP}
	wantFiles(t, interfaceDir(withCarrier, interfaces["ib0"], nil), map[string]string{
		"type":         "32",
		"addr_len":     "20",
		"operstate":    "up",
		"broadcast":    "00:ff:ff:ff:ff:12:40:1b:ff:ff:00:00:00:00:00:00:ff:ff:ff:ff",
		"pkey":         "0xffff",
		"speed":        "56000",
		"mode":         "writable: datagram",
		"create_child": "write-only",
	})
	wantFiles(t, interfaceDir(&netlink.LinkAttrs{}, interfaces["ib2"], nil), map[string]string{
		"operstate": "down",
		"carrier":   "0",
		"dev_port":  "1",
		"dev_id":    "0x1",
	})
}

func TestWritingTheMode(t *testing.T) {
	interfaces := startIPoIB(t)
	dir := interfaceDir(&netlink.LinkAttrs{}, interfaces["ib0"], nil)
	if err := write(dir, "mode", "connected\n"); err != nil {
		t.Fatal(err)
	}
	if err := write(dir, "mode", "fast\n"); !errors.Is(err, unix.EINVAL) {
		t.Errorf("an unknown mode gave %v", err)
	}
	wantFiles(t, dir, map[string]string{"mode": "writable: connected"})
}

func TestCreatingAndDeletingAChild(t *testing.T) {
	interfaces := startIPoIB(t)
	parent := interfaceDir(&netlink.LinkAttrs{}, interfaces["ib0"], nil)
	if err := write(parent, "create_child", "0x8001\n"); err != nil {
		t.Fatal(err)
	}
	child := interfaceDir(&netlink.LinkAttrs{}, interfaces["ib0.8001"], &netlink.LinkAttrs{Name: "ib0", Index: 7})
	wantFiles(t, child, map[string]string{"parent": "ib0", "iflink": "7", "pkey": "0x8001"})
	if child()["create_child"] != nil {
		t.Error("a child can have children")
	}
	for _, refused := range []string{"0x8001\n", "key\n"} {
		if write(parent, "create_child", refused) == nil {
			t.Errorf("%q has made a child", refused)
		}
	}
	if err := write(parent, "delete_child", "0x8001\n"); err != nil || interfaces["ib0.8001"] != nil {
		t.Errorf("deleting the child gave %v, and left %v", err, interfaces)
	}
}
