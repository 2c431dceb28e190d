package cluster

// This file resolves rdma_cm's addresses on a fabric that has no IPoIB.

import (
	"encoding/binary"
	"math"
	"net/netip"
	"syscall"
	"time"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/core/rdmacm"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
)

// loopbackAddresses returns the addresses that an adapter's port has without IPoIB. For port P of
// host N they are 127.1.N.P, where N carries over into the second byte, and fd56:4200::N:P. The
// first lies in the machine's loopback network, so it serves for TCP as well. It is missing from
// the 255th port of a host on.
func (c *Cluster) loopbackAddresses(p *fabric.Port) (v4, v6 netip.Addr) {
	at, isAdapter := c.positions[p]
	if !isAdapter {
		return v4, v6
	}
	if at.port < math.MaxUint8 {
		v4 = netip.AddrFrom4([4]byte{127, byte(1 + at.host>>8), byte(at.host), byte(at.port)})
	}
	b := [16]byte{0xfd, 0x56, 0x42}
	binary.BigEndian.PutUint16(b[12:], uint16(at.host))
	binary.BigEndian.PutUint16(b[14:], uint16(at.port))
	return v4, netip.AddrFrom16(b)
}

// hostNumberIn returns the number of the host that a loopback address would be on.
func hostNumberIn(ip netip.Addr) int {
	if ip.Is4() {
		b := ip.As4()
		return (int(b[1])-1)<<8 | int(b[2])
	}
	b := ip.As16()
	return int(binary.BigEndian.Uint16(b[12:]))
}

// portAt returns the port that has a loopback address, or nil if its adapter is not present.
func (c *Cluster) portAt(ip netip.Addr) (*device.Device, *fabric.Port) {
	ip = ip.Unmap()
	host := hostNumberIn(ip)
	if host < 1 || host > len(c.Hosts) {
		return nil, nil
	}
	for _, d := range c.Hosts[host-1].Devices() {
		for _, p := range d.Ports() {
			if v4, v6 := c.loopbackAddresses(p); ip == v4 || ip == v6 {
				return d, p
			}
		}
	}
	return nil, nil
}

// loopback is the rdmacm.Network of a host's loopback addresses.
type loopback struct {
	*Cluster
	host *device.Host
}

// Local implements rdmacm.Network.
func (l loopback) Local(a rdmacm.Addr) (rdmacm.Interface, bool) {
	if a.IsLocalhost() {
		return rdmacm.FirstActive(l.host)
	}
	d, p := l.portAt(a.IP)
	if d == nil || d.Host != l.host {
		return rdmacm.Interface{}, false
	}
	return rdmacm.Interface{Device: d, Port: p, PKey: p.PKey(0).Full()}, true
}

// Resolve implements rdmacm.Network. The address tells the port, so no packet is sent.
func (l loopback) Resolve(from, to rdmacm.Addr, _ time.Duration, done func(rdmacm.Resolution, error)) {
	done(l.resolve(from, to))
}

func (l loopback) resolve(from, to rdmacm.Addr) (rdmacm.Resolution, error) {
	op := "resolve " + to.IP.String()
	source, found := l.sourceInterface(from, to)
	r := rdmacm.Resolution{Interface: source}
	if !found || source.Port.Settings().State != ib.PortActive {
		return r, cause.Refuse(op, syscall.ENETUNREACH, "%s has no active port to leave from", l.host.Name)
	}
	r.Source = l.sourceAddress(source.Port, to.IP)
	if source.Port.IsEthernet() {
		return resolveOnRoCE(r, to.IP)
	}
	if !to.IP.IsMulticast() {
		_, target := l.portAt(to.IP)
		if target == nil {
			return r, cause.Refuse(op, syscall.EHOSTUNREACH,
				"no port has that address; 'verbena addr HOST' prints a host's")
		}
		if state := target.Settings().State; state != ib.PortActive {
			return r, cause.Refuse(op, syscall.EHOSTUNREACH, "%v is %v", target, state)
		}
		if target.IsEthernet() {
			return r, cause.Refuse(op, syscall.EHOSTUNREACH, "%v is RoCE's, and %v InfiniBand's", target, source.Port)
		}
		if !l.shareSubnet(source.Port, target) {
			return r, cause.Refuse(op, syscall.EHOSTUNREACH, "%v and %v are in different subnets", target, source.Port)
		}
		r.GID = target.GID()
	}
	return r, nil
}

// sourceInterface returns the port of the source address if the host has that, else of the
// destination itself if the host has that, and else the host's first active port: in the destination's
// subnet if it has one there, or else of its link layer.
func (l loopback) sourceInterface(from, to rdmacm.Addr) (rdmacm.Interface, bool) {
	for _, a := range []rdmacm.Addr{from, to} {
		if own, found := l.Local(a); found {
			return own, true
		}
	}
	if _, target := l.portAt(to.IP); target != nil {
		isNear := func(p *fabric.Port) bool { return l.shareSubnet(p, target) }
		isAlike := func(p *fabric.Port) bool { return p.Node.LinkLayer == target.Node.LinkLayer }
		for _, wanted := range []func(*fabric.Port) bool{isNear, isAlike} {
			if source, found := rdmacm.FirstActiveOf(l.host, wanted); found {
				return source, true
			}
		}
	}
	return rdmacm.FirstActive(l.host)
}

// sourceAddress returns a port's address in the family of a destination.
func (l loopback) sourceAddress(p *fabric.Port, to netip.Addr) netip.Addr {
	v4, v6 := l.loopbackAddresses(p)
	switch {
	case to.Is4In6() && v4.IsValid():
		return netip.AddrFrom16(v4.As16())
	case to.Is4() && v4.IsValid():
		return v4
	case to.Is4():
		return netip.IPv4Unspecified()
	}
	return v6
}
