package rdmacm

import (
	"encoding/binary"
	"fmt"
	"net/netip"

	"github.com/verbena-ib/verbena/internal/ib"
)

// Space is a port space.
type Space uint16

// The port spaces.
const (
	SpaceIPoIB Space = 0x0002
	SpaceIB    Space = 0x013f
	SpaceTCP   Space = 0x0106
	SpaceUDP   Space = 0x0111
)

// spaceMask is the part of a service id that names a port space.
const spaceMask ib.ServiceID = 0xffffffffffff0000

func (s Space) service(port uint16) ib.ServiceID { return ib.ServiceID(s)<<16 | ib.ServiceID(port) }

// Family is a kind of address.
type Family uint8

// The families.
const (
	Unspecified Family = iota
	IPv4
	IPv6
	IB
)

// Addr is an IP address or a GID, and a port.
type Addr struct {
	Family Family
	IP     netip.Addr // a GID too is kept here
	Port   uint16
	Scope  uint32 // of IPv6: an interface's index
	// With IB, Service is all but the port of a service id, of which Mask has the bits that were given.
	PKey          ib.PKey
	Service, Mask ib.ServiceID
}

// AddrOf returns an IP address and port.
func AddrOf(a netip.AddrPort) Addr {
	if a.Addr().Is4() {
		return Addr{Family: IPv4, IP: a.Addr(), Port: a.Port()}
	}
	return Addr{Family: IPv6, IP: a.Addr(), Port: a.Port()}
}

func anyOf(f Family) Addr {
	if f == IPv4 {
		return Addr{Family: f, IP: netip.IPv4Unspecified()}
	}
	return Addr{Family: f, IP: netip.IPv6Unspecified()}
}

// GID returns the address of the family IB.
func (a Addr) GID() ib.GID { return a.IP.As16() }

func (a Addr) String() string { return netip.AddrPortFrom(a.IP, a.Port).String() }

func (a Addr) isAny() bool { return a.IP.IsUnspecified() }

// IsLocalhost reports whether the address is 127.0.0.1 or ::1.
func (a Addr) IsLocalhost() bool {
	return a.IP.Unmap() == netip.AddrFrom4([4]byte{127, 0, 0, 1}) || a.IP == netip.IPv6Loopback()
}

// headerSize is what the addresses take of a request's private data (IBA A11.4).
const headerSize = 36

func appendHeader(b []byte, src, dst Addr) []byte {
	b = binary.BigEndian.AppendUint16(append(b, 0, map[Family]byte{IPv4: 4, IPv6: 6}[src.Family]<<4), src.Port)
	for _, a := range []Addr{src, dst} {
		b = append(append(b, make([]byte, 16-a.IP.BitLen()/8)...), a.IP.AsSlice()...)
	}
	return b
}

// parseHeader returns the addresses of a request's sender and receiver, the latter without its port.
func parseHeader(b []byte) (src, dst Addr, err error) {
	if len(b) < headerSize || b[0] != 0 || b[1]>>4 != 4 && b[1]>>4 != 6 {
		return src, dst, fmt.Errorf("the private data %.4x starts with no IP addresses", b)
	}
	skip := map[byte]int{4: 12}[b[1]>>4]
	from, _ := netip.AddrFromSlice(b[4+skip : 20])
	to, _ := netip.AddrFromSlice(b[20+skip : headerSize])
	return AddrOf(netip.AddrPortFrom(from, binary.BigEndian.Uint16(b[2:]))), AddrOf(netip.AddrPortFrom(to, 0)), nil
}
