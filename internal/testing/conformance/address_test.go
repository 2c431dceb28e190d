package conformance

import (
	"encoding/binary"
	"errors"
	"syscall"
	"testing"

	. "github.com/verbena-ib/verbena/internal/testing/fabrictest"
	"github.com/verbena-ib/verbena/verbs"
)

func TestAKeyOpensOnlyTheAddressesOfItsRegion(t *testing.T) {
	r := newRig(t)
	for name, addressIn := range map[string]func(other *verbs.Region) uint64{
		"another region's address": func(other *verbs.Region) uint64 { return other.Remote().Addr },
		"an offset":                func(*verbs.Region) uint64 { return 0 },
	} {
		t.Log(name)
		a, b := r.pair(verbs.RC)
		other := Must(b.pd.Register(make([]byte, size), allRights))
		wrong := verbs.Remote{Addr: addressIn(other), Key: b.region.Remote().Key}
		err := a.do(verbs.Send{Op: verbs.OpWrite, Spans: a.span(0, 8), Remote: wrong})
		r.want(err, verbs.RemoteAccessError, "")
	}
}

func TestRegionsOverTheSameMemoryShareAddresses(t *testing.T) {
	const offset = 100
	r := newRig(t)
	a, b := r.pair(verbs.RC)
	whole := b.region.Remote()
	part := Must(b.pd.Register(b.memory[offset:][:8], allRights)).Remote()
	if part.Addr != whole.Addr+offset || part.Key == whole.Key {
		t.Fatalf("the region is %+v, and the one %d bytes into it is %+v", whole, offset, part)
	}
	copy(a.memory, "overlaps")
	mixed := verbs.Remote{Addr: part.Addr, Key: whole.Key}
	r.ok(a.do(verbs.Send{Op: verbs.OpWrite, Spans: a.span(0, 8), Remote: mixed}))
	if got := string(b.memory[offset:][:8]); got != "overlaps" {
		t.Errorf("the memory holds %q", got)
	}
}

func TestAtomicsNeedAlignedMemory(t *testing.T) {
	r := newRig(t)
	a, b := r.pair(verbs.RC)
	unaligned := Must(b.pd.Register(b.memory[3:], allRights)).Remote()
	add := verbs.Send{Op: verbs.OpFetchAdd, Add: 9, Spans: a.span(0, 8), Remote: unaligned.Add(5)}
	r.ok(a.do(add))
	if got := binary.NativeEndian.Uint64(b.memory[8:]); got != 9 {
		t.Errorf("the sum is %d", got)
	}
	add.Remote = unaligned
	err := a.do(add)
	if r.fabric == nil && errors.Is(err, syscall.EINVAL) {
		return // the rxe provider checks the alignment itself, and refuses the post
	}
	r.want(err, verbs.RemoteInvalidRequest, "")
}
