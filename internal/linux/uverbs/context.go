//go:build linux

package uverbs

import (
	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/linux/abi"
	"github.com/verbena-ib/verbena/internal/linux/procmem"
	"github.com/verbena-ib/verbena/internal/linux/rxe"
)

// compVectors is as many as programs expect of a card. All are alike.
const compVectors = 16

func (r *request) getContext(*abi.NoArgs) (resp abi.GetContextResp, err error) {
	f := r.File
	if f.ctx != nil {
		return resp, cause.Refuse("open context", unix.EINVAL, "this descriptor already has one")
	}
	storage := &rxe.Storage{Arena: f.arena, AH: f.findAH, Evict: f.server.Direct.Evict}
	ctx, err := f.device.Open(device.Owner{PID: f.process.PID}, storage, f.deviceEvent)
	if err != nil {
		return resp, err
	}
	var async *eventFile
	var fd int
	if err = ctx.Check("open context"); err == nil {
		async, fd, err = r.newAsyncFile()
	}
	if err != nil {
		ctx.Close()
		return resp, err
	}
	ctx.Verbs = true
	f.ctx, f.async, f.channels = ctx, async, map[procmem.FileID]*eventFile{}
	f.pds, f.mrs = newHandleTable[device.PD](device.KindPD, f), newHandleTable[mr](device.KindMR, f)
	f.mws, f.ahs = newHandleTable[device.MW](device.KindMW, f), newHandleTable[device.AH](device.KindAH, f)
	f.cqs, f.srqs = newHandleTable[cq](device.KindCQ, f), newHandleTable[srq](device.KindSRQ, f)
	f.qps = newHandleTable[qp](device.KindQP, f)
	return abi.GetContextResp{AsyncFD: uint32(fd), CompVectors: compVectors}, nil
}

func (f *File) deviceEvent(event ib.EventType, port ib.PortNum) {
	switch event {
	case ib.EventLinkUp:
		return
	case ib.EventDeviceFatal:
		f.direct.Fail(unix.EIO)
		f.withdrawEvents()
		defer f.async.close()
	default:
	}
	f.async.post(abi.Encode(abi.AsyncEvent{Element: abi.Cookie(port), Type: uint32(event)}))
}

// withdrawEvents ends the events of the objects, and wakes whoever waits for one.
func (f *File) withdrawEvents() {
	for c := range f.cqs.all {
		c.completions.withdraw()
		c.events.withdraw()
	}
	for q := range f.qps.all {
		q.events.withdraw()
	}
	for s := range f.srqs.all {
		s.events.withdraw()
	}
	f.closeChannels()
}

// checkContext refuses a call before get_context, or once the adapter is gone.
func (r *request) checkContext(op string) error {
	if r.ctx == nil {
		return cause.Refuse(op, unix.EINVAL, "the device has no context yet")
	}
	return r.ctx.Check(op)
}
