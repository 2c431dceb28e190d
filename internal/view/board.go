package view

// This file has the latest value of each topic, and sends those to the tabs.

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/verbena-ib/verbena/internal/service"
)

// Topics are all that a tab is told without asking. Their order is that in which it gets them.
type Topics struct {
	Status   Status          `json:"status"`
	Map      service.Map     `json:"map"`
	Troubles []Trouble       `json:"troubles"`
	Faults   []FaultInForce  `json:"faults"`
	News     []News          `json:"news"`
	Traffic  service.Traffic `json:"traffic"`
}

// topic is a field of Topics.
type topic int

const (
	statusTopic topic = iota
	mapTopic
	troublesTopic
	faultsTopic
	newsTopic
	trafficTopic
	numTopics
)

func (t topic) String() string {
	return [numTopics]string{"status", "map", "troubles", "faults", "news", "traffic"}[t]
}

// notice is a topic's value in JSON. It is never changed, so its address tells it from the next.
type notice struct{ json []byte }

// notices has one for each topic, or nil.
type notices [numTopics]*notice

type board struct {
	mu      sync.Mutex
	notices notices
	changed chan struct{} // is closed, and replaced, when a notice is
	closed  chan struct{}
}

func newBoard() *board {
	return &board{changed: make(chan struct{}), closed: make(chan struct{})}
}

// post gives a topic a value, unless it has that already.
func post[T any](b *board, t topic, value T) {
	text, _ := json.Marshal(value) // all topics can be encoded
	b.mu.Lock()
	defer b.mu.Unlock()
	if old := b.notices[t]; old == nil || !bytes.Equal(old.json, text) {
		b.notices[t] = &notice{json: text}
		close(b.changed)
		b.changed = make(chan struct{})
	}
}

// read returns the notices, and a channel that is closed when they are no longer the latest.
func (b *board) read() (notices, <-chan struct{}) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.notices, b.changed
}

const (
	// heartbeatInterval lets a page tell a quiet fabric from a dead connection.
	heartbeatInterval = 2 * time.Second
	// stalledAfter is when a tab that does not read loses its connection.
	stalledAfter = 10 * time.Second
)

// serveLive sends the topics as server-sent events.
func (s *Server) serveLive(w http.ResponseWriter, r *http.Request) {
	defer s.watcher.addTab()()
	w.Header().Set("Content-Type", "text/event-stream")
	heartbeat := time.NewTicker(heartbeatInterval)
	defer heartbeat.Stop()
	var sent notices
	for isLast := false; ; {
		latest, changed := s.watcher.board.read()
		if sendChanges(w, sent, latest) != nil || isLast {
			return
		}
		sent = latest
		select {
		case <-changed:
		case <-heartbeat.C:
		case <-s.watcher.board.closed:
			isLast = true
		case <-r.Context().Done():
			return
		}
	}
}

// sendChanges sends the notices that are new, and a heartbeat.
func sendChanges(w http.ResponseWriter, sent, latest notices) error {
	control := http.NewResponseController(w)
	if err := control.SetWriteDeadline(time.Now().Add(stalledAfter)); err != nil {
		return err
	}
	for t := range numTopics {
		if latest[t] != sent[t] {
			fmt.Fprintf(w, "event: %v\ndata: %s\n\n", t, latest[t].json)
		}
	}
	fmt.Fprint(w, "data: alive\n\n")
	return control.Flush() // which has the writes' error too
}
