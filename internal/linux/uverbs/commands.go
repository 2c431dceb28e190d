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

// reply is a command's response: the part that all drivers give, and rxe's own.
type reply[Core, Driver any] struct {
	core   Core
	driver Driver
}

// command is one of the commands that INVOKE_WRITE carries.
type command struct {
	in, core, driver int // the least sizes of its buffers
	run              func(r *request, in []byte) (core, driver []byte, err error)
}

type commandTable map[abi.Command]command

// withDriver makes a command of a function whose response has a driver's part.
func withDriver[In, Core, Driver any](f func(*request, *In) (reply[Core, Driver], error)) command {
	var sizes reply[Core, Driver]
	return command{
		in: binary.Size(new(In)), core: binary.Size(sizes.core), driver: binary.Size(sizes.driver),
		run: func(r *request, b []byte) (core, driver []byte, err error) {
			out, err := f(r, new(abi.Decode[In](b)))
			return abi.Encode(out.core), abi.Encode(out.driver), err
		},
	}
}

// plain makes a command of a function whose response has no driver's part.
func plain[In, Core any](f func(*request, *In) (Core, error)) command {
	return withDriver(func(r *request, in *In) (reply[Core, none], error) {
		core, err := f(r, in)
		return reply[Core, none]{core: core}, err
	})
}

// silent makes a command of a function with no response.
func silent[In any](f func(*request, *In) error) command {
	return plain(func(r *request, in *In) (none, error) { return none{}, f(r, in) })
}

// extended is the later form of a response.
type extended[Base any] struct {
	Base Base
	abi.Extension
}

func extend[Core, Driver any](r reply[Core, Driver], err error) (reply[extended[Core], Driver], error) {
	core := extended[Core]{Base: r.core}
	core.Length = uint32(binary.Size(core))
	return reply[extended[Core], Driver]{core, r.driver}, err
}

func newCommandTable() commandTable {
	queryDeviceEx := plain((*request).queryDeviceEx)
	queryDeviceEx.core = binary.Size(extended[abi.DeviceAttr]{})
	return commandTable{
		abi.CmdGetContext:                 plain((*request).getContext),
		abi.CmdQueryDevice:                plain((*request).queryDevice),
		abi.CmdQueryDevice | abi.Extended: queryDeviceEx,
		abi.CmdQueryPort:                  plain((*request).queryPort),
		abi.CmdAllocPD:                    plain((*request).allocPD),
		abi.CmdDeallocPD:                  silent((*request).deallocPD),
		abi.CmdRegMR:                      plain((*request).regMR),
		abi.CmdDeregMR:                    silent((*request).deregMR),
		abi.CmdAllocMW:                    plain((*request).allocMW),
		abi.CmdDeallocMW:                  silent((*request).deallocMW),
		abi.CmdCreateAH:                   withDriver((*request).createAH),
		abi.CmdDestroyAH:                  silent((*request).destroyAH),
		abi.CmdCreateChannel:              plain((*request).createChannel),
		abi.CmdCreateCQ:                   withDriver((*request).createCQ),
		abi.CmdCreateCQ | abi.Extended:    withDriver((*request).createCQEx),
		abi.CmdResizeCQ:                   withDriver((*request).resizeCQ),
		abi.CmdNotifyCQ:                   silent((*request).notifyCQ),
		abi.CmdDestroyCQ:                  plain((*request).destroyCQ),
		abi.CmdCreateQP:                   withDriver((*request).createQP),
		abi.CmdCreateQP | abi.Extended:    withDriver((*request).createQPEx),
		abi.CmdQueryQP:                    plain((*request).queryQP),
		abi.CmdModifyQP:                   silent((*request).modifyQP),
		abi.CmdDestroyQP:                  plain((*request).destroyQP),
		abi.CmdAttachMcast:                silent((*request).attachMcast),
		abi.CmdDetachMcast:                silent((*request).detachMcast),
		abi.CmdCreateSRQ:                  withDriver((*request).createSRQ),
		abi.CmdCreateXSRQ:                 withDriver((*request).createXSRQ),
		abi.CmdModifySRQ:                  silent((*request).modifySRQ),
		abi.CmdQuerySRQ:                   plain((*request).querySRQ),
		abi.CmdDestroySRQ:                 plain((*request).destroySRQ),
	}
}

// invoke serves INVOKE_WRITE.
func (r *request) invoke() error {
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
