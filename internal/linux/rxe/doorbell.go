//go:build linux

package rxe

// The provider rings a doorbell by writing a command to its uverbs descriptor. That descriptor is
// the arena's file, so the commands pile up at the file's end, and the engine reads them from there.

import (
	"math"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/linux/abi"
)

// A doorbell is a struct ib_uverbs_cmd_hdr, and a struct ib_uverbs_post_send with no requests.
const (
	doorbellSize     = 32
	doorbellCommand  = 28 // IB_USER_VERBS_CMD_POST_SEND
	doorbellQPOffset = 16
)

const (
	doorbellsPerRead = 128
	// reclaimBatch is how many bytes of old doorbells are given back at a time.
	reclaimBatch = 256 << 10
)

// doorbellLog is the engine's place among the doorbells.
type doorbellLog struct {
	read      Offset // where the next one will be
	reclaimed Offset // the pages before this have been given back
	garbled   bool   // something other than a doorbell has been written
	buffer    [doorbellsPerRead * doorbellSize]byte
	readSize  int // how much of the buffer is used
}

func newDoorbellLog() doorbellLog {
	return doorbellLog{read: doorbellsStart, reclaimed: doorbellsStart, readSize: doorbellsPerRead * doorbellSize}
}

// Interleave is for tests that explore what programs can do between the engine's steps. The
// engine calls onStep before each read of doorbells and before it looks at, locks or unlocks one
// of the arena's rings. It reads so many doorbells at a time, which must be from 1 to 128.
func (a *Arena) Interleave(doorbells int, onStep func()) {
	a.doorbells.readSize = doorbells * doorbellSize
	a.onStep = onStep
}

func (a *Arena) step() {
	if a.onStep != nil {
		a.onStep()
	}
}

// Doorbells calls ring with the QP of each doorbell since the last call. It reports false if it
// cannot tell which QPs rang.
func (a *Arena) Doorbells(ring func(abi.Handle)) bool {
	log := &a.doorbells
	for !log.garbled {
		doorbells, ok := a.readDoorbells(log.readSize)
		if ok && hasBlanks(doorbells) {
			doorbells, ok = a.readDoorbells(len(doorbells))
		}
		if !ok {
			return false
		}
		log.garbled = !decodeDoorbells(doorbells, ring)
		log.read += Offset(len(doorbells))
		if len(doorbells) < log.readSize {
			break
		}
	}
	a.reclaimDoorbells()
	return !log.garbled
}

// readDoorbells returns at most size bytes from the engine's place, which it does not move.
func (a *Arena) readDoorbells(size int) (doorbells []byte, ok bool) {
	log := &a.doorbells
	a.step()
	// Reading memory never blocks, so the scheduler need not hear of it.
	n, _, errno := unix.RawSyscall6(unix.SYS_PREAD64, uintptr(a.fd),
		uintptr(unsafe.Pointer(&log.buffer)), uintptr(size), uintptr(log.read), 0, 0)
	if errno != 0 {
		return nil, false
	}
	return log.buffer[:n], true
}

// hasBlanks reports whether a doorbell's command or QP is 0, as neither is once it has been written.
//
// Older kernels put no barrier between a write's bytes and the file's new size. So on arm64 a read can
// see the size first, and return zeros for a doorbell that is being written. The writer has locked the
// page by then, so a second read waits for it.
func hasBlanks(b []byte) bool {
	for doorbell := range slices.Chunk(entry(b), doorbellSize) {
		if len(doorbell) < doorbellSize {
			break
		}
		if doorbell.u32(0) == 0 || doorbell.u32(doorbellQPOffset) == 0 {
			return true
		}
	}
	return false
}

// reclaimDoorbells gives back the pages of those that have been read, or that never will be.
func (a *Arena) reclaimDoorbells() {
	log := &a.doorbells
	if log.garbled {
		a.punchHole(doorbellsStart, math.MaxInt64-int64(doorbellsStart))
		return
	}
	if size := (log.read - log.reclaimed) / reclaimBatch * reclaimBatch; size > 0 {
		a.punchHole(log.reclaimed, int64(size))
		log.reclaimed += size
	}
}

// decodeDoorbells stops, and reports false, at anything that is not a doorbell.
func decodeDoorbells(b []byte, ring func(abi.Handle)) bool {
	for doorbell := range slices.Chunk(entry(b), doorbellSize) {
		if len(doorbell) < doorbellSize || doorbell.u32(0) != doorbellCommand {
			return false
		}
		ring(abi.Handle(doorbell.u32(doorbellQPOffset)))
	}
	return true
}
