//go:build linux

package ucma

import (
	"encoding/binary"
	"math"
	"net/netip"

	"github.com/verbena-ib/verbena/internal/linux/abi"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/core/rdmacm"
	"github.com/verbena-ib/verbena/internal/ib"
)

// sockaddrIn is struct sockaddr_in.
type sockaddrIn struct {
	Family uint16
	Port   abi.Big16
	Addr   [4]byte
	_      [8]byte
}

// sockaddrIn6 is struct sockaddr_in6.
type sockaddrIn6 struct {
	Family uint16
	Port   abi.Big16
	_      abi.Big32 // sin6_flowinfo
	Addr   [16]byte
	Scope  uint32
}

// sockaddrIB is struct sockaddr_ib. The low 16 bits of its service ID are the port.
type sockaddrIB struct {
	Family  uint16
	PKey    abi.Big16
	_       abi.Big32 // sib_flowinfo
	GID     [16]byte
	Service [8]byte // big-endian
	Mask    [8]byte // big-endian; the bits of Service that count
	_       uint64  // sib_scope_id
}

const sizeofSockaddrIB = 48

// parseAddr decodes the socket address in an abi.SockAddrIP or an abi.SockAddr, and returns its
// size too. The size is 0 if the family is unknown, or if its addresses do not fit in b.
func parseAddr(b []byte) (a rdmacm.Addr, size int) {
	switch family := binary.NativeEndian.Uint16(b); {
	case family == unix.AF_INET:
		sa := abi.Decode[sockaddrIn](b)
		a = rdmacm.Addr{Family: rdmacm.IPv4, IP: netip.AddrFrom4(sa.Addr), Port: sa.Port.Value()}
		return a, unix.SizeofSockaddrInet4
	case family == unix.AF_INET6:
		sa := abi.Decode[sockaddrIn6](b)
		a = rdmacm.Addr{Family: rdmacm.IPv6, IP: netip.AddrFrom16(sa.Addr), Port: sa.Port.Value(), Scope: sa.Scope}
		return a, unix.SizeofSockaddrInet6
	case family == unix.AF_IB && len(b) >= sizeofSockaddrIB:
		sa := abi.Decode[sockaddrIB](b)
		service := ib.ServiceID(binary.BigEndian.Uint64(sa.Service[:]))
		mask := ib.ServiceID(binary.BigEndian.Uint64(sa.Mask[:]))
		a = rdmacm.Addr{
			Family:  rdmacm.IB,
			IP:      netip.AddrFrom16(sa.GID),
			PKey:    ib.PKey(sa.PKey.Value()),
			Port:    uint16(service & mask),
			Service: service &^ math.MaxUint16,
			Mask:    mask,
		}
		return a, sizeofSockaddrIB
	}
	return rdmacm.Addr{}, 0
}

// AddrBytes encodes an address as the struct sockaddr of its family. It returns nil for one that has
// no family.
func AddrBytes(a rdmacm.Addr) []byte {
	switch a.Family {
	case rdmacm.IPv4:
		sa := sockaddrIn{Family: unix.AF_INET, Port: abi.ToBig16(a.Port)}
		copy(sa.Addr[:], a.IP.AsSlice())
		return abi.Encode(sa)
	case rdmacm.IPv6:
		sa := sockaddrIn6{Family: unix.AF_INET6, Port: abi.ToBig16(a.Port), Scope: a.Scope}
		copy(sa.Addr[:], a.IP.AsSlice())
		return abi.Encode(sa)
	case rdmacm.IB:
		sa := sockaddrIB{Family: unix.AF_IB, PKey: abi.ToBig16(a.PKey)}
		copy(sa.GID[:], a.IP.AsSlice())
		binary.BigEndian.PutUint64(sa.Service[:], uint64(a.Service)|uint64(a.Port))
		binary.BigEndian.PutUint64(sa.Mask[:], uint64(a.Mask))
		return abi.Encode(sa)
	default:
		return nil
	}
}
