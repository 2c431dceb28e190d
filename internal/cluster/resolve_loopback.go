package cluster

import (
	"net/netip"
	"syscall"
	"time"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/core/rdmacm"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
)

// position is where an adapter's port is in the fabric's description: its host,
// and its place among that one's ports. Both count from 1.
type position struct{ host, port int }

// loopbackAddresses returns those that a port has without IPoIB. The first lies in the
// machine's loopback network, so it serves for TCP as well. It is missing from
// the 255th port of a host on.
func (c *Cluster) loopbackAddresses(p *fabric.Port) (v4, v6 netip.Addr) {
	at, ok := c.positions[p]
	if ok && at.port < 255 {
		v4 = netip.AddrFrom4([4]byte{127, byte(1 + at.host>>8), byte(at.host), byte(at.port)})
	}
	if ok {
		v6 = netip.AddrFrom16([16]byte{0xfd, 0x56, 0x42, 12: byte(at.host >> 8), byte(at.host), byte(at.port >> 8), byte(at.port)})
	}
	return v4, v6
}

// portAt undoes loopbackAddresses. It returns nil unless the port's adapter is present.
func (c *Cluster) portAt(ip netip.Addr) (*device.Device, *fabric.Port) {
	b := ip.As16()
	host := int(b[12])<<8 | int(b[13])
	if ip = ip.Unmap(); ip.Is4() {
		host = (int(b[13])-1)<<8 | int(b[14])
	}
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

// loopback is the rdmacm.Network of those addresses.
type loopback struct {
	*Cluster
	host *device.Host
}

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

// Resolve leaves from the given address, else from the destination itself if that
// is the host's own, and else from the first active port.
func (l loopback) Resolve(from, to rdmacm.Addr, _ time.Duration, done func(rdmacm.Resolution, error)) {
	op := "resolve " + to.IP.String()
	var r rdmacm.Resolution
	found := false
	for _, a := range []rdmacm.Addr{from, to} {
		if !found {
			r.Interface, found = l.Local(a)
		}
	}
	if !found {
		r.Interface, found = rdmacm.FirstActive(l.host)
	}
	_, target := l.portAt(to.IP)
	switch {
	case !found || r.Port.Settings().State != ib.PortActive:
		done(r, cause.Refuse(op, syscall.ENETUNREACH, "%s has no active port to leave from", l.host.Name))
		return
	case to.IP.IsMulticast():
	case target == nil:
		done(r, cause.Refuse(op, syscall.EHOSTUNREACH, "no port has that address; 'verbena addr HOST' prints a host's"))
		return
	case target.Settings().State != ib.PortActive:
		done(r, cause.Refuse(op, syscall.EHOSTUNREACH, "%v is %v", target, target.Settings().State))
		return
	default:
		r.GID = target.GID()
	}
	v4, v6 := l.loopbackAddresses(r.Port)
	switch r.Source = v6; {
	case to.IP.Is4In6() && v4.IsValid():
		r.Source = netip.AddrFrom16(v4.As16())
	case to.IP.Is4() && v4.IsValid():
		r.Source = v4
	case to.IP.Is4():
		r.Source = netip.IPv4Unspecified()
	}
	done(r, nil)
}
