//go:build linux

package rxe

import (
	"cmp"
	"math"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/linux/abi"
)

// A doorbell is a struct ib_uverbs_post_send with no requests, after its header.
const (
	bellSize    = 32
	bellCommand = 28
	bellQP      = 16 // the offset of the handle
)

// sink is the end of the file, where the program's writes pile up.
type sink struct {
	read, freed Offset
	garbled     bool // something other than a doorbell has been written
	buffer      [128 * bellSize]byte

	// These are set by Interleave.
	readSize int
	onStep   func()
}

// Interleave is for tests that explore what programs can do between the engine's steps. The
// engine calls onStep before each read of doorbells and before it looks at, takes or frees one
// of the arena's rings. It reads so many doorbells at a time, which must be at most 128.
func (a *Arena) Interleave(doorbells int, onStep func()) {
	a.sink.readSize, a.sink.onStep = doorbells*bellSize, onStep
}

func (a *Arena) step() {
	if a.sink.onStep != nil {
		a.sink.onStep()
	}
}

// Doorbells calls ring for each doorbell since the last call. It reports false
// if it cannot tell which QPs rang.
func (a *Arena) Doorbells(ring func(abi.Handle)) bool {
	const batch = 256 << 10
	s := &a.sink
	size := cmp.Or(s.readSize, len(s.buffer))
	for n := size; n == size && !s.garbled; s.read += Offset(n) {
		a.step()
		// Reading memory never blocks, so the scheduler need not hear of it.
		got, _, errno := unix.RawSyscall6(unix.SYS_PREAD64, uintptr(a.fd), uintptr(unsafe.Pointer(&s.buffer)), uintptr(n), uintptr(s.read), 0, 0)
		if n = int(got); errno != 0 {
			return false
		}
		s.garbled = !decodeDoorbells(s.buffer[:n], ring)
	}
	if s.garbled {
		a.punch(sinkStart, math.MaxInt64-int64(sinkStart))
	} else if done := (s.read - s.freed) / batch * batch; done > 0 {
		a.punch(s.freed, int64(done))
		s.freed += done
	}
	return !s.garbled
}

func decodeDoorbells(b []byte, ring func(abi.Handle)) bool {
	for bell := range slices.Chunk(b, bellSize) {
		if len(bell) < bellSize || entry(bell).u32(0) != bellCommand {
			return false
		}
		ring(abi.Handle(entry(bell).u32(bellQP)))
	}
	return true
}
