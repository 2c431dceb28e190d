//go:build linux

package uverbs

import (
	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/linux/abi"
	"github.com/verbena-ib/verbena/internal/linux/direct"
	"github.com/verbena-ib/verbena/internal/linux/rxe"
)

// mapInfo tells the provider where in the device's file it can map a queue.
func mapInfo(r *rxe.Ring) abi.MapInfo {
	return abi.MapInfo{Offset: uint64(r.Offset), Size: uint32(r.Size())}
}

// cq is a completion queue, like Linux's struct ib_ucq_object.
type cq struct {
	*device.CQ
	direct      *direct.CQ
	completions eventSource // on its completion channel, if it has one
	events      eventSource // on the context's file of asynchronous events
}

type (
	createCQResponse   = response[abi.CreateCQResp, abi.MapInfo]
	createCQExResponse = response[extended[abi.CreateCQResp], abi.MapInfo]
	resizeCQResponse   = response[abi.ResizeCQResp, abi.MapInfo]
)

const opCreateCQ = "create CQ"

func (r *request) createCQ(in *abi.CreateCQ) (out createCQResponse, err error) {
	if in.Vector >= compVectors {
		return out, cause.Refuse(opCreateCQ, unix.EINVAL, "comp_vector must be below %d", compVectors)
	}
	c := &cq{
		completions: eventSource{cookie: in.Cookie},
		events:      eventSource{file: r.async, cookie: in.Cookie},
	}
	var channelNumber direct.Channel
	if in.Channel >= 0 {
		id, _ := r.thread.File(int(in.Channel)) // a bad descriptor matches no channel
		channel := r.channels[id]
		if channel == nil {
			return out, cause.Refuse(opCreateCQ, unix.EBADF,
				"descriptor %d is no completion channel of this context", in.Channel)
		}
		c.completions.file = channel
		channelNumber = channel.number
	}
	c.CQ, err = r.ctx.NewCQ(hca.CQConfig{
		Depth:        int(in.Depth),
		OnCompletion: c.completions.postCompletion,
		OnEvent:      c.events.postAsync,
	})
	if err != nil {
		return out, err
	}
	handle := r.cqs.add(c)
	c.direct = r.direct.AddCQ(direct.Handle(handle), c.HW(), in.Cookie, channelNumber, &c.completions.posted)
	r.notice = c.direct.CreatedNotice()
	ring := rxe.RingOf(c.HW().Queue)
	out.core = abi.CreateCQResp{Handle: handle, Depth: uint32(c.HW().Depth())}
	out.driver = mapInfo(ring)
	return out, nil
}

func (r *request) createCQEx(in *abi.CreateCQEx) (createCQExResponse, error) {
	if in.CompMask != 0 || in.Flags != 0 {
		return createCQExResponse{}, cause.Refuse(opCreateCQ, unix.EOPNOTSUPP,
			"timestamps and ignoring overruns are not supported")
	}
	out, err := r.createCQ(&abi.CreateCQ{CQInit: in.CQInit})
	return extend(out), err
}

func (r *request) resizeCQ(in *abi.ResizeCQ) (out resizeCQResponse, err error) {
	if c := r.cqs.find(in.Handle); c != nil && !c.Gone() {
		c.HW().StartHeld()
		r.server.net.Settle()
		if !r.cqLocked && c.direct.BeginResize() {
			r.notice = c.direct.LockNotice()
			return out, unix.EAGAIN
		}
		defer c.direct.EndResize()
	}
	_, hw, err := use[*hca.CQ](&r.cqs, in.Handle, "resize CQ")
	if err != nil {
		return out, err
	}
	if err := hw.Resize(int(in.Depth)); err != nil {
		return out, err
	}
	out.core.Depth = uint32(hw.Depth())
	out.driver = mapInfo(hw.Queue.(*rxe.CompletionQueue).ProvidersRing())
	return out, nil
}

// notifyCQ arms a CQ, as ibv_req_notify_cq does. It also lets the preloaded library arm the CQ by
// itself from now on, unless a fault hook is set on the host and has to see each call.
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
	return abi.DestroyCQResp{
		CompletionEvents: c.completions.withdraw(),
		AsyncEvents:      c.events.withdraw(),
	}, nil
}
