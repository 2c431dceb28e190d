//go:build linux

package uverbs

import (
	"runtime"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/fabric"
	"github.com/verbena-ib/verbena/internal/linux/closings"
	"github.com/verbena-ib/verbena/internal/linux/hot"
)

// bells hears doorbells. It has an inotify instance to itself, so that a flood of
// them cannot push out a close.
type bells struct {
	net      *fabric.Network
	fd       int
	files    map[closings.Watch]*File
	stopping bool
	done     sync.WaitGroup
}

func newBells(net *fabric.Network) (*bells, error) {
	fd, err := closings.NewInotify(0)
	if err != nil {
		return nil, err
	}
	b := &bells{net: net, fd: fd, files: map[closings.Watch]*File{}}
	b.done.Go(b.answer)
	return b, nil
}

func (b *bells) add(f *File) (err error) {
	if f.bell, err = closings.AddWatch(b.fd, f.arena.Path(), unix.IN_MODIFY); err == nil {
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
	var events closings.Events
	runtime.LockOSThread()
	hot.Hurry()
	fds := []unix.PollFd{{Fd: int32(b.fd), Events: unix.POLLIN}}
	for running := true; running && hot.Wait(fds) == nil; {
		n := hot.Read(b.fd, events[:])
		b.net.Lock()
		for at := 0; at < n; at += unix.SizeofInotifyEvent {
			if watch := events.WatchAt(at); watch == closings.Overflowed {
				for _, f := range b.files {
					f.drain()
				}
			} else if f := b.files[watch]; f != nil {
				f.drain()
			}
		}
		running = !b.stopping
		b.net.Unlock()
	}
}

// close takes the Loop itself.
func (b *bells) close() {
	b.net.Do(func() { b.stopping = true })
	// Removing a watch is an event, which ends the engine's wait.
	if watch, err := closings.AddWatch(b.fd, "/proc/self", unix.IN_DELETE_SELF); err == nil {
		_, _ = unix.InotifyRmWatch(b.fd, uint32(watch))
	}
	b.done.Wait()
	_ = unix.Close(b.fd)
}
