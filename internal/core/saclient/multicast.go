package saclient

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

const multicastTimeout = 3 * time.Second

// The components of a join: those that it always has, those that let it make
// the group, and those that have the group's packets fit the broadcast group's.
const (
	ToJoin   = wire.MemberMGID | wire.MemberPortGID | wire.MemberPKey | wire.MemberState
	ToCreate = ToJoin | wire.MemberQKey | wire.MemberSL | wire.MemberFlowLabel | wire.MemberTrafficClass
	ToMatch  = ToCreate | wire.MemberMTUSelector | wire.MemberMTU | wire.MemberRateSelector | wire.MemberRate | wire.MemberHopLimit
)

// Group looks a group up, without joining it.
func (c *Client) Group(gid ib.GID, done func(wire.MemberRecord, error)) (cancel func()) {
	return query(c, "find group "+gid.String(), wire.NewQuery(wire.MethodGet, wire.AttrMemberRecord, &wire.MemberRecord{MGID: gid}, wire.MemberMGID), multicastTimeout, done)
}

// Membership is one user's place in a group. The port stays in the group until all have left.
type Membership struct {
	// Record describes the group, once the join has succeeded.
	Record wire.MemberRecord

	client  *Client
	state   wire.JoinState
	changed func(error)
	joined  bool
	left    bool
}

// Join joins a group. changed is called when that has succeeded or failed, and with
// ENETRESET when the membership is lost. After an error, it has ended.
func (c *Client) Join(want wire.MemberRecord, chosen wire.Components, changed func(error)) *Membership {
	want.PortGID = c.port.GID()
	m := &Membership{Record: want, client: c, state: want.State, changed: changed}
	c.members = append(c.members, m)
	for l, cancel := range c.leaving {
		if l.MGID == want.MGID && l.State&want.State != 0 {
			cancel() // or a retry of it would undo this
		}
	}
	query(c, "join group "+want.MGID.String(), wire.NewQuery(wire.MethodSet, wire.AttrMemberRecord, &want, chosen), multicastTimeout, func(got wire.MemberRecord, err error) {
		if m.joined = err == nil; m.joined {
			m.Record = got
		}
		switch {
		case m.left:
			m.sendLeave()
		case err != nil:
			m.end(err)
		default:
			changed(nil)
		}
	})
	return m
}

// Address returns the way to the group.
func (m *Membership) Address() ib.Path {
	r := &m.Record
	return ib.Path{
		Port: m.client.port.Num, DLID: r.MLID, SL: r.SL, StaticRate: uint8(r.Rate.Value),
		Global: true, DGID: r.MGID, HopLimit: r.HopLimit, TrafficClass: r.TrafficClass, FlowLabel: r.FlowLabel,
	}
}

// Leave ends the membership. Leaving again does nothing.
func (m *Membership) Leave() {
	if !m.left {
		m.left, m.client.members = true, slices.DeleteFunc(m.client.members, func(other *Membership) bool { return other == m })
		m.sendLeave()
	}
}

func (m *Membership) end(why error) {
	if !m.left {
		m.joined = false
		m.Leave()
		m.changed(why)
	}
}

// sendLeave tells the administrator, unless others on the port are in the group in the same way.
func (m *Membership) sendLeave() {
	r := m.Record
	r.State = m.state
	for _, other := range m.client.members {
		if other.Record.MGID == r.MGID {
			r.State &^= other.state
		}
	}
	if m.joined && r.State != 0 {
		request := wire.NewQuery(wire.MethodDelete, wire.AttrMemberRecord, &r, wire.MemberMGID|wire.MemberPortGID|wire.MemberState)
		c := m.client
		if c.leaving == nil {
			c.leaving = map[*wire.MemberRecord]func(){}
		}
		c.leaving[&r] = query(c, "leave a group", request, multicastTimeout, func(_ wire.MemberRecord, err error) {
			delete(c.leaving, &r)
			// A port that has lost its link has left its groups.
			if err != nil && !errors.Is(err, syscall.ECANCELED) && !errors.Is(err, syscall.ENETDOWN) {
				c.port.Node.Net.Causes.Addf("%v may still be in the group %v: %v", c.port, r.MGID, err)
			}
		})
	}
}

func (c *Client) portEvent(event ib.EventType) {
	for _, m := range c.members {
		_, inPartition := c.port.PKeyIndex(m.Record.PKey)
		if event == ib.EventPortError || event == ib.EventLIDChange || event == ib.EventReregister || event == ib.EventPKeyChange && !inPartition {
			c.port.Node.Net.Defer(loop.Func(func() {
				m.end(cause.Refuse("stay in group "+m.Record.MGID.String(), syscall.ENETRESET, "%v has lost its link, its manager or the partition", c.port))
			}))
		}
	}
}
