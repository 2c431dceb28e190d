//go:build linux

package umad

import (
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

// Ioctl implements chardev.Device.
func (f *file) Ioctl(c chardev.Caller, request uint32, arg ib.Addr) error {
	switch request {
	case abi.RegisterAgent:
		return f.registerAgent(c, arg)
	case abi.RegisterAgent2:
		return f.registerAgent2(c, arg)
	case abi.UnregisterAgent:
		return f.unregisterAgent(c, arg)
	case abi.EnablePKey:
		return f.enablePKey()
	}
	return unix.ENOTTY
}

// enablePKey switches the file to the header that has a P_Key index.
func (f *file) enablePKey() error {
	if f.used {
		return cause.Refuse("enable P_Key indexes", unix.EINVAL, "that must come before any agent")
	}
	f.headerSize = abi.MADHeaderSize
	return nil
}

// registerAgent is the old form of registration, which leaves the header as it is.
func (f *file) registerAgent(c chardev.Caller, arg ib.Addr) error {
	old, err := chardev.CopyInValue[abi.MADRegReq](c, arg)
	if err != nil {
		return err
	}
	r := abi.MADRegReq2{
		QPN:     ib.QPN(old.QPN),
		Class:   old.Class,
		Version: old.Version,
		Methods: old.Methods,
		OUI:     abi.Big32{0, old.OUI[0], old.OUI[1], old.OUI[2]}.Value(),
		RMPP:    old.RMPP,
	}
	return f.register(c, arg, &r, f.headerSize)
}

// registerAgent2 is the new form, which has flags. As a file's first, it implies enablePKey.
func (f *file) registerAgent2(c chardev.Caller, arg ib.Addr) error {
	r, err := chardev.CopyInValue[abi.MADRegReq2](c, arg)
	if err != nil {
		return err
	}
	const knownFlags uint32 = abi.UserRMPP
	if r.Flags&^knownFlags != 0 {
		// Linux tells the program which flags it knows.
		if err := c.CopyOut(abi.Encode(knownFlags), arg+abi.MADRegReq2FlagsOffset); err != nil {
			return err
		}
		return cause.Refuse(opRegister, unix.EINVAL, "flags %#x are unknown", r.Flags)
	}
	return f.register(c, arg, &r, abi.MADHeaderSize)
}

// register creates an agent, and stores its id at idAt. The first agent fixes the header's size.
func (f *file) register(c chardev.Caller, idAt ib.Addr, r *abi.MADRegReq2, headerSize int) error {
	const ouiBits = 24
	free := slices.Index(f.agents[:], nil)
	switch {
	case f.pool.Gone():
		return cause.Refuse(opRegister, unix.EPIPE, "%v has been removed", f.ctx.Device)
	case free < 0:
		return cause.Refuse(opRegister, unix.ENOMEM, "a file has at most %d agents", maxAgents)
	case r.RMPP > 1 || r.OUI>>ouiBits != 0:
		return cause.Refuse(opRegister, unix.EINVAL, "RMPP's version is 1, and an OUI has 24 bits")
	}
	id := abi.AgentID(free)
	agent, err := f.port.Register(f.ctx, f.pool, mad.Registration{
		QP:      r.QPN,
		Class:   wire.Class(r.Class),
		Version: r.Version,
		OUI:     r.OUI,
		Methods: r.Methods,
		RMPP:    r.RMPP != 0 && r.Flags&abi.UserRMPP == 0,
		Receive: func(m *mad.Message) { f.received(id, m) },
	})
	if err != nil {
		return err
	}
	if err := c.CopyOut(abi.Encode(id), idAt); err != nil {
		return errors.Join(err, agent.Destroy())
	}
	f.agents[id] = agent
	if !f.used {
		f.used = true
		f.headerSize = headerSize
	}
	return nil
}

func (f *file) unregisterAgent(c chardev.Caller, arg ib.Addr) error {
	id, err := chardev.CopyInValue[abi.AgentID](c, arg)
	if err != nil {
		return err
	}
	if id >= maxAgents || f.agents[id] == nil {
		return cause.Refuse("destroy MAD agent", unix.EINVAL, "there is no agent %d", id)
	}
	if err := f.agents[id].Destroy(); err != nil {
		return err
	}
	f.agents[id] = nil
	return nil
}
