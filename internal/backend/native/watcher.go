//go:build linux && cgo && (amd64 || arm64)

package native

import (
	"encoding/binary"
	"errors"

	"golang.org/x/sys/unix"
)

// watcher is a goroutine that waits in poll(2) for a library's descriptors. It holds a thread,
// since the descriptors are not Go's to add to its own poller and to close.
type watcher struct {
	stopFD int // an eventfd
	done   chan struct{}
}

// watched is a descriptor, and the function to call when it is readable or has failed. Once
// that returns false, the descriptor is no longer watched.
type watched struct {
	fd    int32
	ready func() bool
}

// watch makes descriptors non-blocking, and starts a watcher for them.
func watch(descriptors ...watched) (*watcher, error) {
	for _, d := range descriptors {
		if err := unix.SetNonblock(int(d.fd), true); err != nil {
			return nil, err
		}
	}
	stopFD, err := unix.Eventfd(0, unix.EFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	w := &watcher{stopFD: stopFD, done: make(chan struct{})}
	go w.run(descriptors)
	return w, nil
}

func (w *watcher) run(descriptors []watched) {
	defer close(w.done)
	var fds []unix.PollFd
	for _, d := range descriptors {
		fds = append(fds, unix.PollFd{Fd: d.fd, Events: unix.POLLIN})
	}
	fds = append(fds, unix.PollFd{Fd: int32(w.stopFD), Events: unix.POLLIN})
	stop := &fds[len(fds)-1]
	for stop.Revents == 0 {
		if _, err := unix.Poll(fds, -1); err != nil {
			continue // a signal, or a lack of memory
		}
		for i, d := range descriptors {
			if fds[i].Revents != 0 && !d.ready() {
				fds[i].Fd = -1 // which poll ignores
			}
		}
	}
}

// stop ends the goroutine and waits for it. The caller must hold no lock that a ready
// function takes.
func (w *watcher) stop() {
	_, _ = unix.Write(w.stopFD, binary.NativeEndian.AppendUint64(nil, 1)) // the counter has room
	<-w.done
	_ = unix.Close(w.stopFD)
}

// isTransient reports whether a descriptor is still good after a read has failed.
func isTransient(err error) bool { return errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EINTR) }
