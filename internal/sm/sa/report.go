package sa

import (
	"slices"

	"github.com/verbena-ib/verbena/internal/core/mad"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/sm/subnet"
	"github.com/verbena-ib/verbena/internal/wire"
)

const maxSubscriptions = 1 << 16

type subscription struct {
	port ib.GUID
	info wire.InformInfo
	to   mad.Peer
}

func (a *Administrator) dropSubscriptions(port ib.GUID) {
	a.subscriptions = slices.DeleteFunc(a.subscriptions, func(s subscription) bool { return s.port == port })
}

func (q *query) subscribe() {
	info := wire.Unpack[wire.InformInfo](q.template)
	s := subscription{q.requester.GUID, info, q.Peer}
	s.info.Subscribe, s.info.QP, s.info.ResponseTime = 1, q.Peer.QPN, 0
	switch i := slices.IndexFunc(q.subscriptions, func(old subscription) bool { return old.port == s.port && old.info == s.info }); {
	case info.Subscribe > 1 || info.Generic > 1:
		q.refuse(wire.StatusInvalidRequest, "Subscribe and IsGeneric must be 0 or 1")
	case info.Subscribe == 0 && i < 0:
		q.refuse(wire.StatusInvalidRequest, "to end a subscription, it must repeat one that the port has")
	case info.Subscribe == 0:
		q.subscriptions = slices.Delete(q.subscriptions, i, i+1)
	case i >= 0:
	case len(q.subscriptions) == maxSubscriptions:
		q.refuse(wire.StatusNoResources, "it keeps at most %d subscriptions", maxSubscriptions)
	default:
		q.subscriptions = append(q.subscriptions, s)
	}
	q.add(&info)
}

func (q *query) listSubscriptions() {
	counts := map[ib.GUID]uint16{}
	for _, s := range q.subscriptions {
		if p := q.subnet.ByGUID[s.port]; q.maySee(p) {
			q.addIfMatching(&wire.InformRecord{Subscriber: p.GID(), Index: counts[s.port], Info: s.info})
		}
		counts[s.port]++
	}
}

// matches reports whether a notice about a GID, and its port if it has one, is subscribed to.
func (s *subscription) matches(n *wire.Notice, gid ib.GID, lid ib.LID) bool {
	i := &s.info
	about := i.GID == gid
	if i.GID == (ib.GID{}) {
		about = i.FirstLID == ib.PermissiveLID || lid >= i.FirstLID && lid <= max(i.FirstLID, i.LastLID)
	}
	return about && n.Generic == (i.Generic == 1) && (i.Type == wire.AnyNoticeType || i.Type == n.Type) &&
		(i.Trap == wire.AnyTrap || i.Trap == n.Trap) && (i.Producer == wire.AnyProducer || i.Producer == n.Producer)
}

// announce reports one of the administrator's own events.
func (a *Administrator) announce(trap wire.Trap, gid ib.GID) {
	own := a.subnet.EndPorts[0]
	a.report(&wire.Notice{Generic: true, Type: wire.NoticeSubnet, Producer: wire.ClassManager, Trap: trap, Issuer: own.LID(), GID: gid}, own, gid)
}

// Forward reports a trap to those who have subscribed.
func (a *Administrator) Forward(n *wire.Notice) {
	if a.subnet != nil {
		if issuer := a.subnet.PortByLID(n.Issuer); issuer != nil {
			a.report(n, issuer, issuer.GID())
		}
	}
}

func (a *Administrator) report(n *wire.Notice, issuer *subnet.Port, about ib.GID) {
	subject := a.subnet.PortByGID(about)
	if subject == nil {
		subject = issuer
	}
	for _, s := range a.subscriptions {
		if p := a.subnet.ByGUID[s.port]; p != nil && p.SharesPartition(subject) && s.matches(n, about, subject.LID()) {
			m := wire.NewQuery(wire.MethodReport, wire.AttrNotice, &wire.Report{Notice: *n, IssuerGID: issuer.GID()}, 0)
			s.to.DLID = p.LID()
			a.agent.Request(mad.Single(m, s.to), reportRetryPolicy(), func(*mad.Message, error) {})
		}
	}
}
