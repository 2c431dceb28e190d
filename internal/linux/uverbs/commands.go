//go:build linux

package uverbs

import (
	"encoding/binary"
	"math"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/linux/abi"
)

// none stands for a response, or a part of one, that a command does not have.
type none struct{}

// response is a command's response: the core part, which is the same for all drivers, and the
// driver's part (Linux's udata), which is rxe's own.
type response[Core, Driver any] struct {
	core   Core
	driver Driver
}

// command is one of the write commands, which the ioctl method INVOKE_WRITE carries.
type command struct {
	// The program's buffers must have at least these sizes.
	inSize, coreSize, driverSize int

	run func(r *request, in []byte) (core, driver []byte, err error)
}

type commandTable map[abi.Command]command

// withDriverResponse makes a command from a handler whose response has a driver's part. The
// handler's types give the command its sizes and its encodings.
func withDriverResponse[In, Core, Driver any](
	handler func(*request, *In) (response[Core, Driver], error),
) command {
	return command{
		inSize:     binary.Size(new(In)),
		coreSize:   binary.Size(new(Core)),
		driverSize: binary.Size(new(Driver)),
		run: func(r *request, b []byte) (core, driver []byte, err error) {
			in := abi.Decode[In](b)
			out, err := handler(r, &in)
			return abi.Encode(out.core), abi.Encode(out.driver), err
		},
	}
}

// withResponse makes a command from a handler whose response has only a core part.
func withResponse[In, Core any](handler func(*request, *In) (Core, error)) command {
	return withDriverResponse(func(r *request, in *In) (response[Core, none], error) {
		core, err := handler(r, in)
		return response[Core, none]{core: core}, err
	})
}

// withoutResponse makes a command from a handler that has no response.
func withoutResponse[In any](handler func(*request, *In) error) command {
	return withResponse(func(r *request, in *In) (none, error) { return none{}, handler(r, in) })
}

// extended is the response to the extended form of a command.
type extended[Base any] struct {
	Base Base
	abi.Extension
}

// extend turns the response to a command into the response to its extended form.
func extend[Core, Driver any](r response[Core, Driver]) response[extended[Core], Driver] {
	core := extended[Core]{Base: r.core}
	core.Length = uint32(binary.Size(core))
	return response[extended[Core], Driver]{core: core, driver: r.driver}
}

func newCommandTable() commandTable {
	queryDeviceEx := withResponse((*request).queryDeviceEx)
	// Older programs have room for only the start of this response.
	queryDeviceEx.coreSize = binary.Size(extended[abi.DeviceAttr]{})
	return commandTable{
		abi.CmdGetContext:                 withResponse((*request).getContext),
		abi.CmdQueryDevice:                withResponse((*request).queryDevice),
		abi.CmdQueryDevice | abi.Extended: queryDeviceEx,
		abi.CmdQueryPort:                  withResponse((*request).queryPort),
		abi.CmdAllocPD:                    withResponse((*request).allocPD),
		abi.CmdDeallocPD:                  withoutResponse((*request).deallocPD),
		abi.CmdRegMR:                      withResponse((*request).regMR),
		abi.CmdDeregMR:                    withoutResponse((*request).deregMR),
		abi.CmdAllocMW:                    withResponse((*request).allocMW),
		abi.CmdDeallocMW:                  withoutResponse((*request).deallocMW),
		abi.CmdCreateAH:                   withDriverResponse((*request).createAH),
		abi.CmdDestroyAH:                  withoutResponse((*request).destroyAH),
		abi.CmdCreateCompChannel:          withResponse((*request).createCompChannel),
		abi.CmdCreateCQ:                   withDriverResponse((*request).createCQ),
		abi.CmdCreateCQ | abi.Extended:    withDriverResponse((*request).createCQEx),
		abi.CmdResizeCQ:                   withDriverResponse((*request).resizeCQ),
		abi.CmdNotifyCQ:                   withoutResponse((*request).notifyCQ),
		abi.CmdDestroyCQ:                  withResponse((*request).destroyCQ),
		abi.CmdCreateQP:                   withDriverResponse((*request).createQP),
		abi.CmdCreateQP | abi.Extended:    withDriverResponse((*request).createQPEx),
		abi.CmdQueryQP:                    withResponse((*request).queryQP),
		abi.CmdModifyQP:                   withoutResponse((*request).modifyQP),
		abi.CmdDestroyQP:                  withResponse((*request).destroyQP),
		abi.CmdAttachMcast:                withoutResponse((*request).attachMcast),
		abi.CmdDetachMcast:                withoutResponse((*request).detachMcast),
		abi.CmdCreateSRQ:                  withDriverResponse((*request).createSRQ),
		abi.CmdCreateXSRQ:                 withDriverResponse((*request).createXSRQ),
		abi.CmdModifySRQ:                  withoutResponse((*request).modifySRQ),
		abi.CmdQuerySRQ:                   withResponse((*request).querySRQ),
		abi.CmdDestroySRQ:                 withResponse((*request).destroySRQ),
	}
}

// invokeWrite serves UVERBS_METHOD_INVOKE_WRITE, which runs one of the write commands.
func (r *request) invokeWrite() error {
	number := r.attr(abi.AttrWriteCommand).Data
	c, ok := r.server.commands[abi.Command(number)]
	switch {
	case !ok || number > math.MaxUint32:
		return cause.Refuse(opIoctl, unix.EOPNOTSUPP, "command %#x is not supported", number)
	case r.attrLen(abi.AttrCoreIn) < c.inSize || r.attrLen(abi.AttrCoreOut) < c.coreSize:
		return unix.ENOSPC // libibverbs provokes this to find out whether the ioctl works
	case r.attrLen(abi.AttrDriverOut) < c.driverSize:
		return cause.Refuse(opIoctl, unix.EINVAL,
			"command %#x has no room for the driver's response", number)
	case r.ctx == nil && abi.Command(number) != abi.CmdGetContext:
		return r.checkContext(opIoctl)
	}
	in, err := r.input(abi.AttrCoreIn)
	if err != nil {
		return err
	}
	// Clearing the response first finds a bad pointer before anything is created.
	if err := r.respond(nil, nil); err != nil {
		return err
	}
	core, driver, err := c.run(r, in)
	if err != nil {
		return err
	}
	return r.respond(core, driver)
}

// respond writes both parts of a command's response.
func (r *request) respond(core, driver []byte) error {
	if err := r.output(abi.AttrCoreOut, core); err != nil {
		return err
	}
	return r.output(abi.AttrDriverOut, driver)
}
