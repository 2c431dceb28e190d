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
	splitField(c, &r.Service)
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
