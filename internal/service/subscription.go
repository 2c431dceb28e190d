package service

import (
	"context"
	"iter"
	"sync"
	"time"

	"github.com/verbena-ib/verbena/internal/hw/fabric"
)

// maxQueuedEvents bounds what a subscriber that does not read can cost the fabric.
const maxQueuedEvents = 1 << 16

// subscription is the queue between a fabric, which never waits, and one reader of its events.
type subscription struct {
	filter EventFilter
	// ports and nodes are those at the filter's place. They are nil if it has none.
	ports map[*fabric.Port]bool
	nodes map[*fabric.Node]bool
	// sawTraffic is set if the last traffic event had any. It needs the fabric's Loop held.
	sawTraffic bool

	mu     sync.Mutex
	queue  []Event
	closed bool
	ready  chan struct{} // has a token after queue or closed has changed
}

func newSubscription(filter EventFilter, ports []*fabric.Port) *subscription {
	s := &subscription{filter: filter, ready: make(chan struct{}, 1)}
	if ports == nil {
		return s
	}
	s.ports = map[*fabric.Port]bool{}
	s.nodes = map[*fabric.Node]bool{}
	s.cover(ports)
	return s
}

// cover adds ports to those of a subscription that has a place.
func (s *subscription) cover(ports []*fabric.Port) {
	for _, p := range ports {
		s.ports[p] = true
		s.nodes[p.Node] = true
	}
}

func (s *subscription) coversPort(p *fabric.Port) bool { return s.ports == nil || s.ports[p] }
func (s *subscription) coversNode(n *fabric.Node) bool { return s.nodes == nil || s.nodes[n] }

// put queues an event if the filter takes its kind. A full queue ends in a LostEvent, which
// counts those that did not fit.
func (s *subscription) put(e Event) {
	if !s.filter.takes(e.Kind) {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch n := len(s.queue); {
	case n < maxQueuedEvents:
		s.queue = append(s.queue, e)
	case n == maxQueuedEvents:
		s.queue = append(s.queue, Event{Kind: LostEvent, Time: time.Now(), Lost: 1})
	default:
		s.queue[n-1].Lost++
	}
	s.wakeReader()
}

// close tells the reader that the fabric has ended, once it has read what is queued.
func (s *subscription) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	s.wakeReader()
}

func (s *subscription) wakeReader() {
	select {
	case s.ready <- struct{}{}:
	default:
	}
}

// take empties the queue, and reports whether those events are the last.
func (s *subscription) take() (events []Event, last bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	events, s.queue = s.queue, nil
	return events, s.closed
}

// read yields the events until the reader stops, or the context or the fabric ends.
func (s *subscription) read(ctx context.Context, yield func(Event, error) bool) {
	for {
		events, last := s.take()
		for _, e := range events {
			if !yield(e, nil) {
				return
			}
		}
		if last {
			yield(Event{}, ErrClosed)
			return
		}
		select {
		case <-s.ready:
		case <-ctx.Done():
			yield(Event{}, ctx.Err())
			return
		}
	}
}

// Events implements Service.
func (l *Local) Events(ctx context.Context, filter EventFilter) (iter.Seq2[Event, error], error) {
	if err := filter.check(); err != nil {
		return nil, err
	}
	s, err := query(l, func() (*subscription, error) { return l.subscribe(filter) })
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	context.AfterFunc(ctx, func() {
		l.Cluster.Net.Do(func() { l.unsubscribe(s) })
	})
	return func(yield func(Event, error) bool) {
		defer cancel()
		s.read(ctx, yield)
	}, nil
}

func (l *Local) subscribe(filter EventFilter) (*subscription, error) {
	ports, err := l.portsOrAll(filter.Place)
	if err != nil {
		return nil, err
	}
	if l.events == nil {
		l.events = newPublisher(l)
	}
	s := newSubscription(filter, ports)
	l.events.add(s)
	return s, nil
}

func (l *Local) unsubscribe(s *subscription) {
	if l.closed {
		return
	}
	l.events.remove(s)
	if len(l.events.subscriptions) == 0 {
		l.events.close()
		l.events = nil
	}
}
