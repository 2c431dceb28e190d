package capture

import (
	"errors"
	"io"
	"os"
	"sync"
)

// spool keeps in a temporary file what a reader has not taken yet. The file is unlinked, and is
// emptied whenever the reader has taken all of it. Only one goroutine may write to a spool.
type spool struct {
	output          *Output
	limit           int64
	setReaderBehind func(bool) // called with true while Write waits for the reader
	file            *os.File   // nil if there is nowhere to make one
	feeder          sync.WaitGroup

	mu         sync.Mutex
	changed    sync.Cond
	start, end int64 // the part of the file that the reader has not taken
	closed     bool
	err        error // from writing to the output
}

func newSpool(output *Output, limit int64, setReaderBehind func(bool)) *spool {
	s := &spool{output: output, limit: limit, setReaderBehind: setReaderBehind}
	s.changed.L = &s.mu
	if file, err := os.CreateTemp("", "verbena-capture-"); err == nil {
		_ = os.Remove(file.Name()) // it has just been made
		s.file = file
	}
	s.feeder.Go(s.feed)
	return s
}

// Write adds b to the file. If that has no room, it waits until the reader has taken everything,
// and then writes b straight to the output.
func (s *spool) Write(b []byte) (int, error) {
	if s.store(b) {
		return len(b), nil
	}
	s.setReaderBehind(true)
	defer s.setReaderBehind(false)
	s.mu.Lock()
	for s.start < s.end && s.err == nil {
		s.changed.Wait()
	}
	err := s.err
	s.mu.Unlock()
	if err != nil {
		return 0, err
	}
	return s.output.Write(b)
}

// store adds b to the file, and reports whether it could.
func (s *spool) store(b []byte) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.file == nil || s.err != nil {
		return false
	}
	if s.start == s.end && s.end > 0 {
		_ = s.file.Truncate(0) // if this fails, the old bytes are written over
		s.start, s.end = 0, 0
	}
	if s.end+int64(len(b)) > s.limit {
		return false
	}
	if _, err := s.file.WriteAt(b, s.end); err != nil {
		return false
	}
	s.end += int64(len(b))
	s.changed.Broadcast()
	return true
}

// feed copies the file to the output, until the spool is closed or the output fails.
func (s *spool) feed() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.err == nil && (s.start < s.end || !s.closed) {
		if s.start == s.end {
			s.changed.Wait()
			continue
		}
		unread := io.NewSectionReader(s.file, s.start, s.end-s.start)
		s.mu.Unlock()
		_, err := io.Copy(s.output, unread)
		s.mu.Lock()
		s.start += unread.Size()
		s.err = err
		s.changed.Broadcast()
	}
}

// Close waits until the reader has taken everything, and closes the output.
func (s *spool) Close() error {
	s.mu.Lock()
	s.closed = true
	s.changed.Broadcast()
	s.mu.Unlock()
	s.feeder.Wait()
	if s.file != nil {
		_ = s.file.Close() // nothing in it is wanted any more
	}
	return errors.Join(s.err, s.output.Close())
}
