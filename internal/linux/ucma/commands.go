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

// request is one command that is being served.
type request struct {
	*file
	chardev.Caller
	in      []byte // its arguments
	outSize int    // the size of the program's buffer for the response
}

const (
	opCommand  = "rdma_cm command"
	headerSize = 8    // of an abi.CMHeader
	maxCommand = 1024 // more than any command or option needs
	eceSize    = 8    // of an abi.CMECE, which older programs do not know
)

// handler serves one kind of command.
type handler func(*request) error

// handlerFor returns a handler that decodes a command's arguments and passes them to run.
func handlerFor[In any](run func(*request, *In) error) handler { return withOptionalTail(0, run) }

// withOptionalTail is like handlerFor, for a command whose last bytes older programs leave out.
func withOptionalTail[In any](tail int, run func(*request, *In) error) handler {
	return func(r *request) error {
		if least := binary.Size(new(In)) - tail; len(r.in) < least {
			return cause.Refuse(opCommand, unix.EINVAL, "it has %d bytes, and needs %d", len(r.in), least)
		}
		in := abi.Decode[In](r.in)
		return run(r, &in)
	}
}

// lookUpCommand is Linux's ucma_cmd_table. It returns nil for a command that is not implemented.
func lookUpCommand(c abi.CMCommand) handler {
	switch c {
	case abi.CMCreateID:
		return handlerFor((*request).createID)
	case abi.CMDestroyID:
		return handlerFor((*request).destroyID)
	case abi.CMBindIP:
		return handlerFor((*request).bindIP)
	case abi.CMBind:
		return handlerFor((*request).bind)
	case abi.CMResolveIP:
		return handlerFor((*request).resolveIP)
	case abi.CMResolveAddr:
		return handlerFor((*request).resolveAddr)
	case abi.CMResolveRoute:
		return handlerFor((*request).resolveRoute)
	case abi.CMQueryRoute:
		return handlerFor((*request).queryRoute)
	case abi.CMQuery:
		return handlerFor((*request).query)
	case abi.CMConnect:
		return withOptionalTail(eceSize, (*request).connect)
	case abi.CMListen:
		return handlerFor((*request).listen)
	case abi.CMAccept:
		return withOptionalTail(eceSize, (*request).accept)
	case abi.CMReject:
		return handlerFor((*request).reject)
	case abi.CMDisconnect:
		return handlerFor((*request).disconnect)
	case abi.CMInitQPAttr:
		return handlerFor((*request).initQPAttr)
	case abi.CMGetEvent:
		return handlerFor((*request).getEvent)
	case abi.CMSetOption:
		return handlerFor((*request).setOption)
	case abi.CMNotify:
		return handlerFor((*request).notify)
	case abi.CMJoinIP:
		return handlerFor((*request).joinIP)
	case abi.CMJoin:
		return handlerFor((*request).join)
	case abi.CMLeave:
		return handlerFor((*request).leave)
	case abi.CMMigrateID:
		return handlerFor((*request).migrateID)
	default:
		return nil
	}
}

// Write implements chardev.Device. It serves one command: an abi.CMHeader and then the arguments.
func (f *file) Write(c chardev.Caller, from ib.Addr, size int) (int, error) {
	b := make([]byte, min(size, maxCommand))
	if err := c.CopyIn(b, from); err != nil {
		return 0, err
	}
	h := abi.Decode[abi.CMHeader](b)
	run := lookUpCommand(h.Command)
	switch {
	case headerSize+int(h.In) > size || h.Command > abi.CMJoin:
		return 0, cause.Refuse(opCommand, unix.EINVAL,
			"command %d of %d bytes is unknown or cut short", h.Command, size)
	case run == nil:
		return 0, cause.Refuse(opCommand, unix.ENOSYS, "command %d is not implemented", h.Command)
	}
	return size, run(&request{file: f, Caller: c, in: b[headerSize:], outSize: int(h.Out)})
}

// respond writes a response to the caller's memory.
func (r *request) respond(to ib.Addr, response []byte) error {
	return r.respondWithOptionalTail(to, response, 0)
}

// respondWithOptionalTail is like respond, for a response whose last bytes older programs have no
// room for. It writes as much as fits.
func (r *request) respondWithOptionalTail(to ib.Addr, response []byte, tail int) error {
	if least := len(response) - tail; r.outSize < least {
		return cause.Refuse(opCommand, unix.ENOSPC,
			"its response needs %d bytes, and has room for %d", least, r.outSize)
	}
	return r.CopyOut(response[:min(r.outSize, len(response))], to)
}
