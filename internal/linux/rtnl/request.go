//go:build linux

package rtnl

// This file picks out the requests that may concern an IPoIB interface.

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/linux/abi"
)

// Request is one message that a program has sent.
type Request struct {
	// Op is a *SetLink, a *DeleteLink, a *ListNeighbours or a *DeleteNeighbour. It is nil for a
	// request that is the kernel's alone.
	Op any

	message message
}

// ParseRequests returns the requests in a datagram, or nil if they are all the kernel's alone.
func ParseRequests(datagram []byte) (all []Request) {
	for m := range messages(datagram) {
		all = append(all, Request{Op: parseOp(m), message: m})
	}
	if !slices.ContainsFunc(all, func(r Request) bool { return r.Op != nil }) {
		return nil
	}
	return all
}

func parseOp(m message) any {
	header := m.header()
	if header.Flags&unix.NLM_F_REQUEST == 0 {
		return nil
	}
	switch header.Type {
	case unix.RTM_NEWLINK, unix.RTM_DELLINK:
		return parseLinkOp(m)
	case unix.RTM_GETNEIGH, unix.RTM_DELNEIGH:
		return parseNeighbourOp(m)
	default:
		return nil
	}
}

// Bytes returns the request as it was sent.
func (r Request) Bytes() []byte { return r.message }

// Acknowledgement returns the reply to a request that has ended with an errno or with 0. It returns
// nil if none is due.
func (r Request) Acknowledgement(errno unix.Errno) []byte {
	asked := r.message.header()
	if errno == 0 && asked.Flags&unix.NLM_F_ACK == 0 {
		return nil
	}
	header := unix.NlMsghdr{Type: unix.NLMSG_ERROR, Flags: unix.NLM_F_CAPPED, Seq: asked.Seq}
	return newMessage(header, abi.Encode(unix.NlMsgerr{Error: -int32(errno), Msg: asked}))
}
