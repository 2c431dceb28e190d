//go:build linux

package umad

import (
	"cmp"
	"errors"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/core/mad"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/linux/abi"
	"github.com/verbena-ib/verbena/internal/linux/chardev"
	"github.com/verbena-ib/verbena/internal/wire"
)

const opRegister = "create MAD agent"

func (f *file) Ioctl(c chardev.Caller, request uint32, arg ib.Addr) error {
	switch request {
	case abi.RegisterAgent:
		r, err := chardev.CopyInValue[abi.Registration](c, arg)
		if err != nil {
			return err
		}
		oui := abi.Big32{0, r.OUI[0], r.OUI[1], r.OUI[2]}.Value()
		return f.register(c, arg, &abi.Registration2{QPN: ib.QPN(r.QPN), Class: r.Class, Version: r.Version, Methods: r.Methods, OUI: oui, RMPP: r.RMPP}, f.headerSize)
	case abi.RegisterAgent2:
		r, err := chardev.CopyInValue[abi.Registration2](c, arg)
		if err != nil {
			return err
		}
		if r.Flags&^abi.UserRMPP != 0 {
			return cmp.Or(c.Out(abi.Encode(uint32(abi.UserRMPP)), arg+abi.Registration2FlagsAt), cause.Refuse(opRegister, unix.EINVAL, "flags %#x are unknown", r.Flags))
		}
		return f.register(c, arg, &r, abi.MADHeaderSize)
	case abi.UnregisterAgent:
		id, err := chardev.CopyInValue[abi.AgentID](c, arg)
		if err != nil {
			return err
		}
		return f.unregister(id)
	case abi.EnablePKey:
		if f.used {
			return cause.Refuse("enable P_Key indexes", unix.EINVAL, "that must come before any agent")
		}
		f.headerSize = abi.MADHeaderSize
		return nil
	}
	return unix.ENOTTY
}

func (f *file) register(c chardev.Caller, arg ib.Addr, r *abi.Registration2, headerSize int) error {
	free := slices.Index(f.agents[:], nil)
	switch {
	case f.pool.Gone():
		return cause.Refuse(opRegister, unix.EPIPE, "%v has been removed", f.ctx.Device)
	case free < 0:
		return cause.Refuse(opRegister, unix.ENOMEM, "a file has at most %d agents", maxAgents)
	case r.RMPP > 1 || r.OUI>>24 != 0:
		return cause.Refuse(opRegister, unix.EINVAL, "RMPP's version is 1, and an OUI has 24 bits")
	}
	id := abi.AgentID(free)
	agent, err := f.port.Register(f.ctx, f.pool, mad.Registration{
		QP: r.QPN, Class: wire.Class(r.Class), Version: r.Version, OUI: r.OUI, Methods: r.Methods,
		RMPP: r.RMPP != 0 && r.Flags&abi.UserRMPP == 0, Receive: func(m *mad.Message) { f.received(id, m) },
	})
	if err != nil {
		return err
	}
	if err := c.Out(abi.Encode(id), arg); err != nil {
		return errors.Join(err, agent.Destroy())
	}
	if f.agents[id] = agent; !f.used {
		f.used, f.headerSize = true, headerSize
	}
	return nil
}

func (f *file) unregister(id abi.AgentID) error {
	if id >= maxAgents || f.agents[id] == nil {
		return cause.Refuse("destroy MAD agent", unix.EINVAL, "there is no agent %d", id)
	}
	err := f.agents[id].Destroy()
	if err == nil {
		f.agents[id] = nil
	}
	return err
}
