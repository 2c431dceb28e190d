package fabric

// This file follows the forwarding tables without sending anything, for people who ask where a
// packet would go. Trace in grant.go asks more: that nothing on the way needs to see the packet.

import (
	"fmt"
	"slices"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

// Walk is the way that a data packet would take.
type Walk struct {
	// Route has the ports that it would leave by.
	Route Route
	// End is the port that would take it, or else drop it.
	End *Port
	// Why says why it would be dropped. It is empty if the packet would arrive.
	Why string
}

// FollowLID follows a data packet of an SL from an InfiniBand end port to a unicast LID. It leaves
// aside partitions, MTUs and impairments.
func (p *Port) FollowLID(lid ib.LID, sl ib.SL) Walk {
	return p.follow(destination{lid: lid, sl: sl})
}

// FollowTo is FollowLID from an adapter's Ethernet port to another.
func (p *Port) FollowTo(other *Port) Walk { return p.follow(destination{port: other}) }

func (d destination) String() string {
	if d.port != nil {
		return d.port.String()
	}
	return fmt.Sprintf("LID %d", d.lid)
}

func (p *Port) follow(to destination) Walk {
	w := Walk{End: p}
	switch {
	case p.Node.off:
		w.Why = "it is switched off"
		return w
	case to.is(p):
		w.Why = p.whyCannotSend(0)
		return w
	}
	for w.step(to) {
	}
	return w
}

// step takes the packet over one more link, and reports whether it goes on from there.
func (w *Walk) step(to destination) bool {
	at := w.End
	var in *Port // nil for a packet that an adapter sends
	out := at
	if s := at.Node.Switch; s != nil {
		in = at
		out = to.egressOf(s)
		w.Why = w.whyNotRelayed(in, out, to)
		if w.Why != "" {
			return false
		}
	}
	w.End = out
	w.Why = out.WhyBlocked(in, to.sl)
	if w.Why != "" || out.Num == 0 {
		return false
	}
	w.Route = append(w.Route, out)
	w.End = out.peer
	if w.End.Node.Switch == nil && !to.is(w.End) {
		w.Why = fmt.Sprintf("the route to %v leads to this port, which does not have that address", to)
	}
	return w.End.Node.Switch != nil
}

// whyNotRelayed says why a switch does not pass a packet from one port to the one that its table
// names, which may be nil. It returns "" if it does.
func (w *Walk) whyNotRelayed(in, out *Port, to destination) string {
	switch {
	case out == nil && to.port != nil:
		return fmt.Sprintf("no links that are up lead from the switch to %v", to)
	case out == nil, out.Num == 0 && !to.is(out):
		return fmt.Sprintf("the switch has no route to %v", to)
	case out == in:
		return fmt.Sprintf("the switch's route to %v is the port that the packet came by", to)
	case slices.Contains(w.Route, out):
		return fmt.Sprintf("the forwarding tables make a loop for %v, which leaves by %v again", to, out)
	}
	return ""
}

// WhyBlocked says why a data packet of an SL, which has come into the node by in, cannot leave by
// the port and be taken at the other end of its link. It returns "" if it can.
func (p *Port) WhyBlocked(in *Port, sl ib.SL) string {
	vl, dropped := p.LaneFor(in, sl)
	switch {
	case p.Num != 0 && p.peer == nil:
		return "the port has no cable"
	case p.whyCannotSend(0) != "":
		return p.whyCannotSend(0)
	case dropped:
		return fmt.Sprintf("the SL-to-VL table maps SL %d to VL %d, which carries no data there", sl, vl)
	case p.Num == 0:
		return ""
	case !p.peer.canReceive(vl):
		return fmt.Sprintf("%v is %v, and takes data only when Armed or Active", p.peer, p.peer.settings.State)
	case !p.peer.operates(vl):
		return fmt.Sprintf("SL %d goes on VL %d, and %s", sl, vl, p.peer.describeOperationalVLs())
	}
	return ""
}

// DataLanes returns the VL on which each SL crosses the port's link, which is 15 for one that is
// dropped at either end. There is a table for each input port, or one for all. It returns nil if
// the link carries no data.
func (p *Port) DataLanes() []wire.SLToVLTable {
	if p.whyCannotSend(0) != "" || p.Num != 0 && !p.peer.canReceive(0) {
		return nil
	}
	inputs := []*Port{nil}
	if p.Node.Switch != nil && p.lanes != nil && p.lanes.slToVL != nil {
		inputs = p.Node.ports
	}
	tables := make([]wire.SLToVLTable, len(inputs))
	for i, in := range inputs {
		for sl := range tables[i] {
			vl, dropped := p.LaneFor(in, ib.SL(sl))
			if dropped || p.Num != 0 && !p.peer.operates(vl) {
				vl = wire.ManagementVL
			}
			tables[i][sl] = vl
		}
	}
	return tables
}

// Table returns a copy of the linear table by LID, as far as the switch goes by it.
func (s *Switch) Table() []ib.PortNum {
	return slices.Clone(s.linear[:min(len(s.linear), int(s.top)+1)])
}
