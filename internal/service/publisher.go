package service

import (
	"slices"
	"time"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/loop"
)

// foldInterval is how long route changes, and the repeats of a cause, are gathered into one event.
// A subnet manager writes a table in many blocks, and a flood repeats a cause for every packet.
const foldInterval = 100 * time.Millisecond

// publisher turns a fabric's changes into events. It exists only while someone subscribes, so a
// fabric that nobody watches pays nothing. Everything here needs the fabric's Loop held.
//
// The fabric reports a change while it is still making it. So each is looked at when the Loop runs
// its deferred work, which keeps the changes in their order.
type publisher struct {
	service       *Local
	net           *fabric.Network
	subscriptions []*subscription
	published     map[*fabric.Port]portFacts // as of each port's last event
	traffic       *trafficMeter              // nil while no subscription takes traffic

	foldTimer *loop.Timer
	rerouted  orderedSet[*fabric.Node]
	recent    map[string]cause.Entry // the causes of this interval, by text, as last recorded
	repeated  orderedSet[string]     // those of them that have repeats to publish
}

// orderedSet is a set that keeps the order in which its members were added.
type orderedSet[T comparable] struct {
	members []T
	has     map[T]bool
}

func (s *orderedSet[T]) add(member T) {
	if s.has[member] {
		return
	}
	if s.has == nil {
		s.has = map[T]bool{}
	}
	s.has[member] = true
	s.members = append(s.members, member)
}

// take empties the set, and returns its members.
func (s *orderedSet[T]) take() []T {
	members := s.members
	*s = orderedSet[T]{}
	return members
}

// portFacts is what makes an event when it changes.
type portFacts struct {
	state      ib.PortState
	physical   ib.PhysState
	lid, smLID ib.LID
	rate       ib.Rate
	pkeys      *fabric.PKeyTable // which is replaced when it changes
	off        bool
	impairment fabric.Impairment
}

func factsOf(p *fabric.Port) portFacts {
	settings := p.Settings()
	return portFacts{
		state:      settings.State,
		physical:   p.Phys(),
		lid:        settings.LID,
		smLID:      settings.SMLID,
		rate:       p.Rate(),
		pkeys:      settings.PKeys,
		off:        p.Node.Off(),
		impairment: p.Impairment(),
	}
}

func (f portFacts) changedSince(old portFacts) (changed []PortChange) {
	note := func(change PortChange, differs bool) {
		if differs {
			changed = append(changed, change)
		}
	}
	note(StateChanged, f.state != old.state || f.physical != old.physical || f.off != old.off)
	note(LIDChanged, f.lid != old.lid)
	note(SMLIDChanged, f.smLID != old.smLID)
	note(RateChanged, f.rate != old.rate)
	note(PKeysChanged, f.pkeys != old.pkeys)
	note(ImpairmentChanged, f.impairment != old.impairment)
	return changed
}

// newPublisher starts to observe a fabric.
func newPublisher(l *Local) *publisher {
	p := &publisher{
		service:   l,
		net:       l.Cluster.Net,
		published: map[*fabric.Port]portFacts{},
		recent:    map[string]cause.Entry{},
	}
	p.foldTimer = p.net.NewTimer(p.publishFolded)
	for _, port := range l.Cluster.AllPorts() {
		p.published[port] = factsOf(port)
	}
	p.net.Observer = p
	p.net.Causes.OnAdd = p.causeAdded
	for _, host := range l.Cluster.Hosts {
		host.OnObject = p.objectChanged
	}
	return p
}

// close stops observing, and ends the subscriptions after the events that are still due to them.
// Only the holder of the Loop may call it.
func (p *publisher) close() {
	p.net.Settle()
	p.publishFolded()
	p.foldTimer.Stop()
	if p.traffic != nil {
		p.traffic.publish()
	}
	p.net.Observer = nil
	p.net.Causes.OnAdd = nil
	for _, host := range p.service.Cluster.Hosts {
		host.OnObject = nil
	}
	for _, s := range slices.Clone(p.subscriptions) {
		p.remove(s)
		s.close()
	}
}

func (p *publisher) add(s *subscription) {
	p.subscriptions = append(p.subscriptions, s)
	if s.filter.takes(TrafficEvent) && p.traffic == nil {
		p.traffic = startTrafficMeter(p)
	}
}

func (p *publisher) remove(s *subscription) {
	p.subscriptions = slices.DeleteFunc(p.subscriptions, func(other *subscription) bool { return other == s })
	takesTraffic := func(s *subscription) bool { return s.filter.takes(TrafficEvent) }
	if p.traffic != nil && !slices.ContainsFunc(p.subscriptions, takesTraffic) {
		p.traffic.timer.Stop()
		p.traffic = nil
	}
}

// publish gives an event to the subscriptions that cover its place.
func (p *publisher) publish(e Event, covers func(*subscription) bool) {
	e.Time = time.Now()
	for _, s := range p.subscriptions {
		if covers(s) {
			s.put(e)
		}
	}
}

// PortChanged implements fabric.Observer.
func (p *publisher) PortChanged(port *fabric.Port) {
	p.net.Defer(loop.Func(func() {
		p.publishPort(port)
		if peer := port.Peer(); peer != nil {
			p.publishPort(peer)
		}
	}))
}

func (p *publisher) publishPort(port *fabric.Port) {
	facts := factsOf(port)
	changed := facts.changedSince(p.published[port])
	if changed == nil {
		return
	}
	p.published[port] = facts
	p.net.CountGrants()
	e := Event{Kind: PortEvent, Port: new(p.service.describePort(port)), Changed: changed}
	p.publish(e, func(s *subscription) bool { return s.coversPort(port) })
}

// RoutesChanged implements fabric.Observer.
func (p *publisher) RoutesChanged(node *fabric.Node) {
	p.rerouted.add(node)
	p.startFolding()
}

func (p *publisher) objectChanged(ctx *device.Context, o *device.Object) {
	destroyed := o.Gone()
	p.net.Defer(loop.Func(func() {
		change := &ObjectChange{
			Adapter:   ctx.Device.String(),
			PID:       ctx.Owner.PID,
			Name:      o.String(),
			Destroyed: destroyed,
		}
		node := ctx.Device.Adapter.Node
		p.publish(Event{Kind: ObjectEvent, Object: change}, func(s *subscription) bool { return s.coversNode(node) })
	}))
}

// causeAdded publishes a cause at once, and its repeats when the interval ends.
func (p *publisher) causeAdded(e cause.Entry) {
	_, isRepeat := p.recent[e.Text]
	p.recent[e.Text] = e
	if isRepeat {
		p.repeated.add(e.Text)
		return
	}
	p.net.Defer(loop.Func(func() { p.publishCause(e) }))
	p.startFolding()
}

func (p *publisher) publishCause(e cause.Entry) {
	p.publish(Event{Kind: CauseEvent, Cause: &e}, func(*subscription) bool { return true })
}

func (p *publisher) startFolding() {
	if !p.foldTimer.Running() {
		p.foldTimer.Start(foldInterval)
	}
}

// publishFolded ends an interval. A cause that has repeated in it goes on being folded in the next.
func (p *publisher) publishFolded() {
	for _, node := range p.rerouted.take() {
		e := Event{Kind: RouteEvent, Route: &RouteChange{Switch: node.Name}}
		p.publish(e, func(s *subscription) bool { return s.coversNode(node) })
	}
	ongoing := map[string]cause.Entry{}
	for _, text := range p.repeated.take() {
		ongoing[text] = p.recent[text]
		p.publishCause(ongoing[text])
		p.startFolding()
	}
	p.recent = ongoing
}
