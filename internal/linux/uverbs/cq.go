//go:build linux

package uverbs

import (
	"cmp"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/linux/abi"
	"github.com/verbena-ib/verbena/internal/linux/direct"
	"github.com/verbena-ib/verbena/internal/linux/rxe"
)

func mapInfo(r *rxe.Ring) abi.MapInfo {
	return abi.MapInfo{Offset: uint64(r.Offset), Size: uint32(r.Size())}
}

type cq struct {
	*device.CQ
	direct              *direct.CQ
	completions, events eventSource
}

type createCQResponse = response[abi.CreateCQResp, abi.MapInfo]

const opCreateCQ = "create CQ"

func (r *request) createCQ(in *abi.CreateCQ) (out createCQResponse, err error) {
	c := &cq{completions: eventSource{cookie: in.Cookie}, events: eventSource{file: r.async, cookie: in.Cookie}}
	if in.Vector >= compVectors {
		return out, cause.Refuse(opCreateCQ, unix.EINVAL, "comp_vector must be below %d", compVectors)
	}
	if in.Channel >= 0 {
		id, _ := r.thread.File(int(in.Channel))
		if c.completions.file = r.channels[id]; c.completions.file == nil {
			return out, cause.Refuse(opCreateCQ, unix.EBADF, "descriptor %d is no completion channel of this context", in.Channel)
		}
	}
	c.CQ, err = r.ctx.NewCQ(hca.CQConfig{Depth: int(in.Depth), OnCompletion: c.completions.postCompletion, OnEvent: c.events.postAsync})
	if err != nil {
		return out, err
	}
	ring, handle, channel := rxe.RingOf(c.HW().Queue), r.cqs.add(c), cmp.Or(c.completions.file, new(eventFile)).number
	c.direct = r.direct.AddCQ(direct.Handle(handle), c.HW(), in.Cookie, channel, &c.completions.posted)
	return createCQResponse{abi.CreateCQResp{Handle: handle, Depth: uint32(ring.Cap())}, mapInfo(ring)}, nil
}

func (r *request) createCQEx(in *abi.CreateCQEx) (response[extended[abi.CreateCQResp], abi.MapInfo], error) {
	if in.CompMask != 0 || in.Flags != 0 {
		return extend(createCQResponse{}, cause.Refuse(opCreateCQ, unix.EOPNOTSUPP, "timestamps and ignoring overruns are not supported"))
	}
	return extend(r.createCQ(&abi.CreateCQ{CQInit: in.CQInit}))
}

func (r *request) resizeCQ(in *abi.HandleArgs) (out response[uint64, abi.MapInfo], err error) {
	_, hw, err := use[*hca.CQ](&r.cqs, in.Handle, "resize CQ")
	if err != nil {
		return out, err
	}
	err = hw.Resize(int(in.Arg))
	out.core, out.driver = uint64(hw.Queue.Cap()), mapInfo(rxe.RingOf(hw.Queue))
	return out, err
}

func (r *request) notifyCQ(in *abi.NotifyCQ) error {
	c, hw, err := use[*hca.CQ](&r.cqs, in.Handle, "arm CQ")
	if err != nil {
		return err
	}
	if r.device.Host.Fault == nil {
		c.direct.GrantArming()
	}
	if in.SolicitedOnly != 0 {
		hw.Arm(hca.ArmSolicited)
	} else {
		hw.Arm(hca.ArmNext)
	}
	return nil
}

func (r *request) destroyCQ(in *abi.HandleArgs) (abi.DestroyCQResp, error) {
	c, err := destroy(&r.cqs, in.Handle)
	if err != nil {
		return abi.DestroyCQResp{}, err
	}
	c.direct.Remove()
	return abi.DestroyCQResp{CompletionEvents: c.completions.withdraw(), AsyncEvents: c.events.withdraw()}, nil
}
