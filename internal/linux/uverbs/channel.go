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

// channelWatch finds the completion channels that programs have destroyed, which they do by
// closing them. It costs nothing for those that are still open. The zero value is ready.
type channelWatch struct {
	epoll    int
	channels map[int32]channelOf // by the writing end; nil until the first is added
}

type channelOf struct {
	file    *File
	channel *eventFile
}

func (w *channelWatch) add(f *File, channel *eventFile) (err error) {
	if w.channels == nil {
		if w.epoll, err = unix.EpollCreate1(unix.EPOLL_CLOEXEC); err != nil {
			return err
		}
		w.channels = map[int32]channelOf{}
	}
	// A pipe without a reader reports EPOLLERR, which need not be asked for.
	if err := unix.EpollCtl(w.epoll, unix.EPOLL_CTL_ADD, channel.fd, &unix.EpollEvent{Fd: int32(channel.fd)}); err != nil {
		return err
	}
	w.channels[int32(channel.fd)] = channelOf{f, channel}
	return nil
}

// remove closes a channel, unless it is closed.
func (w *channelWatch) remove(channel *eventFile) {
	if _, watched := w.channels[int32(channel.fd)]; watched {
		_ = unix.EpollCtl(w.epoll, unix.EPOLL_CTL_DEL, channel.fd, nil) // it has been added
		delete(w.channels, int32(channel.fd))
	}
	channel.close()
}

// reap frees the channels that have been destroyed.
func (w *channelWatch) reap() {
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

func (w *channelWatch) close() {
	if w.channels != nil {
		_ = unix.Close(w.epoll) // nothing is buffered
	}
}

func (r *request) createChannel(*abi.Plain) (uint32, error) {
	if err := r.ctx.Check("create completion channel"); err != nil {
		return 0, err
	}
	watch := &r.server.channelWatch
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
		f.server.channelWatch.remove(channel)
	}
}

// openChannel opens it for reading too, so that a sender gets no SIGPIPE.
func (f *File) openChannel(number direct.Channel) (int, error) {
	for _, e := range f.channels {
		if e.number == number && e.fd >= 0 {
			e.lent = true
			return e.reopen(unix.O_RDWR)
		}
	}
	return 0, errors.New("it has been closed")
}
