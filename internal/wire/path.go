package wire

import "github.com/verbena-ib/verbena/internal/ib"

// Selector says how a query's value bounds the one that is wanted.
type Selector uint8

// The selectors.
const (
	MoreThan Selector = iota
	LessThan
	Exactly
	Best
)

// Admits reports whether a value meets a bound, given how it compares with it.
func (s Selector) Admits(order int) bool {
	return s == Best || s == Exactly && order == 0 || s == MoreThan && order > 0 || s == LessThan && order < 0
}

// Selected is a value with its selector, which are a component each.
type Selected[T ~uint8] struct {
	Selector Selector
	Value    T
}

// Exact returns a value as responses carry it.
func Exact[T ~uint8](v T) Selected[T] { return Selected[T]{Exactly, v} }

func (s *Selected[T]) layout(c *coder) {
	field(c, &s.Selector, 2)
	field(c, &s.Value, 6)
}

// PathRecord is a way from one port to another (IBA 15.2.5.16).
type PathRecord struct {
	Service                ib.ServiceID
	DGID, SGID             ib.GID
	DLID, SLID             ib.LID
	FlowLabel              uint32
	HopLimit, TrafficClass uint8
	Reversible             bool
	Paths                  uint8 // the most that a query wants between two ports
	PKey                   ib.PKey
	QoSClass               uint16
	SL                     ib.SL
	MTU                    Selected[ib.MTU]
	Rate                   Selected[ib.RateCode]
	Lifetime               Selected[ib.Timeout]
	Preference             uint8
}

// The components of a PathRecord.
const (
	PathService Components = 3
	PathDGID    Components = 1 << (iota + 1)
	PathSGID
	PathDLID
	PathSLID
	_
	_
	PathFlowLabel
	PathHopLimit
	PathTrafficClass
	PathReversible
	PathPaths
	PathPKey
	PathQoSClass
	PathSL
	PathMTUSelector
	PathMTU
	PathRateSelector
	PathRate
	PathLifetimeSelector
	PathLifetime
)

func (r *PathRecord) layout(c *coder) {
	halves(c, &r.Service)
	c.bytes(r.DGID[:])
	c.bytes(r.SGID[:])
	field(c, &r.DLID, 16)
	field(c, &r.SLID, 16)
	c.reserved(1) // there is no raw traffic
	c.reserved(3)
	field(c, &r.FlowLabel, 20)
	field(c, &r.HopLimit, 8)
	field(c, &r.TrafficClass, 8)
	c.flag(&r.Reversible)
	field(c, &r.Paths, 7)
	field(c, &r.PKey, 16)
	field(c, &r.QoSClass, 12)
	field(c, &r.SL, 4)
	r.MTU.layout(c)
	r.Rate.layout(c)
	r.Lifetime.layout(c)
	field(c, &r.Preference, 8)
	c.reserved(48)
}

// JoinState is the ways in which a port is in a group.
type JoinState uint8

// The ways. A group lasts only while it has a full member, of either kind.
const (
	FullMember JoinState = 1 << iota
	NonMember
	SendOnlyNonMember
	SendOnlyFullMember
)

// Receives reports whether the group's packets are routed to the port.
func (s JoinState) Receives() bool { return s&(FullMember|NonMember) != 0 }

// Full reports whether the port keeps the group alive.
func (s JoinState) Full() bool { return s&(FullMember|SendOnlyFullMember) != 0 }

// MemberRecord is a multicast group, and a port's place in it (IBA 15.2.5.17).
type MemberRecord struct {
	MGID, PortGID          ib.GID
	QKey                   ib.QKey
	MLID                   ib.LID
	MTU                    Selected[ib.MTU]
	Rate                   Selected[ib.RateCode]
	Lifetime               Selected[ib.Timeout]
	PKey                   ib.PKey
	SL                     ib.SL
	FlowLabel              uint32
	TrafficClass, HopLimit uint8
	Scope                  uint8
	State                  JoinState
	Proxy                  bool
}

// The components of a MemberRecord.
const (
	MemberMGID Components = 1 << iota
	MemberPortGID
	MemberQKey
	MemberMLID
	MemberMTUSelector
	MemberMTU
	MemberTrafficClass
	MemberPKey
	MemberRateSelector
	MemberRate
	MemberLifetimeSelector
	MemberLifetime
	MemberSL
	MemberFlowLabel
	MemberHopLimit
	MemberScope
	MemberState
)

func (r *MemberRecord) layout(c *coder) {
	c.bytes(r.MGID[:])
	c.bytes(r.PortGID[:])
	field(c, &r.QKey, 32)
	field(c, &r.MLID, 16)
	r.MTU.layout(c)
	field(c, &r.TrafficClass, 8)
	field(c, &r.PKey, 16)
	r.Rate.layout(c)
	r.Lifetime.layout(c)
	field(c, &r.SL, 4)
	field(c, &r.FlowLabel, 20)
	field(c, &r.HopLimit, 8)
	field(c, &r.Scope, 4)
	field(c, &r.State, 4)
	c.flag(&r.Proxy)
	c.reserved(23)
}
