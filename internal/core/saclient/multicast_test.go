package saclient_test

import (
	"errors"
	"slices"
	"syscall"
	"testing"

	"github.com/verbena-ib/verbena/internal/cluster"
	"github.com/verbena-ib/verbena/internal/core/saclient"
	"github.com/verbena-ib/verbena/internal/ib"
	. "github.com/verbena-ib/verbena/internal/testing/fabrictest"
	"github.com/verbena-ib/verbena/internal/wire"
)

// member is a membership, and all that its callback has been told.
type member struct {
	*saclient.Membership
	told []error
}

func groupRecord(state wire.JoinState) wire.MCMemberRecord {
	return wire.MCMemberRecord{
		MGID:  ib.GID{0xff, 0x12, 15: 1},
		PKey:  ib.DefaultPKey,
		QKey:  0x77,
		State: state,
	}
}

// startJoin needs the Loop held.
func (r *rig) startJoin(want wire.MCMemberRecord, components wire.ComponentMask) *member {
	m := new(member)
	m.Membership = r.client.Join(want, components, func(err error) { m.told = append(m.told, err) })
	return m
}

// join joins a group, and creates it if need be.
func (r *rig) join(want wire.MCMemberRecord) (m *member) {
	r.t.Helper()
	r.do(func() { m = r.startJoin(want, saclient.ToCreate) })
	r.wantTold(m, nil)
	r.wantRequests(wire.MethodSet)
	return m
}

func (r *rig) wantTold(m *member, want ...error) {
	r.t.Helper()
	if !slices.EqualFunc(m.told, want, errors.Is) {
		r.t.Fatalf("the member was told %v, want %v", m.told, want)
	}
}

// wantGroup asks the SA whether the group exists, which it does while it has a full member.
func (r *rig) wantGroup(want bool) {
	r.t.Helper()
	gid := groupRecord(0).MGID
	exists := false
	r.do(func() {
		r.client.Group(gid, func(got wire.MCMemberRecord, _ error) { exists = got.MGID == gid })
	})
	if exists != want {
		r.t.Errorf("the group exists: %v, want %v", exists, want)
	}
	r.wantRequests(wire.MethodGet)
}

func TestJoinAndLeave(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		want := groupRecord(wire.FullMember)
		m := r.join(want)
		r.wantGroup(true)
		got := m.Address()
		if !got.Global || got.DGID != want.MGID || got.DLID < 0xc000 || got.Port != 1 {
			t.Errorf("the group has the address %+v", got)
		}

		r.do(m.Leave)
		r.do(m.Leave)
		r.wantRequests(wire.MethodDelete)
		r.wantTold(m, nil)
		r.WantQuiet()
		r.wantGroup(false)
	})
}

func TestAFailedJoinEndsTheMembership(t *testing.T) {
	withRig(t, func(_ *testing.T, r *rig) {
		var m *member
		r.do(func() { m = r.startJoin(groupRecord(wire.FullMember), saclient.ToJoin) })
		r.wantTold(m, syscall.EINVAL) // there is no such group
		r.wantRequests(wire.MethodSet)

		// It does not keep the port in the group for a later member.
		r.do(r.join(groupRecord(wire.FullMember)).Leave)
		r.do(m.Leave)
		r.wantRequests(wire.MethodDelete)
	})
}

func TestThePortLeavesWithItsLastUser(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		first := r.join(groupRecord(wire.FullMember))
		second := r.join(groupRecord(wire.FullMember))
		sender := r.join(groupRecord(wire.SendOnlyFullMember))
		r.do(first.Leave)
		r.wantRequests()

		for _, step := range []struct {
			member *member
			state  wire.JoinState
		}{{second, wire.FullMember}, {sender, wire.SendOnlyFullMember}} {
			r.do(step.member.Leave)
			request := r.wantRequests(wire.MethodDelete)[0]
			got := wire.Unpack[wire.MCMemberRecord](request[wire.SAHeaderSize:]).State
			if got != step.state {
				t.Errorf("the port gave up the join state %v, want %v", got, step.state)
			}
		}
		r.wantGroup(false)
	})
}

func TestLeavingWhileTheJoinIsInFlight(t *testing.T) {
	withRig(t, func(_ *testing.T, r *rig) {
		var m *member
		r.do(func() {
			m = r.startJoin(groupRecord(wire.FullMember), saclient.ToCreate)
			m.Leave()
		})
		r.wantTold(m)
		r.wantRequests(wire.MethodSet, wire.MethodDelete)
		r.wantGroup(false)
	})
}

func TestAJoinCancelsTheRetriesOfALeave(t *testing.T) {
	withRig(t, func(_ *testing.T, r *rig) {
		old := r.join(groupRecord(wire.FullMember))
		r.lose(1)
		r.do(func() {
			old.Leave()
			r.startJoin(groupRecord(wire.FullMember), saclient.ToCreate)
		})
		r.wantRequests(wire.MethodDelete, wire.MethodSet)
		r.wantGroup(true)
		r.WantQuiet()
	})
}

func TestALeaveThatFailsHasACause(t *testing.T) {
	withRig(t, func(_ *testing.T, r *rig) {
		m := r.join(groupRecord(wire.FullMember))
		r.lose(4)
		r.do(m.Leave)
		r.WantCause("a/x/1 may still be in the group")
	})
}

func TestLosingTheLinkEndsOnlyThatPortsMemberships(t *testing.T) {
	withRig(t, func(_ *testing.T, r *rig) {
		m := r.join(groupRecord(wire.FullMember))
		otherPort := r.Port("a/x/2")
		r.do(func() { otherPort.SetCut(true) })
		r.wantTold(m, nil)

		r.do(func() { r.port.SetCut(true) })
		r.wantTold(m, nil, syscall.ENETRESET)
		r.do(func() { r.port.SetCut(false) })
		r.do(m.Leave)
		r.wantTold(m, nil, syscall.ENETRESET)
		r.wantRequests()
	})
}

func TestLosingAPartitionEndsOnlyItsMemberships(t *testing.T) {
	withRig(t, func(_ *testing.T, r *rig) {
		partition := cluster.Partition{Name: "p", PKey: 0x8010, Full: []string{"a"}}
		r.do(func() { Must(0, r.AddPartition(partition)) })
		record := groupRecord(wire.FullMember)
		inDefault := r.join(record)
		record.MGID[15]++
		record.PKey = partition.PKey
		inPartition := r.join(record)

		r.do(func() { Must(0, r.RemovePartition("p", nil)) })
		r.wantTold(inPartition, nil, syscall.ENETRESET)
		r.wantTold(inDefault, nil)
	})
}

func TestThePortLeavesIfTheJoinThatItStayedForFails(t *testing.T) {
	withRig(t, func(_ *testing.T, r *rig) {
		first := r.join(groupRecord(wire.FullMember))
		mismatched := groupRecord(wire.FullMember)
		mismatched.QKey++
		var second *member
		r.do(func() {
			second = r.startJoin(mismatched, saclient.ToCreate)
			first.Leave()
		})
		r.wantTold(second, syscall.EINVAL)
		r.wantRequests(wire.MethodSet, wire.MethodDelete)
		r.wantGroup(false)
	})
}
