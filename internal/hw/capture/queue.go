package capture

import (
	"errors"
	"fmt"
	"io"
	"sync"
	"time"
)

const (
	blockSize = 256 << 10
	// gatherTime lets small packets share a write, and a wake-up of the goroutine that makes it.
	gatherTime = 5 * time.Millisecond
	// diskTimeout is how long a file may take over one block before it counts as hung.
	diskTimeout = time.Second
)

// queue holds a capture's bytes on their way from the fabric to a regular file.
type queue struct {
	limit int
	more  chan struct{} // wakes drain
	room  chan struct{} // wakes admit

	mu           sync.Mutex
	blocks       [][]byte
	size         int // bytes, with those that are being written
	ended        bool
	readerBehind bool  // drain waits for the capture's reader
	hung         bool  // admit has waited in vain, and nothing has been written since
	err          error // of the file
}

func newQueue(limit int) *queue {
	return &queue{limit: limit, more: make(chan struct{}, 1), room: make(chan struct{}, 1)}
}

func wake(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// admit returns nil if there is room for another packet, or why it must be lost.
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
		held := q.size
		q.mu.Unlock()
		timedOut := false
		select {
		case <-q.room:
		case <-time.After(diskTimeout):
			timedOut = true
		}
		q.mu.Lock()
		q.hung = timedOut && q.size == held
	}
	return q.err
}

// Write takes all that it is given, at once.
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

func (q *queue) setReaderBehind(heldUp bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.readerBehind = heldUp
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
