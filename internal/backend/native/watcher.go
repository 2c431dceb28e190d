//go:build linux && cgo && (amd64 || arm64)

package native

import (
	"errors"

	"golang.org/x/sys/unix"
)

// watcher is a goroutine that waits for a library's descriptors. It holds a thread,
// since they are not Go's to add to its poller and to close.
type watcher struct {
	stopFD int
	done   chan struct{}
}

// watch makes descriptors non-blocking, and calls ready with the index of each that can
// be read or has failed. Once that returns false, the descriptor is left alone.
func watch(ready func(i int) bool, descriptors ...int32) (*watcher, error) {
	var fds []unix.PollFd
	for _, fd := range descriptors {
		if err := unix.SetNonblock(int(fd), true); err != nil {
			return nil, err
		}
		fds = append(fds, unix.PollFd{Fd: fd, Events: unix.POLLIN})
	}
	stopFD, err := unix.Eventfd(0, unix.EFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	w := &watcher{stopFD, make(chan struct{})}
	fds = append(fds, unix.PollFd{Fd: int32(stopFD), Events: unix.POLLIN})
	go func() {
		defer close(w.done)
		for last := len(descriptors); fds[last].Revents == 0; {
			if _, err := unix.Poll(fds, -1); err != nil {
				continue // a signal, or a lack of memory
			}
			for i := range last {
				if fds[i].Revents != 0 && !ready(i) {
					fds[i].Fd = -1
				}
			}
		}
	}()
	return w, nil
}

// stop waits for the goroutine, so it must not be called under a lock that ready takes.
func (w *watcher) stop() {
	_, _ = unix.Write(w.stopFD, []byte{1, 0, 0, 0, 0, 0, 0, 0}) // the counter has room
	<-w.done
	_ = unix.Close(w.stopFD)
}

// passing reports whether a read's error leaves the descriptor good.
func passing(err error) bool { return errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EINTR) }
