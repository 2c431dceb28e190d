//go:build linux

package ucma

// This file has the commands that make, move, set up and end ids and memberships.

import (
	"cmp"
	"maps"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/core/rdmacm"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/linux/abi"
	"github.com/verbena-ib/verbena/internal/wire"
)

// maxIDs bounds the ids and memberships of one file.
const maxIDs = 1 << 17

func (f *file) checkRoom(op string) error {
	if len(f.contexts)+len(f.multicasts) >= maxIDs {
		return cause.Refuse(op, unix.ENOMEM, "a channel has at most %d ids and groups", maxIDs)
	}
	return nil
}

func (r *request) createID(in *abi.CMCreateIDArgs) error {
	const op = "create id"
	space, transport, known := rdmacm.Space(in.Space), wire.RC, true
	switch space {
	case rdmacm.SpaceTCP:
	case rdmacm.SpaceUDP, rdmacm.SpaceIPoIB:
		transport = wire.UD
	case rdmacm.SpaceIB: // librdmacm leaves the type at 0, for RC
		transport, known = map[ib.QPType]wire.Transport{0: wire.RC, ib.RC: wire.RC, ib.UC: wire.UC, ib.UD: wire.UD}[ib.QPType(in.QPType)]
	default:
		known = false
	}
	if !known {
		return cause.Refuse(op, unix.EINVAL, "there is no port space %#x with QPs of type %d", in.Space, in.QPType)
	}
	if err := cmp.Or(r.checkRoom(op), r.host.Check(nil, r.owner, op)); err != nil {
		return err
	}
	e := r.newContext(r.host.NewID(r.owner, space, transport, nil), in.Cookie)
	err := r.respond(in.Response, abi.Encode(e.number), 0)
	if err != nil {
		e.destroy()
	}
	return err
}

// destroy destroys an id, and with it the requests that the program has not heard of.
func (e *context) destroy() {
	f := e.file
	e.Destroy()
	delete(f.contexts, e.number)
	maps.DeleteFunc(f.multicasts, func(_ abi.CMID, g *multicast) bool { return g.ctx == e })
	for _, ev := range f.withdraw(func(ev event) bool { return ev.ctx == e || ev.child == e }) {
		if ev.child != nil && ev.child != e {
			ev.child.destroy()
		}
	}
}

func (r *request) destroyID(in *abi.CMAsk) error {
	return r.withContext(in.ID, func(e *context) error {
		e.destroy()
		return r.respond(in.Response, abi.Encode(e.reported), 0)
	})
}

// migrateID moves an id here from another channel, with its unread events.
func (r *request) migrateID(in *abi.CMAsk) error {
	from, ok := r.DeviceOf(r.Caller, int(int32(in.Arg))).(*file)
	if !ok {
		return cause.Refuse("migrate id", unix.EINVAL, "descriptor %d is no event channel", int32(in.Arg))
	}
	return from.withContext(in.ID, func(e *context) error {
		moved := []*context{e}
		events := from.withdraw(func(ev event) bool { return ev.ctx == e })
		for _, ev := range events {
			if ev.child != nil {
				moved = append(moved, ev.child)
			}
		}
		for _, m := range moved {
			delete(from.contexts, m.number)
			r.contexts[m.number], m.file = m, r.file
		}
		for _, g := range slices.Collect(maps.Values(from.multicasts)) {
			if g.ctx == e {
				delete(from.multicasts, g.number)
				r.multicasts[g.number] = g
			}
		}
		r.setEvents(append(r.events, events...))
		r.outSize = max(r.outSize, 4) // Linux does not look at the room here
		return r.respond(in.Response, abi.Encode(e.reported), 0)
	})
}

type context struct {
	userHandle
	*rdmacm.ID
	file    *file
	backlog uint32 // the room that a listener has left
}

func (f *file) newContext(id *rdmacm.ID, cookie abi.Cookie) *context {
	e := &context{userHandle: f.newHandle(cookie), ID: id, file: f}
	f.contexts[e.number], id.Handler, id.Room = e, e.queueEvent, func() bool { return e.backlog > 0 }
	return e
}

// withContext runs a function on one of the file's ids.
func (f *file) withContext(number abi.CMID, run func(*context) error) error {
	if e := f.contexts[number]; e != nil {
		return run(e)
	}
	return cause.Refuse(opCommand, unix.ENOENT, "id %d is not of this channel", number)
}
