package ipoib

// This file says why packets are dropped, and what an interface is waiting for.

import (
	"fmt"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/ib"
)

// Dropf records why the interface has dropped a packet.
func (i *Interface) Dropf(format string, args ...any) {
	i.net.Causes.Addf("%v dropped a packet: %s", i, fmt.Sprintf(format, args...))
}

// DropForLackOfFrames records a packet that was dropped because Frame returned nil.
func (i *Interface) DropForLackOfFrames() {
	i.Dropf("at most %d may be under way, and the adapter has not finished sending those",
		maxFrames)
}

// carrierNeeds says what an interface without a carrier is waiting for.
func (i *Interface) carrierNeeds() string {
	_, inPartition := i.Port.PKeyIndex(i.PKey())
	switch {
	case i.Port.Settings().State != ib.PortActive:
		return fmt.Sprintf("%v to become active", i.Port)
	case !inPartition:
		return fmt.Sprintf("%v to be put in partition %v", i.Port, i.PKey())
	}
	return fmt.Sprintf(
		"the subnet administrator to let it join the broadcast group of partition %v", i.PKey())
}

// awaited says what keeps packets from going to a neighbour, or returns "" if nothing does.
func (n *neighbour) awaited() string {
	switch {
	case !n.resolved():
		return fmt.Sprintf("an answer to its %s for %v", n.solicitationName(), n.hop)
	case !n.target.valid():
		return fmt.Sprintf("the subnet administrator to give a path to %v", n.hop)
	case n.conn != nil && !n.conn.ready:
		return fmt.Sprintf("a connection to %v", n.hop)
	}
	return ""
}

// solicitationName names the message that asks for a neighbour.
func (n *neighbour) solicitationName() string {
	if n.hop.Is4() {
		return "ARP request"
	}
	return "neighbour solicitation"
}

// waits is the interface's cause.Source.
func (i *Interface) waits() (all []cause.Wait) {
	if !i.carrier && i.Port.Peer() != nil { // a port without a cable is only unused
		all = append(all, cause.Wait{Who: i.String(), For: i.carrierNeeds(), Since: i.since})
	}
	for _, g := range i.groups {
		if !g.target.valid() {
			what := fmt.Sprintf("the subnet administrator to let it join the group %v", g.gid)
			all = append(all, cause.Wait{Who: i.String(), For: what, Since: g.since})
		}
	}
	for _, n := range i.neighbours {
		if what := n.awaited(); what != "" {
			all = append(all, cause.Wait{Who: i.String(), For: what, Since: n.since})
		}
	}
	return all
}
