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

// bells hears doorbells. It has an inotify instance to itself, so that a flood of
// them cannot push out a close.
type bells struct {
	net   *fabric.Network
	fd    int
	stop  int // an eventfd, which ends the engine's wait
	files map[closewatch.Watch]*File
	done  sync.WaitGroup
}

func newBells(net *fabric.Network) (*bells, error) {
	fd, err := closewatch.NewInotify(0)
	if err != nil {
		return nil, err
	}
	stop, err := unix.Eventfd(0, unix.EFD_CLOEXEC)
	if err != nil {
		return nil, errors.Join(err, unix.Close(fd))
	}
	b := &bells{net: net, fd: fd, stop: stop, files: map[closewatch.Watch]*File{}}
	b.done.Go(b.answer)
	return b, nil
}

func (b *bells) add(f *File) (err error) {
	if f.bell, err = closewatch.AddWatch(b.fd, f.arena.Path(), unix.IN_MODIFY); err == nil {
		b.files[f.bell] = f
	}
	return err
}

func (b *bells) remove(f *File) {
	if b != nil && b.files[f.bell] == f {
		delete(b.files, f.bell)
		_, _ = unix.InotifyRmWatch(b.fd, uint32(f.bell)) // it exists
	}
}

// answer is the engine's thread.
func (b *bells) answer() {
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
func (b *bells) close() {
	rawpoll.Write(b.stop, []byte{1, 0, 0, 0, 0, 0, 0, 0})
	b.done.Wait()
	_ = unix.Close(b.fd)
	_ = unix.Close(b.stop)
}
