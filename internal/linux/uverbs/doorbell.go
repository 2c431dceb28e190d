//go:build linux

package uverbs

import (
	"encoding/binary"
	"errors"
	"runtime"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/linux/closewatch"
	"github.com/verbena-ib/verbena/internal/linux/rawpoll"
)

// doorbellWatcher wakes the engine when a program rings a doorbell. The rxe provider rings by
// writing to its device, which is a memory file. That write is not caught, but inotify reports it.
//
// The watcher has an inotify instance to itself, so that a flood of doorbells cannot overflow the
// queue that reports closes.
type doorbellWatcher struct {
	net   *fabric.Network
	fd    int
	stop  int // an eventfd, which ends the engine's wait
	files map[closewatch.Watch]*File
	done  sync.WaitGroup
}

func newDoorbellWatcher(net *fabric.Network) (*doorbellWatcher, error) {
	fd, err := closewatch.NewInotify(0)
	if err != nil {
		return nil, err
	}
	stop, err := unix.Eventfd(0, unix.EFD_CLOEXEC)
	if err != nil {
		return nil, errors.Join(err, unix.Close(fd))
	}
	w := &doorbellWatcher{net: net, fd: fd, stop: stop, files: map[closewatch.Watch]*File{}}
	w.done.Go(w.serve)
	return w, nil
}

func (w *doorbellWatcher) add(f *File) (err error) {
	f.doorbellWatch, err = closewatch.AddWatch(w.fd, f.arena.Path(), unix.IN_MODIFY)
	if err != nil {
		return err
	}
	w.files[f.doorbellWatch] = f
	return nil
}

// remove stops watching a file, if it is watched. The watcher may be nil.
func (w *doorbellWatcher) remove(f *File) {
	if w != nil && w.files[f.doorbellWatch] == f {
		delete(w.files, f.doorbellWatch)
		_, _ = unix.InotifyRmWatch(w.fd, uint32(f.doorbellWatch)) // it exists
	}
}

// serve is the engine's thread. It runs until close is called.
func (w *doorbellWatcher) serve() {
	var events closewatch.Events
	runtime.LockOSThread()
	rawpoll.ShortenTimeSlice()
	fds := []unix.PollFd{
		{Fd: int32(w.fd), Events: unix.POLLIN},
		{Fd: int32(w.stop), Events: unix.POLLIN},
	}
	stop := &fds[1]
	for rawpoll.Wait(fds) == nil && stop.Revents == 0 {
		n := rawpoll.Read(w.fd, events[:])
		w.net.Lock()
		for offset := 0; offset < n; offset += unix.SizeofInotifyEvent {
			w.drain(events.WatchAt(offset))
		}
		w.net.Unlock()
	}
}

// drain drains the file that an inotify event is about or, if events have been lost, every file.
func (w *doorbellWatcher) drain(watch closewatch.Watch) {
	if watch == closewatch.Overflowed {
		for _, f := range w.files {
			f.drain()
		}
	} else if f := w.files[watch]; f != nil {
		f.drain()
	}
}

// close ends the engine's thread. It must be called without the Loop, which that thread may be
// waiting for.
func (w *doorbellWatcher) close() {
	rawpoll.Write(w.stop, binary.NativeEndian.AppendUint64(nil, 1))
	w.done.Wait()
	_ = unix.Close(w.fd)
	_ = unix.Close(w.stop)
}
