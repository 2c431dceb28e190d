//go:build linux

package uverbs

import (
	"encoding/binary"
	"errors"
	"runtime"
	"sync"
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
	net   *fabric.Network
	fd    int
	stop  int // an eventfd, which ends the engine's wait
	alarm int // a timerfd, which is the Loop's FineAlarm on a sanitized fabric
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
	alarm, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_CLOEXEC|unix.TFD_NONBLOCK)
	if err != nil {
		return nil, errors.Join(err, unix.Close(fd), unix.Close(stop))
	}
	w := &doorbellWatcher{net: net, fd: fd, stop: stop, alarm: alarm, files: map[closewatch.Watch]*File{}}
	w.done.Go(w.serve)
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

// serve is the engine's thread. It runs until close is called.
func (w *doorbellWatcher) serve() {
	var events closewatch.Events
	runtime.LockOSThread()
	rawpoll.ShortenTimeSlice()
	fds := []unix.PollFd{
		{Fd: int32(w.fd), Events: unix.POLLIN},
		{Fd: int32(w.stop), Events: unix.POLLIN},
		{Fd: int32(w.alarm), Events: unix.POLLIN},
	}
	doorbells, stop, alarm := &fds[0], &fds[1], &fds[2]
	for rawpoll.Wait(fds) == nil && stop.Revents == 0 {
		if alarm.Revents != 0 {
			rawpoll.Read(w.alarm, events[:])
			w.net.FireTimers()
		}
		if doorbells.Revents == 0 {
			continue
		}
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
	_ = unix.Close(w.alarm)
}
