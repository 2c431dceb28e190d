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
func FuzzNotices(f *testing.F) {
	f.Add([]byte{0, 1, 0, 0, 1, 0, 0, 9, 0, 4, 0, 0, 2, 0, 0, 0})
	f.Fuzz(func(t *testing.T, b []byte) {
		var r rings
		for word := range slices.Chunk(b[:len(b)&^3], 4) {
			_, room := r.writable()
			r.written += int64(room / 3)
			_ = r.apply(notice(binary.BigEndian.Uint32(word)))
			offset, n := r.readable()
			r.read += int64(n / 2)
			_, room = r.writable()
			readsInRing := n >= 0 && offset+n <= ringSize && r.arrived-r.read <= ringSize
			writesInRing := room >= 0 && r.freed <= r.written
			if !readsInRing || !writesInRing {
				t.Fatalf("%+v", r)
			}
		}
	})
}
