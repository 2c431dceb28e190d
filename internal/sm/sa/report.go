package sa

import (
	"slices"
	"time"

	"github.com/verbena-ib/verbena/internal/core/mad"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/sm/subnet"
	"github.com/verbena-ib/verbena/internal/wire"
)

const maxSubscriptions = 1 << 16

// subscription is a port's request, by an InformInfo, to be sent reports of notices.
type subscription struct {
	port ib.GUID
	info wire.InformInfo
	to   mad.Peer
}

func (a *Administrator) dropSubscriptions(port ib.GUID) {
	a.subscriptions = slices.DeleteFunc(a.subscriptions, func(s subscription) bool {
		return s.port == port
	})
}

// subscribe serves a Set of InformInfo, which starts or ends a subscription.
func (q *query) subscribe() {
	info := wire.Unpack[wire.InformInfo](q.template)
	s := subscription{port: q.requester.GUID, info: info, to: q.Peer}
	// These fields play no part in telling one of a QP's subscriptions from another.
	s.info.Subscribe = 1
	s.info.QP = q.Peer.QPN
	s.info.ResponseTime = 0
	i := slices.IndexFunc(q.subscriptions, func(old subscription) bool {
		return old.port == s.port && old.info == s.info
	})
	switch {
	case info.Subscribe > 1 || info.Generic > 1:
		q.refuse(wire.StatusInvalidRequest, "Subscribe and IsGeneric must be 0 or 1")
	case info.Subscribe == 0 && i < 0:
		q.refuse(wire.StatusInvalidRequest,
			"to end a subscription, it must repeat one that the port has")
	case info.Subscribe == 0:
		q.subscriptions = slices.Delete(q.subscriptions, i, i+1)
	case i >= 0: // it has subscribed already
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
			q.addIfMatching(&wire.InformInfoRecord{
				Subscriber: p.GID(),
				Index:      counts[s.port],
				Info:       s.info,
			})
		}
		counts[s.port]++
	}
}

// matches reports whether the subscription covers a notice, given the GID and the LID that the
// notice is about.
func (s *subscription) matches(n *wire.Notice, gid ib.GID, lid ib.LID) bool {
	info := &s.info
	return s.coversAddress(gid, lid) &&
		n.Generic == (info.Generic == 1) &&
		(info.Type == wire.AnyNoticeType || info.Type == n.Type) &&
		(info.Trap == wire.AnyTrap || info.Trap == n.Trap) &&
		(info.Producer == wire.AnyProducer || info.Producer == n.Producer)
}

func (s *subscription) coversAddress(gid ib.GID, lid ib.LID) bool {
	info := &s.info
	switch {
	case info.GID != ib.GID{}:
		return info.GID == gid
	case info.FirstLID == ib.PermissiveLID:
		return true
	}
	return lid >= info.FirstLID && lid <= max(info.FirstLID, info.LastLID)
}

// announce reports one of the SA's own traps, which is about a port or a group.
func (a *Administrator) announce(trap wire.Trap, gid ib.GID) {
	own := a.subnet.EndPorts[0]
	notice := &wire.Notice{
		Generic:  true,
		Type:     wire.NoticeSubnet,
		Producer: wire.ClassManager,
		Trap:     trap,
		Issuer:   own.LID(),
		GID:      gid,
	}
	a.report(notice, own, gid)
}

// Forward reports a node's trap to its subscribers.
func (a *Administrator) Forward(n *wire.Notice) {
	if a.subnet == nil {
		return
	}
	if issuer := a.subnet.PortByLID(n.Issuer); issuer != nil {
		a.report(n, issuer, issuer.GID())
	}
}

// report sends a notice to the subscribers that share a partition with the port that it is about.
// If it is about no port of the subnet, its issuer stands in.
func (a *Administrator) report(n *wire.Notice, issuer *subnet.Port, about ib.GID) {
	subject := a.subnet.PortByGID(about)
	if subject == nil {
		subject = issuer
	}
	for _, s := range a.subscriptions {
		p := a.subnet.ByGUID[s.port]
		if p == nil || !p.SharesPartition(subject) || !s.matches(n, about, subject.LID()) {
			continue
		}
		report := &wire.Report{Notice: *n, IssuerGID: issuer.GID()}
		m := wire.NewQuery(wire.MethodReport, wire.AttrNotice, report, 0)
		s.to.DLID = p.LID()
		a.agent.Request(mad.Single(m, s.to), reportRetryPolicy(), func(*mad.Message, error) {})
	}
}

// reportRetryPolicy is for the reports that the SA sends to subscribers.
func reportRetryPolicy() mad.RetryPolicy {
	return mad.RetryPolicy{Timeout: time.Second, Retries: 3}
}
