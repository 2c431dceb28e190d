package mem

import (
	"bytes"
	"testing"

	"pgregory.net/rapid"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/testing/seeded"
)

// foreign hides that a Buffer is local.
type foreign struct{ Space }

// scatter cuts b into spans at random, some of them empty.
func scatter(t *rapid.T, b []byte) View {
	var space Space = &Buffer{b}
	if rapid.Bool().Draw(t, "foreign") {
		space = foreign{space}
	}
	var spans []Span
	for at := 0; at < len(b); at += spans[len(spans)-1].Len {
		spans = append(spans, Span{space, ib.Addr(at), rapid.IntRange(0, len(b)-at).Draw(t, "span")})
	}
	return Of(spans)
}

func TestCopyIgnoresHowViewsAreCut(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		src := rapid.SliceOf(rapid.Byte()).Draw(t, "src")
		skip := rapid.IntRange(0, len(src)).Draw(t, "skip")
		dst := make([]byte, len(src))
		srcErr, dstErr := new(Copier).Copy(scatter(t, dst), scatter(t, src).Slice(skip, len(src)-skip))
		if want := append(bytes.Clone(src[skip:]), make([]byte, skip)...); srcErr != nil || dstErr != nil || !bytes.Equal(dst, want) {
			t.Fatalf("copied %x (%v, %v), want %x", dst, srcErr, dstErr, want)
		}
	})
}

func TestCopySaysWhichSideFailed(t *testing.T) {
	good, bad := Bytes(make([]byte, 8)), Of([]Span{{&Buffer{}, 4, 8}})
	if srcErr, dstErr := new(Copier).Copy(good, bad); srcErr == nil || dstErr != nil {
		t.Errorf("a bad source gave %v, %v", srcErr, dstErr)
	}
	if srcErr, dstErr := new(Copier).Copy(bad, good); srcErr != nil || dstErr == nil {
		t.Errorf("a bad destination gave %v, %v", srcErr, dstErr)
	}
}
