//go:build linux

package netns

// This file finds the namespace of a thread or a socket, and makes sockets in a namespace.

import (
	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/linux/procmem"
	"github.com/verbena-ib/verbena/internal/linux/rawpoll"
)

// cookie is the number by which a socket tells its network namespace (SO_NETNS_COOKIE).
type cookie uint64

func cookieOf(socket int) (cookie, error) {
	value, err := unix.GetsockoptUint64(socket, unix.SOL_SOCKET, unix.SO_NETNS_COOKIE)
	return cookie(value), err
}

// register lets SpaceOfThread and SpaceOfSocket find a new Space.
func (h *Hosts) register(s *Space) error {
	id, err := procmem.IDOf(int(s.namespaces[0].Fd()))
	if err != nil {
		return err
	}
	c, err := cookieOf(s.addressEvents)
	if err != nil {
		return err
	}
	h.byFile[id] = s
	h.byCookie[c] = s
	return nil
}

// SpaceOfThread returns the Space that a thread is in. It returns nil if the thread is in another
// network namespace, such as a container's, or if h is nil.
func (h *Hosts) SpaceOfThread(t procmem.Thread) *Space {
	if h == nil {
		return nil
	}
	id, _ := t.NetworkNamespace() // no namespace has the zero id
	return h.byFile[id]
}

// SpaceOfSocket is the same for one of this process's descriptors, which need not be a socket.
func (h *Hosts) SpaceOfSocket(fd int) *Space {
	if h == nil {
		return nil
	}
	c, _ := cookieOf(fd) // no namespace has the zero cookie
	return h.byCookie[c]
}

// NetlinkSocket makes a socket in the network namespace or, if s is nil, in this process's. Netlink
// remembers the capabilities that a socket was opened with, and those are none unless privileged is
// set. It does not need the Loop.
func (s *Space) NetlinkSocket(typ, protocol int, privileged bool) (fd int, err error) {
	if s == nil {
		return unix.Socket(unix.AF_NETLINK, typ|unix.SOCK_CLOEXEC, protocol)
	}
	err = rawpoll.OnOwnThread(func() (err error) {
		if err := unix.Setns(int(s.namespaces[0].Fd()), unix.CLONE_NEWNET); err != nil {
			return err
		}
		if !privileged {
			if err := dropCapabilities(); err != nil {
				return err
			}
		}
		fd, err = unix.Socket(unix.AF_NETLINK, typ|unix.SOCK_CLOEXEC, protocol)
		return err
	})
	return fd, err
}

// dropCapabilities takes all from the calling thread.
func dropCapabilities() error {
	var none [2]unix.CapUserData
	return unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0])
}
