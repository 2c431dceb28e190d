package capture

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	// pieceSize is the size of each write to a stream, and so the least that a reader must take to
	// count as making progress. It is one page of a pipe.
	pieceSize = 4096
	// stallTime is how long a reader may take nothing before an ending capture gives up on it.
	stallTime = 10 * time.Second
	// graceTime is how long an ending capture waits even for a reader that had stalled before.
	graceTime = 2 * time.Second
)

// Output is the file or the stream that a capture goes to. It knows how long its reader has kept it
// waiting.
type Output struct {
	name    string
	regular bool // it is a regular file, which has no reader
	writer  io.WriteCloser
	open    func() (io.WriteCloser, error) // opens a FIFO at the first write, while writer is nil
	since   atomic.Pointer[time.Time]      // when the write in progress began, or nil
}

// NewOutput returns an output to an open file or a stream. Errors and causes call it by the name.
func NewOutput(name string, w io.WriteCloser) *Output {
	o := &Output{name: name, writer: w}
	if file, ok := w.(*os.File); ok {
		info, err := file.Stat()
		o.regular = err == nil && info.Mode().IsRegular()
	}
	return o
}

// Create returns an output to a path. If that is a FIFO without a reader, the first write waits for
// one, and Create does not.
func Create(path string) (*Output, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC|syscall.O_NONBLOCK, 0o666)
	if err == nil {
		return NewOutput(path, file), nil
	}
	if !errors.Is(err, syscall.ENXIO) || !isFIFO(path) {
		return nil, err
	}
	open := func() (io.WriteCloser, error) { return os.OpenFile(path, os.O_WRONLY, 0) }
	return &Output{name: path, open: open}, nil
}

func isFIFO(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode()&fs.ModeNamedPipe != 0
}

// Write writes all of b, however long that takes. One goroutine may call it at a time.
func (o *Output) Write(b []byte) (written int, err error) {
	defer o.since.Store(nil)
	size := pieceSize
	if o.regular {
		size = blockSize
	}
	for piece := range slices.Chunk(b, size) {
		o.since.Store(new(time.Now()))
		if o.writer == nil {
			writer, err := o.open()
			if err != nil {
				return 0, err
			}
			o.writer = writer
		}
		n, err := o.writer.Write(piece)
		written += n
		if errors.Is(err, syscall.EPIPE) {
			return written, fmt.Errorf("%w: its reader has closed %s", ErrIncomplete, o.name)
		}
		if err != nil {
			return written, err
		}
	}
	return written, nil
}

// Close closes the file or the stream.
func (o *Output) Close() error {
	if o.writer == nil {
		return nil
	}
	return o.writer.Close()
}

func (o *Output) waitingSince() (since time.Time, waiting bool) {
	if since := o.since.Load(); since != nil {
		return *since, true
	}
	return time.Time{}, false
}

// Await waits until done is closed, which the goroutine that writes to the output does when it has
// finished. It returns an error that wraps ErrIncomplete if interrupted is closed first, or if the
// reader stalls.
func (o *Output) Await(done, interrupted <-chan struct{}) error {
	timer := time.NewTimer(graceTime)
	defer timer.Stop()
	for {
		select {
		case <-done:
			return nil
		case <-interrupted:
			return fmt.Errorf("%w: interrupted before all of it was written to %s", ErrIncomplete, o.name)
		case <-timer.C:
		}
		left := stallTime
		if since, waiting := o.waitingSince(); waiting {
			left -= time.Since(since)
		}
		if left <= 0 {
			return fmt.Errorf("%w: %s has taken nothing for %v", ErrIncomplete, o.name, stallTime)
		}
		timer.Reset(left)
	}
}
