//go:build linux

package uverbs

import (
	"encoding/binary"
	"errors"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/linux/abi"
	"github.com/verbena-ib/verbena/internal/linux/direct"
	"github.com/verbena-ib/verbena/internal/linux/rawpoll"
)

// channelWatcher finds the completion channels that programs have destroyed, which they do by
// closing them. It costs nothing for those that are still open. The zero value is ready.
type channelWatcher struct {
	epoll    int
	channels map[int32]watchedChannel // by the writing end; nil until the first is added
}

type watchedChannel struct {
	file    *File
	channel *eventFile
}

func (w *channelWatcher) add(f *File, channel *eventFile) (err error) {
	if w.channels == nil {
		if w.epoll, err = unix.EpollCreate1(unix.EPOLL_CLOEXEC); err != nil {
			return err
		}
		w.channels = map[int32]watchedChannel{}
	}
	// A pipe without a reader reports EPOLLERR, which need not be asked for.
	if err := unix.EpollCtl(w.epoll, unix.EPOLL_CTL_ADD, channel.fd, &unix.EpollEvent{Fd: int32(channel.fd)}); err != nil {
		return err
	}
	w.channels[int32(channel.fd)] = watchedChannel{f, channel}
	return nil
}

// remove closes a channel, unless it is closed.
func (w *channelWatcher) remove(channel *eventFile) {
	if _, watched := w.channels[int32(channel.fd)]; watched {
		_ = unix.EpollCtl(w.epoll, unix.EPOLL_CTL_DEL, channel.fd, nil) // it has been added
		delete(w.channels, int32(channel.fd))
	}
	channel.close()
}

// reap frees the channels that have been destroyed.
func (w *channelWatcher) reap() {
	var events [64]unix.EpollEvent
	for n := len(events); n == len(events) && len(w.channels) > 0; {
		n = rawpoll.Ready(w.epoll, events[:])
		for _, event := range events[:n] {
			c := w.channels[event.Fd]
			w.remove(c.channel)
			delete(c.file.channels, c.channel.id)
		}
	}
}

func (w *channelWatcher) close() {
	if w.channels != nil {
		_ = unix.Close(w.epoll) // nothing is buffered
	}
}

func (r *request) createCompChannel(*abi.NoArgs) (uint32, error) {
	if err := r.ctx.Check("create completion channel"); err != nil {
		return 0, err
	}
	watch := &r.server.channelWatcher
	watch.reap()
	channel, reader, err := r.newEventFile(binary.Size(abi.Cookie(0)))
	if err != nil {
		return 0, err
	}
	defer unix.Close(reader)
	var fd int
	if err = watch.add(r.File, channel); err == nil {
		fd, err = r.caller.Give(reader, unix.O_CLOEXEC)
	}
	if err != nil {
		watch.remove(channel)
		return 0, err
	}
	r.lastChannel++
	channel.number = r.lastChannel
	r.channels[channel.id] = channel
	return uint32(fd), nil
}

// closeChannels ends the file's completion channels.
func (f *File) closeChannels() {
	for _, channel := range f.channels {
		f.server.channelWatcher.remove(channel)
	}
}

// openChannel opens it for reading too, so that a sender gets no SIGPIPE.
func (f *File) openChannel(number direct.Channel) (int, error) {
	for _, e := range f.channels {
		if e.number == number && e.fd >= 0 {
			e.shared = true
			return e.reopen(unix.O_RDWR)
		}
	}
	return 0, errors.New("it has been closed")
}
