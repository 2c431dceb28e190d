package saclient

// This file joins and leaves multicast groups. The SA knows only ports, not their users, so the
// client counts the users and leaves when the last one has.

import (
	"errors"
	"slices"
	"syscall"
	"time"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/loop"
	"github.com/verbena-ib/verbena/internal/wire"
)

// multicastTimeout covers all tries of one request for an MCMemberRecord.
const multicastTimeout = 3 * time.Second

// These are the component masks of an MCMemberRecord that Join is used with.
const (
	// ToJoin is enough to join a group that exists.
	ToJoin = wire.MemberMGID | wire.MemberPortGID | wire.MemberPKey | wire.MemberState
	// ToCreate also lets the SA create the group.
	ToCreate = ToJoin | wire.MemberQKey | wire.MemberSL | wire.MemberFlowLabel |
		wire.MemberTrafficClass
	// ToMatch also fixes its MTU, rate and hop limit, which IPoIB takes from its broadcast group.
	ToMatch = ToCreate | wire.MemberMTUSelector | wire.MemberMTU | wire.MemberRateSelector |
		wire.MemberRate | wire.MemberHopLimit
)

// Group queries for a group's MCMemberRecord, without joining it.
func (c *Client) Group(gid ib.GID, done func(wire.MCMemberRecord, error)) (cancel func()) {
	want := wire.MCMemberRecord{MGID: gid}
	request := wire.NewQuery(wire.MethodGet, wire.AttrMCMemberRecord, &want, wire.MemberMGID)
	return query(c, "find group "+gid.String(), request, multicastTimeout, done)
}

// Membership is one user's membership of a multicast group. The port stays in the group until all
// of its users have left.
type Membership struct {
	// Record is the SA's description of the group, once the join has succeeded.
	Record wire.MCMemberRecord

	client  *Client
	state   wire.JoinState // as this user asked; Record has the whole port's
	changed func(error)
	joined  bool // the SA has accepted the join
	left    bool // the user has left, or has been given an error
	// mustLeave is set if the port has stayed in the group for this join while it was in flight.
	mustLeave bool
}

// Join joins a group. changed is called when the join has succeeded or failed, and later with
// ENETRESET if the membership is lost. Any error ends the membership.
func (c *Client) Join(
	want wire.MCMemberRecord, components wire.ComponentMask, changed func(error),
) *Membership {
	want.PortGID = c.port.GID()
	m := &Membership{Record: want, client: c, state: want.State, changed: changed}
	c.members = append(c.members, m)
	for leave, cancel := range c.leaving {
		if leave.MGID == want.MGID && leave.State&want.State != 0 {
			cancel() // a retry of that leave would undo this join
		}
	}
	request := wire.NewQuery(wire.MethodSet, wire.AttrMCMemberRecord, &want, components)
	query(c, "join group "+want.MGID.String(), request, multicastTimeout, m.joinDone)
	return m
}

func (m *Membership) joinDone(record wire.MCMemberRecord, err error) {
	if err != nil {
		m.fail(err)
		if m.mustLeave {
			m.sendLeave()
		}
		return
	}
	m.joined = true
	m.Record = record
	if m.left { // while the join was in flight
		m.sendLeave()
		return
	}
	m.changed(nil)
}

// Address returns the address vector for sending to the group.
func (m *Membership) Address() ib.Path {
	r := &m.Record
	return ib.Path{
		Port:         m.client.port.Num,
		DLID:         r.MLID,
		SL:           r.SL,
		StaticRate:   uint8(r.Rate.Value),
		Global:       true,
		DGID:         r.MGID,
		HopLimit:     r.HopLimit,
		TrafficClass: r.TrafficClass,
		FlowLabel:    r.FlowLabel,
	}
}

// Leave ends the membership. Leaving again does nothing.
func (m *Membership) Leave() {
	if m.left {
		return
	}
	m.left = true
	c := m.client
	c.members = slices.DeleteFunc(c.members, func(other *Membership) bool { return other == m })
	if m.joined {
		m.sendLeave()
	}
}

// fail ends a membership that the SA does not have, or no longer has, and tells its user.
func (m *Membership) fail(err error) {
	if m.left {
		return
	}
	m.joined = false
	m.Leave()
	m.changed(err)
}

// sendLeave gives up the bits of the join state that no other user of the port holds.
func (m *Membership) sendLeave() {
	c := m.client
	leave := m.Record
	leave.State = m.state
	for _, other := range c.members {
		if other.Record.MGID != leave.MGID || other.state&m.state == 0 {
			continue
		}
		leave.State &^= other.state
		if !other.joined {
			other.mustLeave = true
		}
	}
	if leave.State == 0 {
		return
	}
	done := func(_ wire.MCMemberRecord, err error) {
		delete(c.leaving, &leave)
		// A port that has lost its link has left its groups anyway.
		if err != nil && !errors.Is(err, syscall.ECANCELED) && !errors.Is(err, syscall.ENETDOWN) {
			c.port.Node.Net.Causes.Addf("%v may still be in the group %v: %v",
				c.port, leave.MGID, err)
		}
	}
	if c.leaving == nil {
		c.leaving = map[*wire.MCMemberRecord]func(){}
	}
	const components = wire.MemberMGID | wire.MemberPortGID | wire.MemberState
	request := wire.NewQuery(wire.MethodDelete, wire.AttrMCMemberRecord, &leave, components)
	c.leaving[&leave] = query(c, "leave a group", request, multicastTimeout, done)
}

// portEvent ends the memberships that an event has invalidated. Their users must join again.
func (c *Client) portEvent(event ib.EventType) {
	for _, m := range c.members {
		if !m.lostBy(event) {
			continue
		}
		c.port.Node.Net.Defer(loop.Func(func() {
			m.fail(cause.Refuse("stay in group "+m.Record.MGID.String(), syscall.ENETRESET,
				"%v has lost its link, its manager or the partition", c.port))
		}))
	}
}

func (m *Membership) lostBy(event ib.EventType) bool {
	switch event {
	case ib.EventPortError, ib.EventLIDChange, ib.EventReregister:
		return true
	case ib.EventPKeyChange:
		_, inPartition := m.client.port.PKeyIndex(m.Record.PKey)
		return !inPartition
	default:
		return false
	}
}
