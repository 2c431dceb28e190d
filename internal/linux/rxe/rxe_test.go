//go:build linux

package rxe

import (
	"encoding/binary"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/linux/abi"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func newStorage(t *testing.T) *Storage {
	arena := must(NewArena())
	t.Cleanup(arena.Close)
	return &Storage{Arena: arena, AH: func(AHNumber) *hca.AH { return nil }, Evict: func(Tag) {}}
}

func TestDoorbellsAreReadAndTheirPagesReclaimed(t *testing.T) {
	const doorbells = 100_000
	a := newStorage(t).Arena
	fd := must(a.Reopen())
	defer unix.Close(fd)
	var next abi.Handle
	countInOrder := func(h abi.Handle) {
		if h == next {
			next++
		}
	}
	for i := range uint32(doorbells) {
		doorbell := [doorbellSize]byte{doorbellCommand}
		binary.NativeEndian.PutUint32(doorbell[doorbellQPOffset:], i)
		must(unix.Write(fd, doorbell[:]))
		if i%1000 == 999 && !a.Doorbells(countInOrder) {
			t.Fatal("the doorbells were garbled")
		}
	}
	const blockSize = 512
	var st unix.Stat_t
	err := unix.Fstat(fd, &st)
	if err != nil || next != doorbells || st.Blocks*blockSize > 2*reclaimBatch {
		t.Errorf("read %d doorbells in order, and %d blocks are left (%v)", next, st.Blocks, err)
	}
	must(unix.Write(fd, []byte("noise")))
	if a.Doorbells(func(abi.Handle) {}) {
		t.Error("noise passed for a doorbell")
	}
}

func TestADoorbellWhoseBytesComeAfterTheFilesSizeIsNotLost(t *testing.T) {
	const qp = 7
	whole := [doorbellSize]byte{doorbellCommand, doorbellQPOffset: qp}
	for name, early := range map[string][doorbellSize]byte{
		"nothing":          {},
		"only the command": {doorbellCommand},
		"only the QP":      {doorbellQPOffset: qp},
	} {
		t.Run(name, func(t *testing.T) {
			a := newStorage(t).Arena
			seen := early
			a.Interleave(doorbellsPerRead, func() {
				must(unix.Pwrite(a.File(), seen[:], int64(doorbellsStart)))
				seen = whole
			})
			var rung []abi.Handle
			complete := a.Doorbells(func(h abi.Handle) { rung = append(rung, h) })
			if !complete || !slices.Equal(rung, []abi.Handle{qp}) {
				t.Errorf("QPs %v rang (complete: %t), want only %d", rung, complete, qp)
			}
		})
	}
}

// FuzzWorkRequests fills each kind of ring with anything.
func FuzzWorkRequests(f *testing.F) {
	for op := range byte(17) {
		seed := make([]byte, HeaderSize+sendData)
		seed[producerOffset] = 1
		wqe := seed[HeaderSize:]
		wqe[sendOpcode] = op
		wqe[sendSGEs] = op % 4
		wqe[sendLength] = op * 4
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, contents []byte) {
		const depth, sges = 3, 2
		s := newStorage(t)
		sends := must(s.NewSendQueue(depth, sges, 0))
		recvs := must(s.NewRecvQueue(depth, sges))
		cq := must(s.NewCompletionQueue(depth))
		for _, q := range []hca.Queue{sends, recvs, cq} {
			copy(RingOf(q).mem, contents)
			if n, _ := q.Len(); n > depth {
				t.Fatalf("a queue of %d holds %d", depth, n)
			}
		}
		for i := range depth {
			var send ib.SendWR
			var recv ib.RecvWR
			sends.Read(i, &send)
			sends.Pop()
			recvs.Take(&recv)
			cq.Push(new(ib.WC))
			if len(send.SGEs) > sges || len(send.Inline) > sges*sgeSize || len(recv.SGEs) > sges {
				t.Fatalf("decoded %+v and %+v", send, recv)
			}
		}
		if recvs.Resize(1) != nil || cq.Resize(100) != nil {
			t.Error("cannot resize")
		}
		rung := 0
		if decodeDoorbells(contents, func(abi.Handle) { rung++ }) && rung*doorbellSize != len(contents) {
			t.Errorf("%d bytes rang %d times", len(contents), rung)
		}
	})
}
