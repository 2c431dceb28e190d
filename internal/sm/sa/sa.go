// Package sa is the built-in subnet administrator (SA, IBA chapter 15): the part of the subnet
// manager that ports query on QP1. A request has a record as its template, and a component mask
// that says which of the template's fields count.
//
// Start with Administrator.receive, which makes a query (query.go) of each request. Then there is
// a file for each kind of record:
//
//	records.go  NodeRecord, PortInfoRecord, LinkRecord and the others that describe the fabric
//	lanes.go    the records of SL-to-VL and arbitration tables
//	path.go     PathRecord, and multipath.go MultiPathRecord
//	group.go    multicast groups, and member.go their MCMemberRecords
//	service.go  ServiceRecord
//	report.go   InformInfo subscriptions, and the reports to their subscribers
//
// Everything here needs the fabric's Loop held.
package sa

import (
	"fmt"

	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/core/mad"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/sm/partition"
	"github.com/verbena-ib/verbena/internal/sm/subnet"
	"github.com/verbena-ib/verbena/internal/wire"
)

// Manager is what the SA needs of its subnet manager.
type Manager struct {
	// RouteGroup writes a multicast group's tree to the switches, and then calls then.
	RouteGroup func(lid ib.LID, then func())
	// Read gets an attribute of an end port's node by SMP, and calls done later.
	Read func(end *subnet.Port, attr wire.Attribute, modifier uint32, done func(*wire.Block, error))
	// Managers returns a record for each of the subnet's managers.
	Managers func() []wire.SMInfoRecord
}

// Administrator answers queries about a subnet, and keeps its multicast groups, services and
// subscriptions.
type Administrator struct {
	manager Manager
	agent   *mad.Endpoint
	subnet  *subnet.Subnet // nil before the first sweep

	groups        []*group // by multicast LID; nil where that is free
	services      []service
	subscriptions []subscription
}

// New starts an SA on a port.
func New(
	ctx *device.Context, pool *mad.Pool, port *mad.Port, manager Manager,
) (*Administrator, error) {
	a := &Administrator{manager: manager}
	agent, err := port.Register(ctx, pool, mad.Registration{
		QP:      ib.QP1,
		Class:   wire.ClassSA,
		Version: wire.SAVersion,
		Methods: mad.MethodsOf(wire.MethodGet, wire.MethodSet, wire.MethodGetTable,
			wire.MethodGetTrace, wire.MethodGetMulti, wire.MethodDelete),
		RMPP:     true,
		Fallback: true,
		Receive:  a.receive,
	})
	if err != nil {
		return nil, err
	}
	a.agent = agent.HW()
	return a, nil
}

// Publish gives the SA the result of a sweep. A takeover is the first sweep as master: then the SA
// forgets what clients have registered, as they are asked to register again.
func (a *Administrator) Publish(s *subnet.Subnet, policy partition.Policy, takeover bool) {
	old := a.subnet
	a.subnet = s
	if takeover {
		a.groups = nil
		a.services = nil
		a.subscriptions = nil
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

// forget drops all that a port has registered.
func (a *Administrator) forget(port ib.GUID) {
	a.leaveAll(port)
	a.dropServices(port)
	a.dropSubscriptions(port)
}

// trustedKey is the SM_Key that makes a request trusted, so that it may see and change the records
// of all ports. It is opensm's default.
const trustedKey = 1

// causef records what has become of a request, and why.
func (a *Administrator) causef(request *mad.Message, outcome, format string, args ...any) {
	a.agent.Port.Node.Net.Causes.Addf("the subnet administrator %s %s from %s: %s",
		outcome, request.MAD().Describe(), request.PeerName(), fmt.Sprintf(format, args...))
}

// receive serves one request.
func (a *Administrator) receive(request *mad.Message) {
	m := request.MAD()
	header := wire.Unpack[wire.SAHeader](m[wire.RMPPEnd:])
	if a.subnet == nil || a.subnet.PortByLID(request.Peer.DLID) == nil {
		a.causef(request, "ignored", "it answers only ports that a finished sweep has found")
		return // the port will ask again
	}
	if header.Key != 0 && header.Key != trustedKey {
		a.causef(request, "ignored", "its SM_Key must be 0 or the manager's")
		return // C15-0.1.5 wants no answer
	}
	q := &query{
		Administrator: a,
		Message:       request,
		requester:     a.subnet.PortByLID(request.Peer.DLID),
		method:        m.Method(),
		mask:          header.Components,
		trusted:       header.Key == trustedKey,
		template:      m[wire.SAHeaderSize:],
	}
	q.serve(m.Attribute())
	if q.changedGroup != 0 {
		a.manager.RouteGroup(q.changedGroup, q.respond)
	} else {
		q.readTables()
	}
}
