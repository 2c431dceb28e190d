package view

// This file follows the fabric, and keeps the board up to date.

import (
	"context"
	"errors"
	"iter"
	"sync/atomic"
	"time"

	"github.com/verbena-ib/verbena/internal/service"
)

const (
	// pollInterval is how often the watcher looks at what has no event: counters, waits and reports.
	pollInterval = time.Second
	// retryInterval is how often it looks for a fabric that has gone.
	retryInterval = 500 * time.Millisecond
	// After it has asked, it rests restFactor times as long, and at least shortestRest. So a flood of events
	// on a large fabric cannot make it hold the fabric's lock for much of the time.
	restFactor   = 4
	shortestRest = 150 * time.Millisecond
)

type watcher struct {
	fabric  service.Service
	name    string
	board   *board
	history history

	tabs     atomic.Int32
	mapIsOld atomic.Bool
	wakeUp   chan struct{} // has a token when there may be something new
	cancel   context.CancelFunc
	stopped  chan struct{}
}

func startWatcher(fabric service.Service, name string) *watcher {
	ctx, cancel := context.WithCancel(context.Background())
	w := &watcher{
		fabric: fabric, name: name, board: newBoard(),
		wakeUp: make(chan struct{}, 1), cancel: cancel, stopped: make(chan struct{}),
	}
	go w.run(ctx)
	return w
}

// stop ends the watcher, and has the tabs take the board's last notices.
func (w *watcher) stop() {
	w.cancel()
	<-w.stopped
	close(w.board.closed)
}

// addTab has the watcher ask the fabric, which it does only for tabs, until remove is called.
func (w *watcher) addTab() (remove func()) {
	w.tabs.Add(1)
	w.wake()
	return func() { w.tabs.Add(-1) }
}

func (w *watcher) wake() {
	select {
	case w.wakeUp <- struct{}{}:
	default:
	}
}

// run follows the fabric and, when that has gone, the next one that the service reaches.
func (w *watcher) run(ctx context.Context) {
	defer close(w.stopped)
	filter := service.EventFilter{Kinds: []service.EventKind{
		service.PortEvent, service.CauseEvent, service.TrafficEvent, service.TopologyEvent,
	}}
	for {
		if events, err := w.fabric.Events(ctx, filter); err == nil {
			w.follow(events)
		}
		select {
		case <-time.After(retryInterval):
		case <-ctx.Done():
			return
		}
	}
}

// follow returns when the events end.
func (w *watcher) follow(events iter.Seq2[service.Event, error]) {
	w.history.clear()
	w.mapIsOld.Store(true)
	post(w.board, statusTopic, Status{State: Running, Name: w.name})
	post(w.board, trafficTopic, idle())

	var err error
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		err = w.takeEvents(events)
	}()
	w.poll(ended)

	post(w.board, trafficTopic, idle())
	switch {
	case errors.Is(err, service.ErrClosed):
		post(w.board, statusTopic, Status{State: Ended, Name: w.name})
	case !errors.Is(err, context.Canceled):
		post(w.board, statusTopic, Status{State: Lost, Name: w.name})
	}
}

func idle() service.Traffic { return service.Traffic{Seconds: 1, Ports: []service.PortTraffic{}} }

func (w *watcher) takeEvents(events iter.Seq2[service.Event, error]) error {
	for e, err := range events {
		switch {
		case err != nil:
			return err
		case e.Kind == service.TrafficEvent:
			w.history.add(e.Time, e.Traffic)
			post(w.board, trafficTopic, e.Traffic)
		case e.Kind == service.TopologyEvent, e.Kind == service.LostEvent:
			w.mapIsOld.Store(true)
			w.wake()
		default:
			w.wake()
		}
	}
	return nil
}

// poll refreshes the board when it is woken, and at intervals, until a channel is closed.
func (w *watcher) poll(ended <-chan struct{}) {
	for {
		var interval <-chan time.Time
		rest := shortestRest
		if w.tabs.Load() > 0 {
			w.refreshMap()
			start := time.Now()
			w.refresh()
			rest = max(rest, restFactor*time.Since(start))
			interval = time.After(pollInterval)
		}
		select {
		case <-time.After(rest):
		case <-ended:
			return
		}
		select {
		case <-w.wakeUp:
		case <-interval:
		case <-ended:
			return
		}
	}
}

// refreshMap and refresh leave the last values on the board if the fabric does not answer. The end of its
// events then says why.
func (w *watcher) refreshMap() {
	if !w.mapIsOld.Swap(false) {
		return
	}
	if m, err := w.fabric.Map(); err == nil {
		post(w.board, mapTopic, m)
	} else {
		w.mapIsOld.Store(true)
	}
}

func (w *watcher) refresh() {
	if ports, err := w.fabric.Problems(""); err == nil {
		post(w.board, troublesTopic, troublesOf(ports))
	}
	if faults, err := w.fabric.Faults(); err == nil {
		post(w.board, faultsTopic, describeFaults(faults, w.name))
	}
	if why, err := w.fabric.Why(time.Time{}); err == nil {
		post(w.board, newsTopic, newsOf(why, time.Now()))
	}
}
