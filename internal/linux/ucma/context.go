//go:build linux

package ucma

import (
	"maps"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/core/rdmacm"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/linux/abi"
	"github.com/verbena-ib/verbena/internal/wire"
)

// context is an rdma_cm_id that a program owns. It is Linux's struct ucma_context.
type context struct {
	userHandle
	*rdmacm.ID
	file    *file
	backlog uint32 // how many more connection requests a listener may queue
}

// maxIDs bounds the contexts and multicasts of one file.
const maxIDs = 1 << 17

func (f *file) checkRoom(op string) error {
	if len(f.contexts)+len(f.multicasts) >= maxIDs {
		return cause.Refuse(op, unix.ENOMEM, "a channel has at most %d ids and groups", maxIDs)
	}
	return nil
}

// newContext makes an id one of the file's, and has the id's events queued there.
func (f *file) newContext(id *rdmacm.ID, cookie abi.Cookie) *context {
	ctx := &context{userHandle: f.newHandle(cookie), ID: id, file: f}
	f.contexts[ctx.number] = ctx
	id.Handler = ctx.queueEvent
	id.BacklogHasRoom = func() bool { return ctx.backlog > 0 }
	return ctx
}

// context returns the context that a command names.
func (f *file) context(number abi.CMID) (*context, error) {
	ctx := f.contexts[number]
	if ctx == nil {
		return nil, cause.Refuse(opCommand, unix.ENOENT, "id %d is not of this channel", number)
	}
	return ctx, nil
}

// transportOf returns the transport of a new id. Only the IB port space lets the program choose.
func transportOf(space rdmacm.Space, qpType ib.QPType) (transport wire.Transport, ok bool) {
	switch space {
	case rdmacm.SpaceTCP:
		return wire.RC, true
	case rdmacm.SpaceUDP, rdmacm.SpaceIPoIB:
		return wire.UD, true
	case rdmacm.SpaceIB:
		switch qpType {
		case 0, ib.RC: // librdmacm leaves the type at 0 for RC
			return wire.RC, true
		case ib.UC:
			return wire.UC, true
		case ib.UD:
			return wire.UD, true
		}
	}
	return 0, false
}

func (r *request) createID(in *abi.CMCreateIDArgs) error {
	const op = "create id"
	space := rdmacm.Space(in.Space)
	transport, ok := transportOf(space, ib.QPType(in.QPType))
	if !ok {
		return cause.Refuse(op, unix.EINVAL,
			"there is no port space %#x with QPs of type %d", in.Space, in.QPType)
	}
	if err := r.checkRoom(op); err != nil {
		return err
	}
	if err := r.host.Check(nil, r.owner, op); err != nil {
		return err
	}
	ctx := r.newContext(r.host.NewID(r.owner, space, transport, nil), in.Cookie)
	if err := r.respond(in.Response, abi.Encode(ctx.number)); err != nil {
		ctx.destroy()
		return err
	}
	return nil
}

// destroy destroys the id with its multicasts and its unread events. For a listener, that includes
// the ids of the connection requests that the program has not read.
func (ctx *context) destroy() {
	f := ctx.file
	ctx.Destroy()
	delete(f.contexts, ctx.number)
	maps.DeleteFunc(f.multicasts, func(_ abi.CMID, mc *multicast) bool { return mc.ctx == ctx })
	unread := f.withdraw(func(ev event) bool { return ev.ctx == ctx || ev.child == ctx })
	for _, ev := range unread {
		if ev.child != nil && ev.child != ctx {
			ev.child.destroy()
		}
	}
}

func (r *request) destroyID(in *abi.CMDestroyIDArgs) error {
	ctx, err := r.context(in.ID)
	if err != nil {
		return err
	}
	ctx.destroy()
	return r.respond(in.Response, abi.Encode(ctx.reported))
}

// migrateID moves an id from another event channel to this one, with its multicasts and its unread
// events.
func (r *request) migrateID(in *abi.CMMigrateIDArgs) error {
	from, ok := r.DeviceOf(r.Caller, int(in.FD)).(*file)
	if !ok {
		return cause.Refuse("migrate id", unix.EINVAL, "descriptor %d is no event channel", in.FD)
	}
	ctx, err := from.context(in.ID)
	if err != nil {
		return err
	}
	events := from.withdraw(func(ev event) bool { return ev.ctx == ctx })
	ctx.moveTo(r.file)
	for _, ev := range events {
		if ev.child != nil {
			ev.child.moveTo(r.file)
		}
	}
	// The two files may be the same one, so this must not range over the map itself.
	for _, mc := range slices.Collect(maps.Values(from.multicasts)) {
		if mc.ctx == ctx {
			delete(from.multicasts, mc.number)
			r.multicasts[mc.number] = mc
		}
	}
	r.setEvents(append(r.events, events...))
	// Linux does not check the size of this response's buffer.
	return r.CopyOut(abi.Encode(ctx.reported), in.Response)
}

func (ctx *context) moveTo(f *file) {
	delete(ctx.file.contexts, ctx.number)
	f.contexts[ctx.number] = ctx
	ctx.file = f
}
