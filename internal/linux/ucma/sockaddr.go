//go:build linux

package ucma

import (
	"encoding/binary"
	"net/netip"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/core/rdmacm"
	"github.com/verbena-ib/verbena/internal/ib"
)

// sizeofSockaddrIB is that of struct sockaddr_ib.
const sizeofSockaddrIB = 48

// parseAddr reads a socket address, and returns its size. That is 0 for an unknown family, or one that does not fit.
func parseAddr(b []byte) (a rdmacm.Addr, size int) {
	be, port := binary.BigEndian, binary.BigEndian.Uint16(b[2:])
	switch family := binary.NativeEndian.Uint16(b); {
	case family == unix.AF_INET:
		return rdmacm.Addr{Family: rdmacm.IPv4, IP: netip.AddrFrom4([4]byte(b[4:])), Port: port}, unix.SizeofSockaddrInet4
	case family == unix.AF_INET6:
		return rdmacm.Addr{Family: rdmacm.IPv6, IP: netip.AddrFrom16([16]byte(b[8:])), Port: port, Scope: binary.NativeEndian.Uint32(b[24:])}, unix.SizeofSockaddrInet6
	case family == unix.AF_IB && len(b) >= sizeofSockaddrIB:
		service, mask := ib.ServiceID(be.Uint64(b[24:])), ib.ServiceID(be.Uint64(b[32:]))
		return rdmacm.Addr{
			Family: rdmacm.IB, IP: netip.AddrFrom16([16]byte(b[8:])), PKey: ib.PKey(port),
			Port: uint16(service & mask), Service: service &^ 0xffff, Mask: mask,
		}, sizeofSockaddrIB
	}
	return a, 0
}

// AddrBytes returns a socket address, which is empty if it is unspecified.
func AddrBytes(a rdmacm.Addr) (b []byte) {
	be, ne := binary.BigEndian, binary.NativeEndian
	switch a.Family {
	case rdmacm.IPv4:
		b = be.AppendUint16(ne.AppendUint16(b, unix.AF_INET), a.Port)
		return append(append(b, a.IP.AsSlice()...), make([]byte, 8)...)
	case rdmacm.IPv6:
		b = be.AppendUint32(be.AppendUint16(ne.AppendUint16(b, unix.AF_INET6), a.Port), 0)
		return ne.AppendUint32(append(b, a.IP.AsSlice()...), a.Scope)
	case rdmacm.IB:
		b = be.AppendUint32(be.AppendUint16(ne.AppendUint16(b, unix.AF_IB), uint16(a.PKey)), 0)
		b = be.AppendUint64(append(b, a.IP.AsSlice()...), uint64(a.Service)|uint64(a.Port))
		return be.AppendUint64(be.AppendUint64(b, uint64(a.Mask)), 0)
	default:
		return nil
	}
}
