package conformance

import (
	"errors"
	"strings"
	"syscall"
	"testing"

	"github.com/verbena-ib/verbena"
	"github.com/verbena-ib/verbena/cm"
	. "github.com/verbena-ib/verbena/internal/testing/fabrictest"
	"github.com/verbena-ib/verbena/verbs"
)

// member is a UD QP that is attached to a multicast group, and the membership of its port.
type member struct {
	*end
	membership *cm.Membership
	group      verbs.Path
	toGroup    verbs.Destination
}

// joinGroup joins on the port that has a local address or, given "", on the first.
func (r *rig) joinGroup(local, group string) *member {
	m := Must(cm.Join(r.ctx, r.host, local, group))
	r.Cleanup(func() { r.ok(m.Close()) })
	path := m.Path()
	e := r.open(m.Adapter(), verbs.QPConfig{Transport: verbs.UD, Port: path.Port, PKey: m.PKey(), QKey: m.QKey()})
	r.ok(e.Attach(path.GID, path.LID))
	to := verbs.Destination{AH: Must(e.pd.NewAH(path)), QP: verbs.MulticastQP, QKey: m.QKey()}
	return &member{end: e, membership: m, group: path, toGroup: to}
}

func (m *member) isRoCE() bool { return Must(m.device.Port(1)).Ethernet }

// unicastTo returns the destination of a datagram to just one member.
func (m *member) unicastTo(peer *member) verbs.Destination {
	ah := Must(m.pd.NewAH(Must(m.PathTo(Must(peer.Endpoint())))))
	return verbs.Destination{AH: ah, QP: peer.Num(), QKey: peer.membership.QKey()}
}

// ended waits for the end of the membership, and returns the reason.
func (m *member) ended() error {
	select {
	case <-m.membership.Done():
		return m.membership.Err()
	case <-m.ctx.Done():
		return m.ctx.Err()
	}
}

func TestMulticastReachesEveryAttachedQP(t *testing.T) {
	r := newRig(t)
	members := []*member{
		r.joinGroup("", "239.1.2.3"),
		r.joinGroup(r.address, "239.1.2.3"),
		r.joinGroup(r.address, "239.1.2.3"),
	}
	sender := members[0]
	if got, want := members[1].membership.Adapter(), r.lastAdapter().Name; got != want {
		t.Errorf("%s has joined, and not %s", got, want)
	}
	for _, m := range members {
		if m.group.GID != sender.group.GID || m.group.LID != sender.group.LID || !m.group.Global {
			t.Errorf("the group is both %+v and %+v", m.group, sender.group)
		}
		if m.membership.PKey() != 0xffff || m.membership.QKey() != 0x01234567 { // RDMA_UDP_QKEY
			t.Errorf("the keys are %v and %#x", m.membership.PKey(), m.membership.QKey())
		}
		r.ok(m.membership.Err(), m.Attach(m.group.GID, m.group.LID))
		m.postDatagramRecv()
	}
	sender.sendText(sender.toGroup, "to all")
	for _, m := range members {
		if c := m.wantText("to all"); c.FromQP != sender.Num() {
			t.Errorf("%+v", c)
		}
	}
}

// Each multicast is followed by a unicast, which would come second if the multicast arrived.
func TestMulticastMissesThoseOutsideTheGroup(t *testing.T) {
	r := newRig(t)
	sender := r.joinGroup("", "239.1.2.4")
	inAnotherGroup := r.joinGroup(r.address, "239.1.2.5")
	detached := r.joinGroup(r.address, "239.1.2.4")
	r.ok(detached.Detach(detached.group.GID))
	for _, m := range []*member{inAnotherGroup, detached} {
		m.postDatagramRecv()
		sender.sendText(sender.toGroup, "to all")
		sender.sendText(sender.unicastTo(m), "to one")
		m.wantText("to one")
	}
}

func TestAPortLeavesWithItsLastMembership(t *testing.T) {
	r := newRig(t)
	if len(r.adapters) < 2 {
		t.Skip("an adapter delivers its own datagrams without a membership")
	}
	sender := r.joinGroup("", "239.1.2.6")
	if sender.isRoCE() {
		t.Skip("an Ethernet switch may send a group to ports that have left it")
	}
	first := r.joinGroup(r.address, "239.1.2.6")
	last := r.joinGroup(r.address, "239.1.2.6")
	r.ok(first.membership.Close(), first.membership.Close())
	r.want(first.ended(), verbs.ErrClosed, "")
	last.postDatagramRecv()
	sender.sendText(sender.toGroup, "to all")
	last.wantText("to all")

	// Close does not wait for the subnet administrator, so the group is tried until it is silent.
	r.ok(last.membership.Close())
	toLast := sender.unicastTo(last)
	for {
		last.postDatagramRecv()
		last.postDatagramRecv()
		sender.sendText(sender.toGroup, "to all")
		sender.sendText(toLast, "1")
		sender.next()
		sender.next()
		if last.next().Len == verbs.GRHSize+1 {
			return
		}
		last.next()
	}
}

func TestMulticastObjectsCloseInAnyOrder(t *testing.T) {
	r := newRig(t)
	for _, order := range []string{"mqd", "mdq", "qmd", "qdm", "dmq", "dqm"} {
		m := r.joinGroup(r.address, "239.1.2.7")
		closers := map[rune]func() error{'m': m.membership.Close, 'q': m.Close, 'd': m.device.Close}
		for _, which := range order {
			if err := closers[which](); err != nil {
				t.Errorf("closing %c of %s: %v", which, order, err)
			}
		}
		r.want(m.Attach(m.group.GID, m.group.LID), verbs.ErrClosed, "")
	}
}

func TestMulticastMistakesAreRefused(t *testing.T) {
	r := newRig(t)
	for _, group := range []string{"", "node2", "127.0.0.1", "239.1.2.3:7"} {
		r.want(second(cm.Join(r.ctx, r.host, "", group)), syscall.EINVAL, "IP multicast address")
	}
	r.want(second(cm.Join(r.ctx, r.host, r.address, "ff0e::123")), syscall.EINVAL, "")

	m := r.joinGroup(r.address, "239.1.2.8")
	rc := r.open("", verbs.QPConfig{})
	r.want(rc.Attach(m.group.GID, m.group.LID), syscall.EINVAL, "only a UD QP")
	r.want(m.Attach(Must(m.Endpoint()).GID, m.group.LID), syscall.EINVAL, "not a multicast GID")
	r.want(m.Attach(m.group.GID, m.group.LID+1), syscall.EEXIST, "detached first")
	r.ok(m.Detach(m.group.GID))
	r.want(m.Detach(m.group.GID), syscall.EINVAL, "not attached")
	if !m.isRoCE() {
		r.want(m.Attach(m.group.GID, 1), syscall.EINVAL, "")
	}
}

func TestAMembershipEndsWithItsLinkOrItsAdapter(t *testing.T) {
	r := newRig(t)
	m := r.joinGroup("", "239.1.2.9")
	r.change("link down", (*verbena.Fabric).LinkDown)
	if !m.isRoCE() { // where no subnet administrator keeps the membership
		r.want(m.ended(), syscall.ENETRESET, "")
	}
	r.change("link up", (*verbena.Fabric).LinkUp)
	m.event(verbs.EventPortActive)

	m = r.joinGroup("", "239.1.2.9")
	r.change("hca disable", (*verbena.Fabric).Disable)
	if err := m.ended(); !errors.Is(err, verbs.ErrRemoved) {
		t.Errorf("the membership has ended with %v", err)
	}
	m.event(verbs.EventRemoved)
	r.want(m.Detach(m.group.GID), verbs.ErrRemoved, "")
	r.ok(m.Close(), m.membership.Close())
	r.change("hca enable", (*verbena.Fabric).Enable)

	sender := r.joinGroup(r.address, "239.1.2.9")
	m = r.joinGroup("", "239.1.2.9")
	m.postDatagramRecv()
	sender.sendText(sender.toGroup, "again")
	m.wantText("again")
}

func TestAMembershipThatIsLeftOpenIsALeak(t *testing.T) {
	fabric := Must(verbena.Start(verbena.Config{}))
	m := Must(cm.Join(t.Context(), fabric.Host("node1"), "", "ff0e::123"))
	err := fabric.Close()
	if err == nil || !strings.Contains(err.Error(), "a membership of the multicast group ff0e::123") {
		t.Errorf("closing the fabric gave %v", err)
	}
	<-m.Done()
	if err := m.Close(); err != nil {
		t.Error(err)
	}
}
