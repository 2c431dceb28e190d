package capture

import (
	"errors"
	"fmt"
	"io"
	"sync"
	"time"
)

const (
	// blockSize is roughly the most that is written to a file at once.
	blockSize = 256 << 10
	// gatherTime lets small packets share a write, and a wake-up of the goroutine that makes it.
	gatherTime = 5 * time.Millisecond
	// diskTimeout is how long a file may take over one block before it counts as hung.
	diskTimeout = time.Second
)

// queue holds a capture's bytes on their way from the fabric to a regular file.
type queue struct {
	limit int           // of size
	more  chan struct{} // wakes drain
	room  chan struct{} // wakes admit

	mu           sync.Mutex
	blocks       [][]byte
	size         int // in bytes, including the block that is being written
	ended        bool
	readerBehind bool  // drain waits for the capture's reader
	hung         bool  // admit has timed out, and nothing has been written since
	err          error // from writing to the file
}

func newQueue(limit int) *queue {
	return &queue{limit: limit, more: make(chan struct{}, 1), room: make(chan struct{}, 1)}
}

// wake wakes the goroutine that waits on a channel, or the next one that does. It never blocks.
func wake(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// admit returns nil if there is room for another packet, or else why the packet must be dropped.
//
// A fabric can outrun any disk, so a full queue does wait for a file that is being written. It
// never waits for a reader, and only once for a file that has hung.
func (q *queue) admit() error {
	q.mu.Lock()
	defer q.mu.Unlock()
	for q.size >= q.limit && q.err == nil {
		if q.readerBehind {
			return errors.New("its reader is too far behind")
		}
		if q.hung {
			return fmt.Errorf("its file has taken nothing for %v", diskTimeout)
		}
		sizeBefore := q.size
		q.mu.Unlock()
		woken := q.awaitRoom()
		q.mu.Lock()
		q.hung = !woken && q.size == sizeBefore
	}
	return q.err
}

// awaitRoom waits to be woken, and reports false if that has not happened within diskTimeout.
func (q *queue) awaitRoom() bool {
	select {
	case <-q.room:
		return true
	case <-time.After(diskTimeout):
		return false
	}
}

// Write adds all of b to the queue, and never waits. The limit is admit's business.
func (q *queue) Write(b []byte) (int, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.blocks) == 0 || len(q.blocks[len(q.blocks)-1]) >= blockSize {
		q.blocks = append(q.blocks, nil)
		wake(q.more)
	}
	last := &q.blocks[len(q.blocks)-1]
	*last = append(*last, b...)
	q.size += len(b)
	return len(b), nil
}

// setReaderBehind says whether drain is waiting for the capture's reader, which admit must not wait
// for.
func (q *queue) setReaderBehind(behind bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.readerBehind = behind
	wake(q.room)
}

// end says that nothing more will be written.
func (q *queue) end() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.ended = true
	wake(q.more)
}

// drain writes the queue to a file, until the queue has ended or the file fails.
func (q *queue) drain(file io.Writer) error {
	for {
		block, ended := q.next()
		switch {
		case block != nil:
			_, err := file.Write(block)
			q.wrote(len(block), err)
			if err != nil {
				return err
			}
		case ended:
			return nil
		default:
			<-q.more
			time.Sleep(gatherTime)
		}
	}
}

// next takes the oldest block off the queue. It returns nil if there is none.
func (q *queue) next() (block []byte, ended bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.blocks) > 0 {
		block = q.blocks[0]
		q.blocks[0] = nil
		q.blocks = q.blocks[1:]
	}
	return block, q.ended
}

// wrote records that a block of n bytes has been written, or has failed to be.
func (q *queue) wrote(n int, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.size -= n
	q.hung = false
	q.err = err
	if err != nil {
		q.blocks = nil
	}
	wake(q.room)
}
