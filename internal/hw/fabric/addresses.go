package fabric

// This file has the addresses of end ports, on either link layer.

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

// roceGIDTableSize is the number of entries in an Ethernet port's GID table.
const roceGIDTableSize = 64

// IsEthernet reports whether the port is RoCE's, or an Ethernet switch's.
func (p *Port) IsEthernet() bool { return p.Node.LinkLayer == ib.Ethernet }

// NumGIDs returns the size of the port's GID table.
func (p *Port) NumGIDs() int {
	if p.IsEthernet() {
		return roceGIDTableSize
	}
	return GIDTableSize
}

// NumPKeys returns the size of the P_Key table of each of the node's end ports.
func (n *Node) NumPKeys() int {
	if n.LinkLayer == ib.Ethernet {
		return 1
	}
	return PKeyTableSize
}

// GIDEntry returns an entry of the port's GID table.
func (p *Port) GIDEntry(index uint8) ib.GIDEntry {
	switch {
	case !p.IsEthernet() && index == 0:
		return ib.GIDEntry{GID: p.GID()}
	case int(index/2) >= len(p.gids) || p.gids[index/2] == ib.GID{}:
		return ib.GIDEntry{}
	}
	return ib.GIDEntry{GID: p.gids[index/2], Type: ib.RoCEv1 + ib.GIDType(index%2)}
}

// GIDIndex finds a GID of a type in the port's table.
func (p *Port) GIDIndex(gid ib.GID, typ ib.GIDType) (index uint8, found bool) {
	if !p.IsEthernet() {
		return 0, gid == p.GID()
	}
	i := slices.Index(p.gids, gid)
	if i < 0 || gid == (ib.GID{}) {
		return roceGIDTableSize, false
	}
	return uint8(2*i) + uint8(typ-ib.RoCEv1), true
}

// HasGID reports whether a GID is one of the port's.
func (p *Port) HasGID(gid ib.GID) bool {
	_, found := p.GIDIndex(gid, ib.RoCEv2)
	return found
}

// GID returns the GID that the port is usually known by: on InfiniBand its only one, and on Ethernet its
// first IPv4 address or else its link-local one.
func (p *Port) GID() ib.GID {
	if !p.IsEthernet() {
		return ib.NewGID(p.settings.Prefix, p.GUID)
	}
	if i := slices.IndexFunc(p.gids, ib.GID.IsIPv4); i >= 0 {
		return p.gids[i]
	}
	return p.MAC.LinkLocal()
}

// Addresses returns the IP addresses that an Ethernet port has been given.
func (p *Port) Addresses() (all []netip.Addr) {
	for _, gid := range p.gids[min(1, len(p.gids)):] {
		if gid != (ib.GID{}) {
			all = append(all, gid.Addr())
		}
	}
	return all
}

// SetAddresses makes an Ethernet port's GID table follow its interface's IP addresses. As on mlx5, each has two
// entries, for RoCE v1 and v2, after the two of the link-local GID. An address keeps its entries for as long as
// it stays, and one that finds none free is left out. Of new addresses, those of IPv4 come first.
func (p *Port) SetAddresses(addresses []netip.Addr) {
	wanted := []ib.GID{p.MAC.LinkLocal()}
	ipv4First := func(a, b netip.Addr) int { return a.BitLen() - b.BitLen() }
	for _, a := range slices.SortedStableFunc(slices.Values(addresses), ipv4First) {
		wanted = append(wanted, ib.GIDOf(a))
	}
	table := slices.Clone(p.gids)
	for i, gid := range table {
		if !slices.Contains(wanted, gid) {
			table[i] = ib.GID{}
		}
	}
	for _, gid := range wanted {
		switch free := slices.Index(table, ib.GID{}); {
		case slices.Contains(table, gid):
		case free >= 0:
			table[free] = gid
		case len(table) < roceGIDTableSize/2:
			table = append(table, gid)
		}
	}
	if slices.Equal(table, p.gids) {
		return
	}
	p.Node.Net.ethernet.moveGIDs(p, p.gids, table)
	p.gids = table
	s := p.settings
	s.GIDVersion++
	p.Configure(s)
}

// IsEndOf reports whether a path leads to the port, by its LID or on Ethernet by its GID.
func (p *Port) IsEndOf(path *ib.Path) bool {
	if p.IsEthernet() {
		return p.HasGID(path.DGID)
	}
	return p.Owns(path.DLID)
}

// DescribeEnd names the far end of a path from the port, for people.
func (p *Port) DescribeEnd(path *ib.Path) string {
	if p.IsEthernet() {
		return path.DGID.Addr().String()
	}
	return fmt.Sprint("LID ", path.DLID)
}

// PathBack returns the address vector for a reply to a datagram, given its completion and its receive buffer.
func (p *Port) PathBack(wc *ib.WC, buffer []byte) ib.Path {
	path := wire.PathBack(wc, buffer)
	if p.IsEthernet() {
		grh, typ := wire.ParseReceivedRoCE(buffer)
		path.SL = 0 // see wire.Headers.ReceivedSL
		path.DGID = grh.SGID
		path.SGIDIndex, _ = p.GIDIndex(grh.DGID, typ) // the port has taken the packet
		path.TrafficClass = grh.TrafficClass
		path.FlowLabel = grh.FlowLabel
	}
	return path
}
