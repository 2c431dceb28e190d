//go:build linux

// Package closewatch notices when programs close the last descriptor of a served file, whether by
// close, exec or death. It stands in for a Linux driver's release method, and works by inotify's
// IN_CLOSE_WRITE. Start reading at [Watcher]. Unless they say otherwise, its methods need the
// fabric's Loop held.
package closewatch

import (
	"encoding/binary"
	"fmt"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/linux/rawpoll"
	"github.com/verbena-ib/verbena/internal/loop"
)

// Watch is an inotify watch descriptor.
type Watch int32

// Overflowed is the watch of the event which says that others were lost.
const Overflowed Watch = -1

// Events is a buffer for inotify events. Those of files, unlike directories, have no names and so
// are all of one size.
type Events [256 * unix.SizeofInotifyEvent]byte

// WatchAt returns the watch of the event at an offset.
func (e *Events) WatchAt(offset int) Watch { return Watch(binary.NativeEndian.Uint32(e[offset:])) }

// isCloseAt reports whether the event at an offset is a close, rather than a write.
func (e *Events) isCloseAt(offset int) bool {
	const maskOffset = 4
	return binary.NativeEndian.Uint32(e[offset+maskOffset:])&unix.IN_CLOSE_WRITE != 0
}

// NewInotify returns an inotify instance, or an error that names the limit on them.
func NewInotify(flags int) (int, error) {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | flags)
	if err != nil {
		return 0, fmt.Errorf("start inotify (see fs.inotify.max_user_instances): %w", err)
	}
	return fd, nil
}

// AddWatch has an inotify instance report some events of a file.
func AddWatch(inotify int, path string, events uint32) (Watch, error) {
	wd, err := unix.InotifyAddWatch(inotify, path, events)
	if err != nil {
		return 0, fmt.Errorf("watch the device (see fs.inotify.max_user_watches): %w", err)
	}
	return Watch(wd), nil
}

// Watcher calls a function, under the Loop, when a file is closed. It costs nothing until it
// watches one.
type Watcher struct {
	loop     *loop.Loop
	fd       int      // of inotify
	file     *os.File // the same descriptor, to wait for it without a thread
	handlers map[Watch]func(closed bool)
	done     sync.WaitGroup
}

// New returns a watcher whose handlers run under a Loop.
func New(l *loop.Loop) *Watcher { return &Watcher{loop: l, handlers: map[Watch]func(bool){}} }

// Add has closed called when the last descriptor of a writable open file description is closed.
// The file must outlive the watch, whose end would be reported likewise.
func (w *Watcher) Add(path string, closed func()) (Watch, error) {
	return w.add(path, unix.IN_CLOSE_WRITE, func(bool) { closed() })
}

// AddWithWrites is like Add, but also reports writes, for which closed is false.
func (w *Watcher) AddWithWrites(path string, changed func(closed bool)) (Watch, error) {
	return w.add(path, unix.IN_CLOSE_WRITE|unix.IN_MODIFY, changed)
}

func (w *Watcher) add(path string, events uint32, handler func(closed bool)) (Watch, error) {
	if w.file == nil {
		fd, err := NewInotify(unix.IN_NONBLOCK)
		if err != nil {
			return 0, err
		}
		w.fd = fd
		w.file = os.NewFile(uintptr(fd), "inotify")
		w.done.Go(w.await)
	}
	watch, err := AddWatch(w.fd, path, events)
	if err != nil {
		return 0, err
	}
	w.handlers[watch] = handler
	return watch, nil
}

// Remove ends a watch. It does nothing for the zero Watch, which a failed Add returns.
func (w *Watcher) Remove(watch Watch) {
	if w.handlers[watch] != nil {
		delete(w.handlers, watch)
		_, _ = unix.InotifyRmWatch(w.fd, uint32(watch)) // it exists
	}
}

// await reads only under the Loop, so that whoever holds it and reaps has seen every close.
func (w *Watcher) await() {
	conn, _ := w.file.SyscallConn() // the file is open
	_ = conn.Read(func(uintptr) (done bool) {
		w.loop.Do(w.Reap)
		return false
	})
}

// Reap calls the handlers of the files that have been closed. That also happens in the
// background, but after Reap no close that has returned is outstanding.
func (w *Watcher) Reap() {
	var events Events
	for w.file != nil {
		n := rawpoll.Read(w.fd, events[:])
		if n == 0 {
			return
		}
		for at := 0; at < n; at += unix.SizeofInotifyEvent {
			if handler := w.handlers[events.WatchAt(at)]; handler != nil {
				handler(events.isCloseAt(at))
			}
		}
	}
}

// Close ends the watcher. It must be called without the Loop.
func (w *Watcher) Close() {
	if w.file != nil {
		_ = w.file.Close() // nothing is buffered
		w.done.Wait()
	}
}
