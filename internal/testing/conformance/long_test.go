package conformance

import (
	"bytes"
	"testing"

	. "github.com/verbena-ib/verbena/internal/testing/fabrictest"
	"github.com/verbena-ib/verbena/verbs"
)

// The embedded fabric copies the start of such a list at once, and the rest in slices.
func TestALongListCompletesInOrder(t *testing.T) {
	const short, long = 3 << 20, 24 << 20
	r := newRig(t)
	a, b := r.pair(verbs.RC)
	from := bytes.Repeat([]byte("verbena"), long/7+1)[:long]
	back := make([]byte, long)
	source := Must(a.pd.Register(from, allRights))
	copied := Must(a.pd.Register(back, allRights))
	target := Must(b.pd.Register(make([]byte, long), allRights)).Remote()
	write := func(length int) verbs.Send {
		return verbs.Send{Op: verbs.OpWrite, Spans: []verbs.Span{source.Span(0, length)}, Remote: target}
	}
	read := verbs.Send{Op: verbs.OpRead, Spans: []verbs.Span{copied.Span(0, long)}, Remote: target}
	list := []verbs.Send{write(short), write(short), write(short), write(long), read, write(1)}
	for i := range list {
		list[i].ID = uint64(i)
	}
	r.ok(a.PostSend(list...))
	r.ok(a.PostSend(verbs.Send{ID: uint64(len(list)), Op: verbs.OpWrite, Remote: target}))
	for i := range uint64(len(list) + 1) {
		if c := a.next(); c.ID != i {
			t.Fatalf("completion %d is %+v", i, c)
		}
	}
	if !bytes.Equal(back, from) {
		t.Error("the bytes are wrong")
	}
}
