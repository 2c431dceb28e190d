package cm

import (
	"net"
	"time"
)

const opSetDeadline = "set a deadline"

// deadline is a stream's read or write deadline. It needs the stream's lock.
type deadline struct {
	at    time.Time // zero if there is none
	timer *time.Timer
}

func (d *deadline) passed() bool { return !d.at.IsZero() && !time.Now().Before(d.at) }

// set replaces the deadline, and has the stream's waiters woken when the new one passes.
func (d *deadline) set(at time.Time, s *Stream) {
	d.at = at
	if d.timer != nil {
		d.timer.Stop()
	}
	if at.IsZero() {
		return
	}
	d.timer = time.AfterFunc(time.Until(at), func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.changed.Broadcast()
	})
}

// setDeadline sets one of the stream's deadlines.
func (s *Stream) setDeadline(d *deadline, at time.Time) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return s.failed(opSetDeadline, net.ErrClosed)
	}
	d.set(at, s)
	return nil
}

// SetDeadline sets both the read and the write deadline, as [net.Conn] describes.
func (s *Stream) SetDeadline(t time.Time) error {
	if err := s.SetReadDeadline(t); err != nil {
		return err
	}
	return s.SetWriteDeadline(t)
}

// SetReadDeadline sets the time after which Read fails. The zero time means never.
func (s *Stream) SetReadDeadline(t time.Time) error {
	if s.isZero() {
		return zeroStream(opSetDeadline)
	}
	return s.setDeadline(&s.readDeadline, t)
}

// SetWriteDeadline sets the time after which Write fails. The zero time means never.
func (s *Stream) SetWriteDeadline(t time.Time) error {
	if s.isZero() {
		return zeroStream(opSetDeadline)
	}
	return s.setDeadline(&s.writeDeadline, t)
}
