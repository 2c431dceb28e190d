package rdmacm

import (
	"net/netip"

	"github.com/verbena-ib/verbena/internal/ib"
)

// Space is a port space: a range of CM service IDs, within which IDs bind to 16-bit port numbers.
type Space uint16

// The port spaces have the values of Linux's enum rdma_ucm_port_space.
const (
	SpaceIPoIB Space = 0x0002
	SpaceIB    Space = 0x013f
	SpaceTCP   Space = 0x0106
	SpaceUDP   Space = 0x0111
)

// spaceMask is the part of a service ID that names a port space.
const spaceMask ib.ServiceID = 0xffffffffffff0000

// service returns the service ID of a port number in the space.
func (s Space) service(port uint16) ib.ServiceID {
	return ib.ServiceID(s)<<16 | ib.ServiceID(port)
}

// Family is an address family.
type Family uint8

// These stand for AF_UNSPEC, AF_INET, AF_INET6 and AF_IB.
const (
	Unspecified Family = iota
	IPv4
	IPv6
	IB
)

// Addr is a socket address: an IP address or a GID, and a port number.
type Addr struct {
	Family Family
	IP     netip.Addr // with the family IB, this holds the GID
	Port   uint16
	Scope  uint32 // with IPv6, the index of an interface

	// The rest is for the family IB, as in sockaddr_ib.
	PKey    ib.PKey
	Service ib.ServiceID // the service ID without its port number
	Mask    ib.ServiceID // the bits of the service ID that were given
}

// AddrOf returns the Addr of an IP address and port number.
func AddrOf(a netip.AddrPort) Addr {
	if a.Addr().Is4() {
		return Addr{Family: IPv4, IP: a.Addr(), Port: a.Port()}
	}
	return Addr{Family: IPv6, IP: a.Addr(), Port: a.Port()}
}

// anyOf returns a family's wildcard address.
func anyOf(f Family) Addr {
	if f == IPv4 {
		return Addr{Family: f, IP: netip.IPv4Unspecified()}
	}
	return Addr{Family: f, IP: netip.IPv6Unspecified()}
}

// GID returns the GID in an address of the family IB.
func (a Addr) GID() ib.GID { return a.IP.As16() }

// String returns the address and the port number.
func (a Addr) String() string { return netip.AddrPortFrom(a.IP, a.Port).String() }

func (a Addr) isAny() bool { return a.IP.IsUnspecified() }

// isLoopback reports whether the address, as a destination, means this host.
func (a Addr) isLoopback() bool { return a.isAny() || a.IsLocalhost() }

// IsLocalhost reports whether the address is 127.0.0.1 or ::1.
func (a Addr) IsLocalhost() bool {
	return a.IP.Unmap() == netip.AddrFrom4([4]byte{127, 0, 0, 1}) || a.IP == netip.IPv6Loopback()
}
