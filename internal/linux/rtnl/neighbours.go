//go:build linux

package rtnl

// This file lists and deletes neighbours. IPoIB does ARP itself, so the kernel knows none of them.

import (
	"net/netip"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/core/ipoib"
	"github.com/verbena-ib/verbena/internal/linux/abi"
)

// ListNeighbours is `ip neighbour show`.
type ListNeighbours struct {
	family   uint8 // AF_UNSPEC for all
	index    Index // 0 for all
	sequence uint32
}

// DeleteNeighbour is `ip neighbour delete`, on a link of any kind. `ip neighbour flush` sends many.
type DeleteNeighbour struct {
	Index Index
	IP    netip.Addr
}

// parseNeighbourOp returns a *ListNeighbours, a *DeleteNeighbour or nil.
func parseNeighbourOp(m message) any {
	header := m.header()
	payload := m.payload()
	entry := abi.Decode[unix.NdMsg](payload) // older programs send only the family
	attrs, err := parseAttributes(payload[min(len(payload), unix.SizeofNdMsg):])
	if err != nil || len(payload) == 0 || entry.Flags&unix.NTF_PROXY != 0 {
		return nil
	}
	if header.Type == unix.RTM_DELNEIGH {
		destination, _ := attrs.find(unix.NDA_DST)
		ip, ok := netip.AddrFromSlice(destination)
		if !ok || familyOf(ip) != entry.Family {
			return nil
		}
		return &DeleteNeighbour{Index: Index(entry.Ifindex), IP: ip}
	}
	if header.Flags&unix.NLM_F_DUMP == 0 || attrs.has(unix.NDA_MASTER) {
		return nil
	}
	index, _ := attrs.find(unix.NDA_IFINDEX)
	return &ListNeighbours{family: entry.Family, index: abi.Decode[Index](index), sequence: header.Seq}
}

func familyOf(ip netip.Addr) uint8 {
	if ip.Is4() {
		return unix.AF_INET
	}
	return unix.AF_INET6
}

// Append adds a neighbour on a link to the datagrams of a dump, if the request asks for it. The
// kernel's own part of the dump has to follow them, and ends it.
func (l *ListNeighbours) Append(datagrams [][]byte, index Index, n ipoib.Neighbour) [][]byte {
	const maxDatagram = 3 << 10 // every program has room for a page
	wantsLink := l.index == 0 || l.index == index
	wantsFamily := l.family == unix.AF_UNSPEC || l.family == familyOf(n.IP)
	if !wantsLink || !wantsFamily {
		return datagrams
	}
	header := unix.NlMsghdr{Type: unix.RTM_NEWNEIGH, Flags: unix.NLM_F_MULTI, Seq: l.sequence}
	m := newMessage(header, describeNeighbour(index, n))
	last := len(datagrams) - 1
	if last < 0 || len(datagrams[last])+len(m) > maxDatagram {
		return append(datagrams, m)
	}
	datagrams[last] = append(datagrams[last], m...)
	return datagrams
}

// describeNeighbour returns the payload of an RTM_NEWNEIGH.
func describeNeighbour(index Index, n ipoib.Neighbour) []byte {
	entry := unix.NdMsg{Family: familyOf(n.IP), Ifindex: int32(index), Type: unix.RTN_UNICAST}
	attrs := attributes{{Type: unix.NDA_DST, Data: n.IP.AsSlice()}}
	switch {
	case n.Link == ipoib.LinkAddress{}:
		entry.State = unix.NUD_INCOMPLETE
	case n.Stale:
		entry.State = unix.NUD_STALE
	default:
		entry.State = unix.NUD_REACHABLE
	}
	if entry.State != unix.NUD_INCOMPLETE {
		attrs = attrs.with(unix.NDA_LLADDR, n.Link.Bytes())
	}
	return append(abi.Encode(entry), attrs.encode()...)
}
