package wire

import "github.com/verbena-ib/verbena/internal/ib"

// JoinState is the set of ways in which a port is a member of a multicast group.
type JoinState uint8

// The kinds of membership. A group lasts only while it has a full member, of either kind.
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

// MCMemberRecord is the SA record of a multicast group and of one port's membership in it (IBA
// 15.2.5.17). A Set joins the group, and a Delete leaves it.
type MCMemberRecord struct {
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
	Proxy                  bool // ProxyJoin: another port made the request
}

// The components of an MCMemberRecord.
const (
	MemberMGID ComponentMask = 1 << iota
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

func (r *MCMemberRecord) layout(c *coder) {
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
