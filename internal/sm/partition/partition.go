// Package partition describes a subnet's partitions, which say which ports may communicate, and
// reads them from opensm's partitions.conf. Start with Policy: the subnet manager asks it for each
// port's P_Keys. Its values are plain data, and need no lock.
package partition

import (
	"cmp"
	"math/bits"
	"slices"
	"strings"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

// Membership is a port's kind of membership in a partition.
type Membership uint8

// The kinds of membership. A limited member can communicate only with full members.
const (
	None Membership = iota
	Limited
	Full
)

// String names the membership as fabric files do.
func (m Membership) String() string {
	return [...]string{None: "none", Limited: "limited", Full: "full"}[m]
}

// Class is a keyword of partitions.conf that stands for a set of ports. The zero value stands for
// none, in a Member that has a GUID instead.
type Class string

// The classes, as opensm names them.
const (
	All      Class = "ALL"
	Adapters Class = "ALL_CAS"
	Switches Class = "ALL_SWITCHES"
	Routers  Class = "ALL_ROUTERS"
	Manager  Class = "SELF"
)

func classes() []Class { return []Class{All, Adapters, Switches, Routers, Manager} }

// ClassOf returns the class that a word names, in upper or lower case, or the zero value.
func ClassOf(name string) Class {
	if class := Class(strings.ToUpper(name)); slices.Contains(classes(), class) {
		return class
	}
	return ""
}

// Member gives a membership to a class of ports, or to the one port that has a GUID.
type Member struct {
	Class      Class
	GUID       ib.GUID
	Membership Membership
}

// Port describes an end port, as far as its memberships depend on it.
type Port struct {
	GUID    ib.GUID
	Type    ib.NodeType
	Manages bool // the subnet manager runs on it
}

func (m Member) includes(p Port) bool {
	switch m.Class {
	case "":
		return m.GUID == p.GUID
	case Manager:
		return p.Manages
	case Adapters:
		return p.Type == ib.NodeCA
	case Switches:
		return p.Type == ib.NodeSwitch
	case Routers:
		return p.Type == ib.NodeRouter
	default:
		return true
	}
}

// Definition is one entry of partitions.conf, which adds members and groups to a partition. A
// port's last mention in a partition decides its membership.
type Definition struct {
	Name    string
	PKey    ib.PKey // without the membership bit
	First   bool    // indx0: its members have its key at index 0
	Members []Member
	Groups  []wire.MCMemberRecord // multicast groups that exist even without members
}

// Default is the default partition. Every port is in it, and reaches the SA through it.
const Default ib.PKey = 0x7fff

// Policy is a subnet's partition definitions, in order. Before the first, the subnet manager is a
// full member of the default partition, and all other ports are limited ones.
type Policy []Definition

// Open returns the policy of a fabric that is given none: all may talk, and use IPoIB.
func Open() Policy {
	return Policy{{
		Name:    "Default",
		PKey:    Default,
		Members: []Member{{Class: All, Membership: Full}},
		Groups:  []wire.MCMemberRecord{Broadcast(Default)},
	}}
}

// IsOpen reports whether the policy keeps nobody out of anything.
func (p Policy) IsOpen() bool {
	return len(p) == 1 && p[0].PKey == Default && slices.Equal(p[0].Members, Open()[0].Members)
}

// Broadcast returns a partition's IPoIB broadcast group, with the values that opensm gives it.
func Broadcast(key ib.PKey) wire.MCMemberRecord {
	const gbps = 10
	return wire.MCMemberRecord{
		MGID: ib.BroadcastGID(key),
		QKey: ib.IPoIBQKey,
		PKey: key.Full(),
		MTU:  wire.Exact(ib.MTU2048),
		Rate: wire.Exact(ib.RateCodeOf(gbps)),
	}
}

// Broadcast returns the definition's IPoIB broadcast group, or nil.
func (d *Definition) Broadcast() *wire.MCMemberRecord {
	for i := range d.Groups {
		if d.Groups[i].MGID == ib.BroadcastGID(d.PKey) {
			return &d.Groups[i]
		}
	}
	return nil
}

// Keys returns a port's P_Keys in the order of opensm's tables: the key for index 0, and then the
// others by their low byte.
func (p Policy) Keys(port Port) []ib.PKey {
	first := Default
	held := map[ib.PKey]Membership{Default: Limited}
	if port.Manages {
		held[Default] = Full
	}
	for _, d := range p {
		for _, m := range d.Members {
			if !m.includes(port) {
				continue
			}
			held[d.PKey] = m.Membership
			if d.First && m.Membership != None {
				first = d.PKey
			} else if first == d.PKey {
				first = Default
			}
		}
	}
	held[Default] = max(held[Default], Limited)
	var keys []ib.PKey
	for key, membership := range held {
		switch membership {
		case Full:
			keys = append(keys, key.Full())
		case Limited:
			keys = append(keys, key)
		default:
		}
	}
	rank := func(k ib.PKey) int {
		if k.Partition() == first {
			return -1
		}
		return int(bits.ReverseBytes16(uint16(k.Partition())))
	}
	slices.SortFunc(keys, func(a, b ib.PKey) int { return cmp.Compare(rank(a), rank(b)) })
	return keys
}
