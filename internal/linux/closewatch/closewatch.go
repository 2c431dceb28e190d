//go:build linux

// Package closewatch hears when programs close the last descriptor of a served
// file, whether by close, exec or death. Unless they say otherwise, methods need
// the fabric's Loop held.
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

// Events holds events of files, which have no names and so are of one size.
type Events [256 * unix.SizeofInotifyEvent]byte

// WatchAt returns the watch of the event at an offset.
func (e *Events) WatchAt(offset int) Watch { return Watch(binary.NativeEndian.Uint32(e[offset:])) }

// NewInotify returns an inotify instance.
func NewInotify(flags int) (int, error) {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | flags)
	if err != nil {
		return 0, fmt.Errorf("start inotify (see fs.inotify.max_user_instances): %w", err)
	}
	return fd, nil
}

// AddWatch watches a file.
func AddWatch(inotify int, path string, events uint32) (Watch, error) {
	wd, err := unix.InotifyAddWatch(inotify, path, events)
	if err != nil {
		return 0, fmt.Errorf("watch the device (see fs.inotify.max_user_watches): %w", err)
	}
	return Watch(wd), nil
}

// Watcher watches files. It costs nothing until it has one.
type Watcher struct {
	loop   *loop.Loop
	fd     int
	file   *os.File // waits without a thread
	closed map[Watch]func(closed bool)
	done   sync.WaitGroup
}

// New returns a watcher.
func New(l *loop.Loop) *Watcher { return &Watcher{loop: l, closed: map[Watch]func(bool){}} }

// Add has closed called when a writable opening of a file is closed for good.
func (w *Watcher) Add(path string, closed func()) (Watch, error) {
	return w.add(path, 0, func(bool) { closed() })
}

// AddWithWrites is Add, and also tells of writes.
func (w *Watcher) AddWithWrites(path string, changed func(closed bool)) (Watch, error) {
	return w.add(path, unix.IN_MODIFY, changed)
}

func (w *Watcher) add(path string, more uint32, closed func(bool)) (watch Watch, err error) {
	if w.file == nil {
		if w.fd, err = NewInotify(unix.IN_NONBLOCK); err != nil {
			return 0, err
		}
		w.file = os.NewFile(uintptr(w.fd), "inotify")
		w.done.Go(w.await)
	}
	if watch, err = AddWatch(w.fd, path, unix.IN_CLOSE_WRITE|more); err == nil {
		w.closed[watch] = closed
	}
	return watch, err
}

// Remove undoes Add, if that succeeded.
func (w *Watcher) Remove(watch Watch) {
	if w.closed[watch] != nil {
		delete(w.closed, watch)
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

// Reap deals with the files that have been closed. That also happens unasked, but
// after Reap no close that has returned is outstanding.
func (w *Watcher) Reap() {
	var events Events
	for w.file != nil {
		n := rawpoll.Read(w.fd, events[:])
		if n == 0 {
			return
		}
		for at := 0; at < n; at += unix.SizeofInotifyEvent {
			if closed := w.closed[events.WatchAt(at)]; closed != nil {
				closed(binary.NativeEndian.Uint32(events[at+4:])&unix.IN_CLOSE_WRITE != 0)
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
