//go:build linux

package kernel

// This file reads the arguments of sends and receives.

import (
	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/linux/procmem"
	"github.com/verbena-ib/verbena/internal/linux/seccomp"
)

// iovec is struct iovec, in the caller's memory.
type iovec struct{ Base, Len seccomp.Arg }

// msghdr is struct msghdr.
type msghdr struct {
	Name                seccomp.Arg
	NameLen             int32
	_                   int32
	Iovecs, Count       seccomp.Arg
	Control, ControlLen seccomp.Arg
	Flags               int32
	_                   int32
}

// copyInMessage reads the header of a sendmsg or a recvmsg, and the list of its buffer's pieces.
func copyInMessage(call *seccomp.Call) (header msghdr, pieces []iovec, err error) {
	const maxIovecs = 1024 // UIO_MAXIOV
	if copyIn(call, call.Args[1], &header) != nil {
		return header, nil, unix.EFAULT
	}
	if header.Count > maxIovecs {
		return header, nil, unix.EMSGSIZE
	}
	pieces = make([]iovec, header.Count)
	for i := range header.Count {
		if copyIn(call, header.Iovecs+i*unix.SizeofIovec, &pieces[i]) != nil {
			return header, nil, unix.EFAULT
		}
	}
	return header, pieces, nil
}

// sentBytes gathers the datagram of a sendto, a sendmsg or a write.
func sentBytes(call *seccomp.Call) (datagram []byte, err error) {
	if call.Op != seccomp.SendMsg {
		return appendPiece(nil, call.Thread, iovec{Base: call.Args[1], Len: call.Args[2]})
	}
	_, pieces, err := copyInMessage(call)
	if err != nil {
		return nil, err
	}
	for _, piece := range pieces {
		datagram, err = appendPiece(datagram, call.Thread, piece)
		if err != nil {
			return nil, err
		}
	}
	return datagram, nil
}

// appendPiece appends some of a thread's memory to a datagram.
func appendPiece(datagram []byte, t procmem.Thread, piece iovec) ([]byte, error) {
	const maxDatagram = 64 << 10
	if piece.Len > seccomp.Arg(maxDatagram-len(datagram)) {
		return nil, unix.EMSGSIZE
	}
	b := make([]byte, piece.Len)
	if t.Read(b, piece.Base.Addr()) != nil {
		return nil, unix.EFAULT
	}
	return append(datagram, b...), nil
}
