//go:build linux

package uverbs

import (
	"encoding/binary"
	"slices"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/linux/abi"
)

// eventSource posts one object's events to an event file, and counts them.
type eventSource struct {
	file   *eventFile // nil for the completions of a CQ without a channel
	cookie abi.Cookie
	posted uint32
}

func (s *eventSource) postCompletion() {
	var event [completionEventSize]byte
	binary.NativeEndian.PutUint64(event[:], uint64(s.cookie))
	if s.file != nil && s.file.postLater(event[:]) {
		s.posted++
	}
}

func (s *eventSource) postAsync(t ib.EventType) {
	if s.file.post(abi.Encode(abi.AsyncEvent{Element: s.cookie, Type: uint32(t)})) {
		s.posted++
	}
}

// withdraw discards the object's unread events, and returns how many of its events the program has
// read. When it destroys the object, libibverbs waits until exactly that many have been
// acknowledged.
func (s *eventSource) withdraw() uint32 {
	if s.posted == 0 {
		return 0
	}
	e := s.file
	e.reclaimUnread()
	var kept []byte
	for event := range slices.Chunk(e.backlog, e.eventSize) {
		if abi.Cookie(binary.NativeEndian.Uint64(event)) == s.cookie {
			s.posted--
		} else {
			kept = append(kept, event...)
		}
	}
	e.backlog = kept
	e.flush()
	return s.posted
}
