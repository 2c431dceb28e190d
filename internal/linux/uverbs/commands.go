//go:build linux

package uverbs

import (
	"cmp"
	"encoding/binary"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/linux/abi"
)

// none is a response, or a part of one, that a command does not have.
type none struct{}

// response is a command's response: the part that all drivers give, and rxe's own.
type response[Core, Driver any] struct {
	core   Core
	driver Driver
}

// command is one of the commands that INVOKE_WRITE carries.
type command struct {
	in, core, driver int // the least sizes of its buffers
	run              func(r *request, in []byte) (core, driver []byte, err error)
}

type commandTable map[abi.Command]command

// withDriverResponse makes a command of a function whose response has a driver's part.
func withDriverResponse[In, Core, Driver any](f func(*request, *In) (response[Core, Driver], error)) command {
	var sizes response[Core, Driver]
	return command{
		in: binary.Size(new(In)), core: binary.Size(sizes.core), driver: binary.Size(sizes.driver),
		run: func(r *request, b []byte) (core, driver []byte, err error) {
			out, err := f(r, new(abi.Decode[In](b)))
			return abi.Encode(out.core), abi.Encode(out.driver), err
		},
	}
}

// withResponse makes a command of a function whose response has no driver's part.
func withResponse[In, Core any](f func(*request, *In) (Core, error)) command {
	return withDriverResponse(func(r *request, in *In) (response[Core, none], error) {
		core, err := f(r, in)
		return response[Core, none]{core: core}, err
	})
}

// withoutResponse makes a command of a function with no response.
func withoutResponse[In any](f func(*request, *In) error) command {
	return withResponse(func(r *request, in *In) (none, error) { return none{}, f(r, in) })
}

// extended is the later form of a response.
type extended[Base any] struct {
	Base Base
	abi.Extension
}

func extend[Core, Driver any](r response[Core, Driver], err error) (response[extended[Core], Driver], error) {
	core := extended[Core]{Base: r.core}
	core.Length = uint32(binary.Size(core))
	return response[extended[Core], Driver]{core, r.driver}, err
}

func newCommandTable() commandTable {
	queryDeviceEx := withResponse((*request).queryDeviceEx)
	queryDeviceEx.core = binary.Size(extended[abi.DeviceAttr]{})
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

// invokeWrite serves INVOKE_WRITE.
func (r *request) invokeWrite() error {
	number := r.attr(abi.AttrWriteCommand).Data
	c, ok := r.server.commands[abi.Command(number)]
	switch {
	case !ok || number>>32 != 0:
		return cause.Refuse(opIoctl, unix.EOPNOTSUPP, "command %#x is not supported", number)
	case int(r.attr(abi.AttrCoreIn).Len) < c.in || int(r.attr(abi.AttrCoreOut).Len) < c.core:
		return unix.ENOSPC // libibverbs probes with this
	case int(r.attr(abi.AttrDriverOut).Len) < c.driver:
		return cause.Refuse(opIoctl, unix.EINVAL, "command %#x has no room for the driver's response", number)
	case r.ctx == nil && abi.Command(number) != abi.CmdGetContext:
		return r.checkContext(opIoctl)
	}
	// Clearing the responses first finds a bad pointer before anything is made.
	in, err := r.input(abi.AttrCoreIn)
	if err = cmp.Or(err, r.output(abi.AttrCoreOut, nil), r.output(abi.AttrDriverOut, nil)); err != nil {
		return err
	}
	core, driver, err := c.run(r, in)
	if err != nil {
		return err
	}
	return cmp.Or(r.output(abi.AttrCoreOut, core), r.output(abi.AttrDriverOut, driver))
}
