//go:build linux

package uverbs

import (
	"cmp"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/linux/abi"
	"github.com/verbena-ib/verbena/internal/linux/procmem"
	"github.com/verbena-ib/verbena/internal/linux/rxe"
)

// compVectors is the number of completion vectors: as many as programs expect of a real adapter.
// They all behave alike.
const compVectors = 16

const opOpenContext = "open context"

// getContext serves the write command that opens the file's context, and its file of asynchronous events.
func (r *request) getContext(*abi.NoArgs) (resp abi.GetContextResp, err error) {
	ctx, err := r.newContext()
	if err != nil {
		return resp, err
	}
	async, fd, err := r.newAsyncFile()
	if err != nil {
		ctx.Close()
		return resp, err
	}
	r.adoptContext(ctx, async)
	return abi.GetContextResp{AsyncFD: uint32(fd), CompVectors: compVectors}, nil
}

// getContextMethod serves UVERBS_METHOD_GET_CONTEXT, which ibv_open_device tries first. The context's events
// are dropped until allocAsyncEvent.
func (r *request) getContextMethod() error {
	err := cmp.Or(
		r.output(abi.AttrCompVectors, abi.Encode(uint32(compVectors))),
		r.output(abi.AttrCoreSupport, abi.Encode(uint64(abi.SupportsOptionalMRAccess))),
	)
	if err != nil {
		return err
	}
	ctx, err := r.newContext()
	if err != nil {
		return err
	}
	r.adoptContext(ctx, newClosedEventFile(&r.server.net.Loop))
	return nil
}

// allocAsyncEvent serves UVERBS_METHOD_ASYNC_EVENT_ALLOC. Linux allows a context several such files, of which
// libibverbs wants one.
func (r *request) allocAsyncEvent() error {
	const op = "create a file of asynchronous events"
	if err := r.checkContext(op); err != nil {
		return err
	}
	if r.async.isOpen() {
		return cause.Refuse(op, unix.EOPNOTSUPP, "the context already has one")
	}
	// Clearing the answer first finds a bad pointer before anything is created.
	if err := r.outputFD(abi.AttrAsyncEventFD, 0); err != nil {
		return err
	}
	async, fd, err := r.newAsyncFile()
	if err != nil {
		return err
	}
	r.async = async
	return r.outputFD(abi.AttrAsyncEventFD, fd)
}

func (r *request) newContext() (*device.Context, error) {
	f := r.File
	if f.ctx != nil {
		return nil, cause.Refuse(opOpenContext, unix.EINVAL, "this descriptor already has one")
	}
	storage := &rxe.Storage{Arena: f.arena, AH: f.findAH, Evict: f.server.Direct.Evict}
	ctx, err := f.device.Open(device.Owner{PID: f.process.PID}, storage, f.deviceEvent)
	if err != nil {
		return nil, err
	}
	if err := ctx.Check(opOpenContext); err != nil {
		ctx.Close()
		return nil, err
	}
	return ctx, nil
}

// adoptContext makes a new context the file's.
func (r *request) adoptContext(ctx *device.Context, async *eventFile) {
	f := r.File
	ctx.Verbs = true
	ctx.Locked = f.opener.locked
	f.ctx = ctx
	r.sanitizeContext()
	f.async = async
	f.channels = map[procmem.FileID]*eventFile{}
	f.pds = newHandleTable[device.PD](device.KindPD, f)
	f.mrs = newHandleTable[mr](device.KindMR, f)
	f.mws = newHandleTable[device.MW](device.KindMW, f)
	f.ahs = newHandleTable[device.AH](device.KindAH, f)
	f.cqs = newHandleTable[cq](device.KindCQ, f)
	f.srqs = newHandleTable[srq](device.KindSRQ, f)
	f.qps = newHandleTable[qp](device.KindQP, f)
}

// deviceEvent passes an asynchronous event of the adapter, or of one of its ports, to the program.
// The adapter's removal is the last event that the program gets.
func (f *File) deviceEvent(event ib.EventType, port ib.PortNum) {
	switch event {
	case ib.EventLinkUp:
		return // verbs has no such event
	case ib.EventDeviceFatal:
		f.direct.Fail(unix.EIO)
		f.withdrawEvents()
		defer f.async.close()
	default:
	}
	f.async.post(abi.Encode(abi.AsyncEvent{Element: abi.Cookie(port), Type: uint32(event)}))
}

// withdrawEvents discards the unread events of all objects, and closes the completion channels,
// which wakes the threads that wait on them.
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

// checkContext refuses an operation before get_context, or once the adapter has been removed.
func (r *request) checkContext(op string) error {
	if r.ctx == nil {
		return cause.Refuse(op, unix.EINVAL, "the device has no context yet")
	}
	return r.ctx.Check(op)
}
