package cm

import (
	"bytes"
	"encoding/binary"
	"slices"
	"testing"

	"github.com/verbena-ib/verbena/verbs"
)

func FuzzGreeting(f *testing.F) {
	f.Add(greeting(verbs.Remote{Addr: 1, Key: 2}))
	f.Fuzz(func(t *testing.T, b []byte) {
		if ring, err := parseGreeting(b); err == nil && !bytes.HasPrefix(b, greeting(ring)) {
			t.Errorf("%x gives %+v", b, ring)
		}
	})
}

// Whatever the peer says, reads and writes stay within the rings.
func FuzzNotes(f *testing.F) {
	f.Add([]byte{0, 1, 0, 0, 1, 0, 0, 9, 0, 4, 0, 0, 2, 0, 0, 0})
	f.Fuzz(func(t *testing.T, b []byte) {
		var r rings
		for word := range slices.Chunk(b[:len(b)&^3], 4) {
			r.written += int64(r.room() / 3)
			_ = r.hear(note(binary.BigEndian.Uint32(word)))
			at, n := r.unread()
			if r.read += int64(n / 2); n < 0 || at+n > ringSize || r.arrived-r.read > ringSize || r.room() < 0 || r.freed > r.written {
				t.Fatalf("%+v", r)
			}
		}
	})
}
