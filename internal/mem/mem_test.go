package mem

import (
	"bytes"
	"errors"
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
	var list List
	for at := 0; at < len(b); {
		n := rapid.IntRange(0, len(b)-at).Draw(t, "span")
		list.Add(Span{Space: space, Addr: ib.Addr(at), Len: n})
		at += n
	}
	return list.View()
}

// outOfBounds returns a view of 8 bytes that can be neither read nor written.
func outOfBounds(list *List) View { return list.Set(Span{Space: &Buffer{}, Addr: 4, Len: 8}) }

func TestCopyIgnoresHowViewsAreCut(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		src := rapid.SliceOf(rapid.Byte()).Draw(t, "src")
		skip := rapid.IntRange(0, len(src)).Draw(t, "skip")
		dst := make([]byte, len(src))
		srcErr, dstErr := new(Copier).Copy(scatter(t, dst), scatter(t, src).Slice(skip, len(src)-skip))
		want := append(bytes.Clone(src[skip:]), make([]byte, skip)...)
		if srcErr != nil || dstErr != nil || !bytes.Equal(dst, want) {
			t.Fatalf("copied %x (%v, %v), want %x", dst, srcErr, dstErr, want)
		}
	})
}

func TestCopySaysWhichSideFailed(t *testing.T) {
	good := Bytes(make([]byte, 8))
	bad := outOfBounds(new(List))
	if srcErr, dstErr := new(Copier).Copy(good, bad); srcErr == nil || dstErr != nil {
		t.Errorf("a bad source gave %v, %v", srcErr, dstErr)
	}
	if srcErr, dstErr := new(Copier).Copy(bad, good); srcErr != nil || dstErr == nil {
		t.Errorf("a bad destination gave %v, %v", srcErr, dstErr)
	}
}

func TestAListRemembersAFailedRead(t *testing.T) {
	var list List
	whole := outOfBounds(&list)
	b := make([]byte, 2)
	part := whole.Slice(2, len(b))
	if part.Peek(b) == nil || part.Write(b) == nil || whole.ReadErr() != nil {
		t.Errorf("a peek and a write should fail and leave no error, and left %v", whole.ReadErr())
	}
	if err := part.Read(b); err == nil || !errors.Is(whole.ReadErr(), err) {
		t.Errorf("a read gave %v and left %v", err, whole.ReadErr())
	}
	whole = outOfBounds(&list)
	if whole.ReadErr() != nil {
		t.Error("the error outlasted a reset")
	}
	if err, _ := new(Copier).Copy(Bytes(make([]byte, 8)), whole); err == nil || !errors.Is(whole.ReadErr(), err) {
		t.Errorf("a copy gave %v and left %v", err, whole.ReadErr())
	}
}

func TestOnlyScratchIsWritable(t *testing.T) {
	b := []byte("abcd")
	if Bytes(b).Writable() != nil || (View{}).Writable() != nil {
		t.Error("an ordinary view is writable")
	}
	copy(new(Scratch).View(b).Slice(1, 2).Writable(), "XYZ")
	if string(b) != "aXYd" {
		t.Errorf("the bytes are %q", b)
	}
}
