package fabric

// This file is VL arbitration (IBA 7.6.9): the choice of the lane that sends a link's next packet.

import (
	"math/bits"
	"slices"

	"github.com/verbena-ib/verbena/internal/wire"
)

const (
	// weightUnit and highLimitUnit are the bytes that a weight and VLHighLimit count in.
	weightUnit    = 64
	highLimitUnit = 4096
	// noHighLimit is the VLHighLimit that lets high priority keep the link for ever.
	noHighLimit = 255
)

// laneSet is a set of VLs.
type laneSet uint16

func (s *laneSet) add(vl wire.VL)      { *s |= 1 << vl }
func (s *laneSet) remove(vl wire.VL)   { *s &^= 1 << vl }
func (s *laneSet) has(vl wire.VL) bool { return *s>>vl&1 != 0 }

// lowest returns the first VL of a set that is not empty.
func (s *laneSet) lowest() wire.VL { return wire.VL(bits.TrailingZeros16(uint16(*s))) }

// serves reports whether the table gives a turn to any of some lanes.
func (t *ArbitrationTable) serves(lanes laneSet) bool {
	return slices.ContainsFunc(t[:], func(e wire.ArbitrationEntry) bool {
		return e.Weight > 0 && lanes.has(e.VL)
	})
}

// turn is how far the weighted round robin has got in one table.
type turn struct {
	vl        wire.VL
	bytesLeft int // a packet may start while any are left, and what it overdraws is forgotten
	nextEntry int
}

// take returns the lane whose turn it is, and charges it for a packet. The table must serve one of
// the lanes that are ready.
func (t *turn) take(table *ArbitrationTable, ready laneSet, sizeOn func(wire.VL) int) wire.VL {
	for t.bytesLeft <= 0 || !ready.has(t.vl) {
		entry := table[t.nextEntry]
		t.vl = entry.VL
		t.bytesLeft = int(entry.Weight) * weightUnit
		t.nextEntry = (t.nextEntry + 1) % len(table)
	}
	t.bytesLeft -= sizeOn(t.vl)
	return t.vl
}

// arbiter is the state of one port's arbitration.
type arbiter struct {
	low, high turn
	highBytes int // sent with high priority since low priority last had a chance
}

// choose returns the lane on which a port sends next. At least one must be ready, which means that it
// has a packet, whose size sizeOn gives.
//
// A lane that neither table serves sends only when no other can. The specification leaves that open.
func (a *arbiter) choose(p *Port, ready laneSet, sizeOn func(wire.VL) int) wire.VL {
	if ready.has(wire.ManagementVL) {
		return wire.ManagementVL
	}
	tables := p.Arbitration()
	limit := int(p.settings.VLHighLimit)
	highIsReady := tables.High.serves(ready)
	if !highIsReady || limit != noHighLimit && a.highBytes > limit*highLimitUnit {
		a.highBytes = 0
		if tables.Low.serves(ready) {
			return a.low.take(&tables.Low, ready, sizeOn)
		}
	}
	if !highIsReady {
		return ready.lowest()
	}
	vl := a.high.take(&tables.High, ready, sizeOn)
	a.highBytes += sizeOn(vl)
	return vl
}
