//go:build linux

package uverbs

import (
	"errors"
	"time"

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
	net    *fabric.Network
	fd     int
	alarm  int // a timerfd, which is the Loop's FineAlarm on a sanitized fabric
	files  map[closewatch.Watch]*File
	engine *rawpoll.Poller
	events closewatch.Events
}

func newDoorbellWatcher(net *fabric.Network, engine *rawpoll.Poller) (*doorbellWatcher, error) {
	fd, err := closewatch.NewInotify(unix.IN_NONBLOCK)
	if err != nil {
		return nil, err
	}
	alarm, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_CLOEXEC|unix.TFD_NONBLOCK)
	if err != nil {
		return nil, errors.Join(err, unix.Close(fd))
	}
	w := &doorbellWatcher{net: net, fd: fd, alarm: alarm, engine: engine, files: map[closewatch.Watch]*File{}}
	if err := errors.Join(engine.Watch(fd, net, w.readDoorbells), engine.Watch(alarm, net, w.readAlarm)); err != nil {
		w.close()
		return nil, err
	}
	return w, nil
}

// setAlarm has the engine's thread fire the Loop's timers after a time.
func (w *doorbellWatcher) setAlarm(after time.Duration) {
	spec := unix.ItimerSpec{Value: unix.NsecToTimespec(max(1, int64(after)))} // 0 would stop the timer
	_ = unix.TimerfdSettime(w.alarm, 0, &spec, nil)                           // the arguments are valid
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

func (w *doorbellWatcher) readAlarm() {
	rawpoll.Read(w.alarm, w.events[:])
	w.net.FireDueTimers()
}

func (w *doorbellWatcher) readDoorbells() {
	n := rawpoll.Read(w.fd, w.events[:])
	for offset := 0; offset < n; offset += unix.SizeofInotifyEvent {
		w.drain(w.events.WatchAt(offset))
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

func (w *doorbellWatcher) close() {
	for _, fd := range []int{w.fd, w.alarm} {
		w.engine.Forget(fd)
		_ = unix.Close(fd) // nothing is buffered
	}
}
