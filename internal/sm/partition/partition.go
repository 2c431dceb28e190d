// Package partition describes who may talk to whom, and reads opensm's partitions.conf.
package partition

import (
	"cmp"
	"math/bits"
	"slices"
	"strings"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

// Membership is how a port is in a partition.
type Membership uint8

// The memberships. Two limited members cannot talk.
const (
	None Membership = iota
	Limited
	Full
)

func (m Membership) String() string { return [...]string{"none", "limited", "full"}[m] }

// Class is a kind of port. The zero value is just one, by its GUID.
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

// ClassOf returns the class of a name in either case, or the zero value.
func ClassOf(name string) Class {
	if class := Class(strings.ToUpper(name)); slices.Contains(classes(), class) {
		return class
	}
	return ""
}

// Member is some ports, and their membership.
type Member struct {
	Class      Class
	GUID       ib.GUID
	Membership Membership
}

// Port is what decides an end port's memberships.
type Port struct {
	GUID    ib.GUID
	Type    ib.NodeType
	Manages bool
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

// Definition adds to a partition. What is said later of a port replaces what was said before.
type Definition struct {
	Name    string
	PKey    ib.PKey // without the membership bit
	First   bool    // its members have its key at index 0
	Members []Member
	Groups  []wire.MemberRecord // that exist without members
}

// Default is the partition that every port is in, and through which it reaches the administrator.
const Default ib.PKey = 0x7fff

// Policy is the definitions of a fabric. Before them, the manager is a full member
// of the default partition and all others are limited ones.
type Policy []Definition

// Open returns the policy of a fabric that is given none: all may talk, and use IPoIB.
func Open() Policy {
	return Policy{{Name: "Default", PKey: Default, Members: []Member{{Class: All, Membership: Full}}, Groups: []wire.MemberRecord{Broadcast(Default)}}}
}

// IsOpen reports whether the policy keeps nobody out of anything.
func (p Policy) IsOpen() bool {
	return len(p) == 1 && p[0].PKey == Default && slices.Equal(p[0].Members, Open()[0].Members)
}

// Broadcast returns a partition's IPoIB group, with the values that opensm gives it.
func Broadcast(key ib.PKey) wire.MemberRecord {
	const gbps = 10
	return wire.MemberRecord{MGID: ib.BroadcastGID(key), QKey: ib.IPoIBQKey, PKey: key.Full(), MTU: wire.Exact(ib.MTU2048), Rate: wire.Exact(ib.RateCodeOf(gbps))}
}

// Broadcast returns the definition's IPoIB group, or nil.
func (d *Definition) Broadcast() *wire.MemberRecord {
	if i := slices.IndexFunc(d.Groups, func(g wire.MemberRecord) bool { return g.MGID == ib.BroadcastGID(d.PKey) }); i >= 0 {
		return &d.Groups[i]
	}
	return nil
}

// Keys returns a port's keys in the order of opensm's tables: the first, and then
// the others by their low byte.
func (p Policy) Keys(port Port) []ib.PKey {
	first, held := Default, map[ib.PKey]Membership{Default: Limited}
	if port.Manages {
		held[Default] = Full
	}
	for _, d := range p {
		for _, m := range d.Members {
			if !m.includes(port) {
				continue
			}
			if held[d.PKey] = m.Membership; d.First && m.Membership != None {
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
