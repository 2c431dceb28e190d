package ib

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
)

// GUID is the globally unique identifier of a node or a port, an EUI-64. Its value is the number
// that the diagnostics print; only encoders turn it into bytes, always big-endian.
type GUID uint64

// String spells the GUID as ibstat does.
func (g GUID) String() string { return fmt.Sprintf("0x%016x", uint64(g)) }

// Colons spells the GUID as sysfs and ibv_devinfo do.
func (g GUID) Colons() string {
	return fmt.Sprintf("%04x:%04x:%04x:%04x", uint16(g>>48), uint16(g>>32), uint16(g>>16), uint16(g))
}

// Bytes returns the GUID in network order.
func (g GUID) Bytes() (b [8]byte) {
	binary.BigEndian.PutUint64(b[:], uint64(g))
	return b
}

// MarshalText implements encoding.TextMarshaler.
func (g GUID) MarshalText() ([]byte, error) { return []byte(g.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (g *GUID) UnmarshalText(text []byte) (err error) {
	*g, err = ParseGUID(string(text))
	return err
}

// ParseGUID reads a GUID in any usual spelling: hexadecimal with or without
// 0x and leading zeros, or in four or eight groups split by colons or dashes.
func ParseGUID(s string) (GUID, error) {
	bad := fmt.Errorf("%q is not a GUID such as 0x0002c90300a1b2c3 or 0002:c903:00a1:b2c3", s)
	text := strings.TrimPrefix(strings.ToLower(strings.TrimSpace(s)), "0x")
	groups := strings.Split(strings.ReplaceAll(text, "-", ":"), ":")
	if n := len(groups); n != 1 && n != 4 && n != 8 {
		return 0, bad
	}
	width := 64 / len(groups)
	var g GUID
	for _, group := range groups {
		v, err := strconv.ParseUint(group, 16, width)
		if err != nil {
			return 0, bad
		}
		g = g<<width | GUID(v)
	}
	return g, nil
}

// SubnetPrefix is the upper half of a unicast GID, which all ports of a subnet share.
type SubnetPrefix uint64

// LinkLocal is the prefix that a port has until a subnet manager sets another.
const LinkLocal SubnetPrefix = 0xfe80 << 48

// GID is a global identifier, in network order. It has the form of an IPv6 address: a subnet
// prefix and a port GUID or, if it starts with 0xff, a multicast group (an MGID).
type GID [16]byte

// NewGID joins a prefix and a port GUID.
func NewGID(prefix SubnetPrefix, guid GUID) (g GID) {
	binary.BigEndian.PutUint64(g[:], uint64(prefix))
	binary.BigEndian.PutUint64(g[8:], uint64(guid))
	return g
}

// GUID returns the lower half of the GID.
func (g GID) GUID() GUID { return GUID(binary.BigEndian.Uint64(g[8:])) }

// BroadcastGID returns the MGID of the broadcast group, which all IPoIB interfaces of a partition
// join (RFC 4391, section 4).
func BroadcastGID(partition PKey) GID {
	key := partition.Full()
	return GID{0xff, 0x12, 0x40, 0x1b, byte(key >> 8), byte(key), 12: 0xff, 0xff, 0xff, 0xff}
}

// GroupGID returns the MGID that carries an IP multicast address in a partition (RFC 4391,
// section 4).
func GroupGID(ip netip.Addr, partition PKey) GID {
	mgid := BroadcastGID(partition)
	addr := ip.As16()
	if ip.Is4() {
		copy(mgid[12:], addr[12:])
		mgid[12] &= 0x0f // the group is the address's low 28 bits
	} else {
		copy(mgid[6:], addr[6:]) // the group is the address's low 80 bits
		mgid[2] = 0x60           // IPv6's signature is 0x601b, where IPv4's is 0x401b
	}
	return mgid
}

// IsMulticast reports whether the GID addresses a multicast group.
func (g GID) IsMulticast() bool { return g[0] == 0xff }

// String spells the GID in full, as sysfs does.
func (g GID) String() string { return netip.AddrFrom16(g).StringExpanded() }
