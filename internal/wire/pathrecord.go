package wire

import "github.com/verbena-ib/verbena/internal/ib"

// Selector says how the MTU, rate or packet lifetime in a query bounds the one that is wanted.
type Selector uint8

// The selectors. Best asks for the largest MTU or rate, or the shortest lifetime.
const (
	MoreThan Selector = iota
	LessThan
	Exactly
	Best
)

// Admits reports whether a value satisfies the selector. The order is negative, zero or positive as
// the value is less than, equal to or greater than the query's.
func (s Selector) Admits(order int) bool {
	switch s {
	case MoreThan:
		return order > 0
	case LessThan:
		return order < 0
	case Exactly:
		return order == 0
	case Best:
		return true
	}
	return false
}

// Selected is an MTU, a rate or a packet lifetime with its selector. They are a component each.
type Selected[T ~uint8] struct {
	Selector Selector
	Value    T
}

// Exact returns a value with the selector Exactly, as responses carry it.
func Exact[T ~uint8](v T) Selected[T] { return Selected[T]{Selector: Exactly, Value: v} }

func (s *Selected[T]) layout(c *coder) {
	field(c, &s.Selector, 2)
	field(c, &s.Value, 6)
}

// PathRecord is the SA record of a path from one port to another (IBA 15.2.5.16). It has what a QP
// needs in order to reach its peer.
type PathRecord struct {
	Service                ib.ServiceID
	DGID, SGID             ib.GID
	DLID, SLID             ib.LID
	FlowLabel              uint32
	HopLimit, TrafficClass uint8
	Reversible             bool
	Paths                  uint8 // NumbPath: the most that a query wants between two ports
	PKey                   ib.PKey
	QoSClass               uint16
	SL                     ib.SL
	MTU                    Selected[ib.MTU]
	Rate                   Selected[ib.RateCode]
	Lifetime               Selected[ib.Timeout]
	Preference             uint8
}

// The components of a PathRecord. The ServiceID counts as two.
const (
	PathService ComponentMask = 3
	PathDGID    ComponentMask = 1 << (iota + 1)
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
	splitField(c, &r.Service)
	c.bytes(r.DGID[:])
	c.bytes(r.SGID[:])
	field(c, &r.DLID, 16)
	field(c, &r.SLID, 16)
	r.layoutProperties(c)
	field(c, &r.Preference, 8)
	c.reserved(48)
}

// layoutProperties has the fields from RawTraffic to PacketLifeTime, which a MultiPathRecord has too.
func (r *PathRecord) layoutProperties(c *coder) {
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
}
