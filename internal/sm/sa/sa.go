// Package sa is the built-in subnet administrator (IBA 15). Everything here
// needs the fabric's Loop held.
package sa

import (
	"bytes"
	"cmp"
	"fmt"
	"time"

	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/core/mad"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/sm/partition"
	"github.com/verbena-ib/verbena/internal/sm/subnet"
	"github.com/verbena-ib/verbena/internal/wire"
)

// Manager is what the administrator needs of its subnet manager.
type Manager struct {
	// RouteGroup writes a group's multicast tree, and then calls then.
	RouteGroup func(lid ib.LID, then func())
	// Managers returns the subnet's managers.
	Managers func() []wire.SMRecord
}

// Administrator answers questions about a subnet, and keeps its groups, services and subscriptions.
type Administrator struct {
	manager Manager
	agent   *mad.Endpoint
	subnet  *subnet.Subnet // nil before the first sweep

	groups        []*group // by multicast LID; nil where that is free
	services      []service
	subscriptions []subscription
}

// New starts an administrator on a port.
func New(ctx *device.Context, pool *mad.Pool, port *mad.Port, manager Manager) (*Administrator, error) {
	a := &Administrator{manager: manager}
	agent, err := port.Register(ctx, pool, mad.Registration{
		QP: ib.QP1, Class: wire.ClassAdmin, Version: wire.AdminVersion, RMPP: true, Fallback: true, Receive: a.receive,
		Methods: mad.MethodsOf(wire.MethodGet, wire.MethodSet, wire.MethodGetTable, wire.MethodGetTrace, wire.MethodGetMulti, wire.MethodDelete),
	})
	if err != nil {
		return nil, err
	}
	a.agent = agent.HW()
	return a, nil
}

// Publish replaces the administrator's picture of the subnet. After a takeover it
// forgets what clients have told it, as they are asked to register again.
func (a *Administrator) Publish(s *subnet.Subnet, policy partition.Policy, takeover bool) {
	old := a.subnet
	if a.subnet = s; takeover {
		a.groups, a.services, a.subscriptions = nil, nil, nil
	}
	a.applyPolicy(policy)
	if takeover {
		return
	}
	for _, p := range old.EndPorts {
		// A port whose link has been down has lost its registrations too.
		if now := s.ByGUID[p.GUID]; now == nil || now.Info.State != ib.PortActive {
			a.forget(p.GUID)
		}
	}
	for _, p := range old.EndPorts {
		if s.ByGUID[p.GUID] == nil {
			a.announce(wire.TrapPortVanished, p.GID())
		}
	}
	for _, p := range s.EndPorts {
		if old.ByGUID[p.GUID] == nil {
			a.announce(wire.TrapPortAppeared, p.GID())
		}
	}
}

func (a *Administrator) forget(port ib.GUID) {
	a.leaveAll(port)
	a.dropServices(port)
	a.dropSubscriptions(port)
}

// trustedKey opens the records that are not for everyone. It is opensm's default.
const trustedKey = 1

// maxTable bounds a response.
const maxTable = 64 << 20

// query is a request, and the records that answer it.
type query struct {
	*Administrator
	*mad.Message
	requester *subnet.Port
	method    wire.Method
	mask      wire.Components
	trusted   bool
	template  []byte

	selection []byte // the bits that a record must share with the template
	table     []byte
	stride    int
	status    wire.Status
	// whyEmpty, if set, says why there is no record.
	whyEmpty string
	// changedGroup, if set, has the response wait for that group's tree.
	changedGroup ib.LID
}

// causef records what has become of a request, and why.
func (a *Administrator) causef(request *mad.Message, fate, format string, args ...any) {
	a.agent.Port.Node.Net.Causes.Addf("the subnet administrator %s %s from %s: %s",
		fate, request.MAD().Describe(), request.PeerName(), fmt.Sprintf(format, args...))
}

// refuse gives the query a status, and records why.
func (q *query) refuse(status wire.Status, format string, args ...any) {
	if q.status == wire.StatusOK {
		q.causef(q.Message, "refused", format, args...)
	}
	q.status = status
}

func (a *Administrator) receive(request *mad.Message) {
	m := request.MAD()
	header := wire.Unpack[wire.AdminHeader](m[wire.RMPPEnd:])
	if a.subnet == nil || a.subnet.PortByLID(request.Peer.DLID) == nil {
		a.causef(request, "ignored", "it answers only ports that a finished sweep has found")
		return // the port will ask again
	}
	q := &query{
		Administrator: a, Message: request, requester: a.subnet.PortByLID(request.Peer.DLID), method: m.Method(),
		mask: header.Components, trusted: header.Key == trustedKey, template: m[wire.AdminHeaderSize:],
	}
	if header.Key != 0 && !q.trusted {
		q.refuse(wire.StatusDenied, "its SM_Key must be 0 or the manager's")
	} else {
		q.serve(m.Attribute())
	}
	if q.changedGroup != 0 {
		a.manager.RouteGroup(q.changedGroup, q.respond)
	} else {
		q.respond()
	}
}

func (q *query) serve(attr wire.Attribute) {
	reads, writes := q.method == wire.MethodGet || q.method == wire.MethodGetTable, q.method == wire.MethodSet || q.method == wire.MethodDelete
	switch {
	case attr == wire.AttrClassPortInfo && q.method == wire.MethodGet:
		const multicast, capsMatch, sendOnlyFull, aboutASecond = 1 << 9, 1 << 13, 1 << 12, 18
		q.add(&wire.ClassPortInfo{Version: wire.AdminVersion, Caps: multicast | capsMatch, Caps2: sendOnlyFull, ResponseTime: aboutASecond})
	case attr == wire.AttrInformInfo && q.method == wire.MethodSet:
		q.subscribe()
	case attr == wire.AttrMemberRecord && writes:
		q.changeMembership()
	case attr == wire.AttrServiceRecord && writes:
		q.changeService()
	case !reads && !writes:
		q.refuse(wire.StatusBadMethod, "it implements only Get, GetTable, Set and Delete")
	case writes:
		q.refuse(wire.StatusBadAttribute, "only memberships, services and subscriptions can be changed")
	case !q.list(attr):
		q.refuse(wire.StatusBadAttribute, "it does not implement that kind of record")
	}
}

// list adds the records that match, and reports whether it knows their kind.
func (q *query) list(attr wire.Attribute) bool {
	switch attr {
	case wire.AttrPathRecord:
		q.listPaths()
	case wire.AttrMemberRecord:
		q.listGroups()
	case wire.AttrServiceRecord:
		q.listServices()
	case wire.AttrInformRecord:
		q.listSubscriptions()
	case wire.AttrLinkRecord:
		q.listLinks()
	case wire.AttrSMRecord:
		for _, r := range q.manager.Managers() {
			q.addIfMatching(&r)
		}
	default:
		return q.listByLID(attr)
	}
	return true
}

// add adds a record to the response.
func (q *query) add(r wire.Record) {
	if q.stride == 0 {
		q.stride = (wire.Size(r) + 7) &^ 7
	}
	if len(q.table) >= maxTable {
		q.refuse(wire.StatusNoResources, "a response has at most %d MiB", maxTable>>20)
		return
	}
	q.table = append(q.table, make([]byte, q.stride)...)
	wire.Pack(q.table[len(q.table)-q.stride:], r)
}

// addIfMatching adds a record if it has the template's values in the chosen components.
func (q *query) addIfMatching(r wire.Record) {
	if q.selection == nil {
		q.selection = wire.Selection(r, q.mask)
	}
	start := len(q.table)
	if q.add(r); len(q.table) > start && !equalUnderMask(q.table[start:], q.template, q.selection) {
		q.table = q.table[:start]
	}
}

func equalUnderMask(a, b, selection []byte) bool {
	for i, bits := range selection {
		if (a[i]^b[i])&bits != 0 {
			return false
		}
	}
	return true
}

func (q *query) respond() {
	request := q.MAD()
	switch {
	case q.status != wire.StatusOK:
	case q.method == wire.MethodGetTable:
		if len(q.table) == 0 && q.whyEmpty != "" {
			q.agent.Port.Node.Net.Causes.Addf("the subnet administrator gave %s an empty table: %s",
				q.PeerName(), q.whyEmpty)
		}
	case len(q.table) == 0:
		q.refuse(wire.StatusNoRecords, "%s", cmp.Or(q.whyEmpty,
			"no record that the port may see has the components that it asks for"))
	case len(q.table) > q.stride:
		q.refuse(wire.StatusTooManyRecords, "a Get must match one record, and this matches %d", len(q.table)/q.stride)
	}
	response := &mad.Message{Bytes: bytes.Clone(request[:]), Peer: q.Peer}
	if q.status == wire.StatusOK {
		clear(response.Bytes[wire.AdminHeaderSize:])
		response.Bytes = append(response.Bytes[:wire.AdminHeaderSize], q.table...)
	}
	m := response.MAD()
	clear(m[wire.MADHeaderSize:wire.RMPPEnd])
	wire.Pack(m[wire.RMPPEnd:], &wire.AdminHeader{Stride: uint16(q.stride / 8), Components: q.mask})
	if m.Answer(q.status); q.method == wire.MethodGetTable && q.status == wire.StatusOK {
		m.SetRMPP(wire.RMPP{Type: wire.RMPPData})
	}
	// It fails if the same response is still under way, or if memory is short. Either way the port asks again.
	if err := q.agent.Send(response, mad.RetryPolicy{Retries: 3}, nil); err != nil {
		q.causef(q.Message, "could not answer", "%v", err)
	}
}

// reportRetryPolicy is for the reports that the administrator sends.
func reportRetryPolicy() mad.RetryPolicy { return mad.RetryPolicy{Timeout: time.Second, Retries: 3} }
