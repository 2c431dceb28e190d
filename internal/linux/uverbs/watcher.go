//go:build linux

package uverbs

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/fabric"
	"github.com/verbena-ib/verbena/internal/linux/hot"
)

// watch is an inotify watch descriptor.
type watch int32

// overflowed is the watch of the event which says that others were lost.
const overflowed watch = -1

type watchPair struct{ bell, closing watch }

// notifier is an inotify instance, and the files that it watches.
type notifier struct {
	fd    int
	files map[watch]*File
}

// watcher hears of doorbells and of last closes. They have an instance each, so
// that a flood of the one cannot push out the other.
type watcher struct {
	net             *fabric.Network
	bells, closings notifier
	closingsFile    *os.File // waits for closings without a thread
	stopping        bool
	done            sync.WaitGroup
}

func newWatcher(net *fabric.Network) (*watcher, error) {
	const advice = "start inotify (see fs.inotify.max_user_instances): %w"
	bells, err := unix.InotifyInit1(unix.IN_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf(advice, err)
	}
	closings, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return nil, fmt.Errorf(advice, errors.Join(err, unix.Close(bells)))
	}
	w := &watcher{
		net: net, bells: notifier{bells, map[watch]*File{}}, closings: notifier{closings, map[watch]*File{}},
		closingsFile: os.NewFile(uintptr(closings), "inotify"),
	}
	w.done.Go(w.answerBells)
	w.done.Go(w.awaitClosings)
	return w, nil
}

func (n notifier) add(f *File, events uint32) (watch, error) {
	wd, err := unix.InotifyAddWatch(n.fd, f.arena.Path(), events)
	if err != nil {
		return 0, fmt.Errorf("watch the device (see fs.inotify.max_user_watches): %w", err)
	}
	n.files[watch(wd)] = f
	return watch(wd), nil
}

func (n notifier) remove(w watch) {
	if n.files[w] != nil {
		delete(n.files, w)
		_, _ = unix.InotifyRmWatch(n.fd, uint32(w)) // it exists
	}
}

func (w *watcher) add(f *File) (err error) {
	if f.watches.bell, err = w.bells.add(f, unix.IN_MODIFY); err == nil {
		f.watches.closing, err = w.closings.add(f, unix.IN_CLOSE_WRITE)
	}
	return err
}

func (w *watcher) remove(f *File) {
	w.bells.remove(f.watches.bell)
	w.closings.remove(f.watches.closing)
}

// eventBuffer holds events of files, which have no names and so are of one size.
type eventBuffer [256 * unix.SizeofInotifyEvent]byte

func (b *eventBuffer) watchAt(offset int) watch { return watch(binary.NativeEndian.Uint32(b[offset:])) }

// answerBells is the engine's thread.
func (w *watcher) answerBells() {
	var events eventBuffer
	runtime.LockOSThread()
	hot.Hurry()
	fds := []unix.PollFd{{Fd: int32(w.bells.fd), Events: unix.POLLIN}}
	for running := true; running && hot.Wait(fds) == nil; {
		n := hot.Read(w.bells.fd, events[:])
		w.net.Lock()
		for at := 0; at < n; at += unix.SizeofInotifyEvent {
			if wd := events.watchAt(at); wd == overflowed {
				for _, f := range w.bells.files {
					f.drain()
				}
			} else if f := w.bells.files[wd]; f != nil {
				f.drain()
			}
		}
		running = !w.stopping
		w.net.Unlock()
	}
}

// awaitClosings reads only under the Loop, so that whoever holds it and reaps
// has seen every close.
func (w *watcher) awaitClosings() {
	conn, _ := w.closingsFile.SyscallConn() // the file is open
	_ = conn.Read(func(uintptr) (done bool) {
		w.net.Do(w.reap)
		return false
	})
}

func (w *watcher) reap() {
	var events eventBuffer
	for {
		n := hot.Read(w.closings.fd, events[:])
		if n == 0 {
			return
		}
		for at := 0; at < n; at += unix.SizeofInotifyEvent {
			if f := w.closings.files[events.watchAt(at)]; f != nil {
				f.close()
			}
		}
	}
}

// close takes the Loop itself.
func (w *watcher) close() {
	w.net.Do(func() { w.stopping = true })
	// Removing a watch is an event, which ends the engine's wait.
	if wd, err := unix.InotifyAddWatch(w.bells.fd, "/proc/self", unix.IN_DELETE_SELF); err == nil {
		_, _ = unix.InotifyRmWatch(w.bells.fd, uint32(wd))
	}
	_ = w.closingsFile.Close()
	w.done.Wait()
	_ = unix.Close(w.bells.fd)
}
