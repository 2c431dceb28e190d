//go:build linux

package ucma

import (
	"encoding/binary"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/linux/abi"
	"github.com/verbena-ib/verbena/internal/linux/chardev"
)

// request is one command.
type request struct {
	*file
	chardev.Caller
	in      []byte
	outSize int // the room for its response
}

const (
	opCommand  = "rdma_cm command"
	headerSize = 8
	maxCommand = 1024
)

// handlerFor makes a command of a function. Older programs leave out its last bytes.
func handlerFor[In any](optional int, run func(*request, *In) error) func(*request) error {
	return func(r *request) error {
		if least := binary.Size(new(In)) - optional; len(r.in) < least {
			return cause.Refuse(opCommand, unix.EINVAL, "it has %d bytes, and needs %d", len(r.in), least)
		}
		return run(r, new(abi.Decode[In](r.in)))
	}
}

func lookUpCommand(c abi.CMCommand) func(*request) error {
	const options = 8
	switch c {
	case abi.CMCreateID:
		return handlerFor(0, (*request).createID)
	case abi.CMDestroyID:
		return handlerFor(0, (*request).destroyID)
	case abi.CMBindIP:
		return handlerFor(0, (*request).bindIP)
	case abi.CMBind:
		return handlerFor(0, (*request).bind)
	case abi.CMResolveIP:
		return handlerFor(0, (*request).resolveIP)
	case abi.CMResolveAddr:
		return handlerFor(0, (*request).resolveAddr)
	case abi.CMResolveRoute:
		return handlerFor(0, (*request).resolveRoute)
	case abi.CMQueryRoute:
		return handlerFor(0, (*request).queryRoute)
	case abi.CMQuery:
		return handlerFor(0, (*request).query)
	case abi.CMConnect:
		return handlerFor(options, (*request).connect)
	case abi.CMListen:
		return handlerFor(0, (*request).listen)
	case abi.CMAccept:
		return handlerFor(options, (*request).accept)
	case abi.CMReject:
		return handlerFor(0, (*request).reject)
	case abi.CMDisconnect:
		return handlerFor(4, (*request).disconnect)
	case abi.CMInitQPAttr:
		return handlerFor(0, (*request).initQPAttr)
	case abi.CMGetEvent:
		return handlerFor(0, (*request).getEvent)
	case abi.CMSetOption:
		return handlerFor(0, (*request).setOption)
	case abi.CMNotify:
		return handlerFor(0, (*request).notify)
	case abi.CMJoinIP:
		return handlerFor(0, (*request).joinIP)
	case abi.CMJoin:
		return handlerFor(0, (*request).join)
	case abi.CMLeave:
		return handlerFor(0, (*request).leave)
	case abi.CMMigrateID:
		return handlerFor(0, (*request).migrateID)
	default:
		return nil
	}
}

func (f *file) Write(c chardev.Caller, from ib.Addr, size int) (int, error) {
	b := make([]byte, min(size, maxCommand))
	if err := c.In(b, from); err != nil {
		return 0, err
	}
	h := abi.Decode[abi.CMHeader](b)
	run := lookUpCommand(h.Command)
	switch {
	case headerSize+int(h.In) > size || h.Command > abi.CMJoin:
		return 0, cause.Refuse(opCommand, unix.EINVAL, "command %d of %d bytes is unknown or cut short", h.Command, size)
	case run == nil:
		return 0, cause.Refuse(opCommand, unix.ENOSYS, "command %d is not implemented", h.Command)
	}
	return size, run(&request{f, c, b[headerSize:], int(h.Out)})
}

// respond writes as much of a response as there is room for, which must be all but its last bytes.
func (r *request) respond(to ib.Addr, response []byte, optional int) error {
	if r.outSize < len(response)-optional {
		return cause.Refuse(opCommand, unix.ENOSPC, "its response needs %d bytes, and has room for %d",
			len(response)-optional, r.outSize)
	}
	return r.Out(response[:min(r.outSize, len(response))], to)
}
