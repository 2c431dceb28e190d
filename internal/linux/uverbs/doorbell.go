//go:build linux

package uverbs

import (
	"errors"
	"runtime"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/linux/closewatch"
	"github.com/verbena-ib/verbena/internal/linux/rawpoll"
)

// doorbellWatcher hears doorbells. It has an inotify instance to itself, so that a flood of
// them cannot push out a close.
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
	b := &doorbellWatcher{net: net, fd: fd, stop: stop, files: map[closewatch.Watch]*File{}}
	b.done.Go(b.serve)
	return b, nil
}

func (b *doorbellWatcher) add(f *File) (err error) {
	if f.doorbellWatch, err = closewatch.AddWatch(b.fd, f.arena.Path(), unix.IN_MODIFY); err == nil {
		b.files[f.doorbellWatch] = f
	}
	return err
}

func (b *doorbellWatcher) remove(f *File) {
	if b != nil && b.files[f.doorbellWatch] == f {
		delete(b.files, f.doorbellWatch)
		_, _ = unix.InotifyRmWatch(b.fd, uint32(f.doorbellWatch)) // it exists
	}
}

// serve is the engine's thread.
func (b *doorbellWatcher) serve() {
	var events closewatch.Events
	runtime.LockOSThread()
	rawpoll.Hurry()
	fds := []unix.PollFd{{Fd: int32(b.fd), Events: unix.POLLIN}, {Fd: int32(b.stop), Events: unix.POLLIN}}
	for rawpoll.Wait(fds) == nil && fds[1].Revents == 0 {
		n := rawpoll.Read(b.fd, events[:])
		b.net.Lock()
		for at := 0; at < n; at += unix.SizeofInotifyEvent {
			if watch := events.WatchAt(at); watch == closewatch.Overflowed {
				for _, f := range b.files {
					f.drain()
				}
			} else if f := b.files[watch]; f != nil {
				f.drain()
			}
		}
		b.net.Unlock()
	}
}

// close must be called without the Loop, which the engine may be waiting for.
func (b *doorbellWatcher) close() {
	rawpoll.Write(b.stop, []byte{1, 0, 0, 0, 0, 0, 0, 0})
	b.done.Wait()
	_ = unix.Close(b.fd)
	_ = unix.Close(b.stop)
}
