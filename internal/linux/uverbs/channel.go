//go:build linux

package uverbs

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/linux/abi"
	"github.com/verbena-ib/verbena/internal/linux/direct"
	"github.com/verbena-ib/verbena/internal/linux/rawpoll"
)

// channelWatcher finds the completion channels that programs have destroyed. There is no command
// for that: ibv_destroy_comp_channel only closes the descriptor. Channels that are still open cost
// it nothing. The zero value is ready to use.
type channelWatcher struct {
	epoll    int
	channels map[int32]watchedChannel // by the write end of the pipe; nil until the first is added
}

type watchedChannel struct {
	file    *File
	channel *eventFile
}

func (w *channelWatcher) add(f *File, channel *eventFile) (err error) {
	if w.channels == nil {
		w.epoll, err = unix.EpollCreate1(unix.EPOLL_CLOEXEC)
		if err != nil {
			return err
		}
		w.channels = map[int32]watchedChannel{}
	}
	// A pipe without a reader reports EPOLLERR, which need not be asked for.
	event := unix.EpollEvent{Fd: int32(channel.fd)}
	if err := unix.EpollCtl(w.epoll, unix.EPOLL_CTL_ADD, channel.fd, &event); err != nil {
		return err
	}
	w.channels[event.Fd] = watchedChannel{file: f, channel: channel}
	return nil
}

// remove stops watching a channel and closes it. It does nothing to one that is closed already.
func (w *channelWatcher) remove(channel *eventFile) {
	if _, watched := w.channels[int32(channel.fd)]; watched {
		_ = unix.EpollCtl(w.epoll, unix.EPOLL_CTL_DEL, channel.fd, nil) // it has been added
		delete(w.channels, int32(channel.fd))
	}
	channel.close()
}

// reap frees the channels that their programs have closed.
func (w *channelWatcher) reap() {
	var events [64]unix.EpollEvent
	for len(w.channels) > 0 {
		n := rawpoll.EpollEvents(w.epoll, events[:])
		for _, event := range events[:n] {
			c := w.channels[event.Fd]
			w.remove(c.channel)
			delete(c.file.channels, c.channel.id)
		}
		if n < len(events) {
			return
		}
	}
}

func (w *channelWatcher) close() {
	if w.channels != nil {
		_ = unix.Close(w.epoll) // nothing is buffered
	}
}

// createCompChannel creates a completion channel, and returns the caller's descriptor of it.
func (r *request) createCompChannel(*abi.NoArgs) (uint32, error) {
	if err := r.ctx.Check("create completion channel"); err != nil {
		return 0, err
	}
	watcher := &r.server.channelWatcher
	watcher.reap()
	channel, reader, err := r.newEventFile(completionEventSize)
	if err != nil {
		return 0, err
	}
	defer unix.Close(reader)
	if err := watcher.add(r.File, channel); err != nil {
		channel.close()
		return 0, err
	}
	fd, err := r.caller.AddFD(reader, unix.O_CLOEXEC)
	if err != nil {
		watcher.remove(channel)
		return 0, err
	}
	r.lastChannel++
	channel.number = r.lastChannel
	r.channels[channel.id] = channel
	return uint32(fd), nil
}

// closeChannels closes the file's completion channels.
func (f *File) closeChannels() {
	for _, channel := range f.channels {
		f.server.channelWatcher.remove(channel)
	}
}

// openChannel opens a completion channel again, for a sender on the direct path to write events to.
// The descriptor is open for reading too, so that the sender can never get SIGPIPE.
func (f *File) openChannel(number direct.Channel) (int, error) {
	for _, e := range f.channels {
		if e.number == number && e.fd >= 0 {
			e.shared = true
			return e.reopen(unix.O_RDWR)
		}
	}
	return 0, errors.New("it has been closed")
}
