//go:build linux

package ucma

// This file has the commands that make, move, set up and end ids and memberships.

import (
	"cmp"
	"encoding/binary"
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

func (r *request) setOption(in *abi.CMOptionArgs) error {
	const op, levelID, levelIB, optionPaths = "set an option", 0, 1, 1
	if in.Len > maxCommand {
		return cause.Refuse(op, unix.EINVAL, "no option has %d bytes", in.Len)
	}
	value := make([]byte, in.Len)
	if err := r.In(value, in.Value); err != nil {
		return err
	}
	return r.withContext(in.ID, func(e *context) error {
		sizes := []int{1, 4, 4, 1}
		switch {
		case in.Level == levelIB && in.Name == optionPaths:
			return e.setPaths(value)
		case in.Level != levelID || int(in.Name) >= len(sizes):
			return cause.Refuse(op, unix.ENOSYS, "there is no option %d at level %d", in.Name, in.Level)
		case len(value) != sizes[in.Name]:
			return cause.Refuse(op, unix.EINVAL, "option %d has %d bytes, not %d", in.Name, sizes[in.Name], len(value))
		}
		o, set := e.Options, slices.Max(value) != 0
		switch in.Name {
		case 0:
			o.TOS = value[0]
		case 1:
			o.ReuseAddr = set
		case 2:
			o.FamilyOnly = &set
		default:
			o.AckTimeout = new(ib.AckTimeout(value[0]))
		}
		return e.SetOptions(o)
	})
}

// setPaths takes the primary path and, unlike Linux, also an alternate one.
func (e *context) setPaths(value []byte) error {
	var primary, alternate []wire.PathRecord
	size := binary.Size(abi.PathRecData{})
	for b := range slices.Chunk(value, size) {
		data := abi.Decode[abi.PathRecData](b)
		if path := wire.Unpack[wire.PathRecord](data.Record[:]); data.Flags == abi.PathPrimary {
			primary = append(primary, path)
		} else if data.Flags&abi.PathAlternate != 0 {
			alternate = append(alternate, path)
		}
	}
	if len(value)%size != 0 || primary == nil {
		return cause.Refuse("set a path", unix.EINVAL, "there is no primary path for both ways")
	}
	return e.SetPaths(append(primary[:1], alternate[:min(1, len(alternate))]...))
}

func (r *request) joinIP(in *abi.CMJoinIPArgs) error {
	args := abi.CMJoinArgs{Response: in.Response, Cookie: in.Cookie, ID: in.ID}
	_, size := parseAddr(in.Addr[:])
	copy(args.Addr[:], in.Addr[:])
	args.Size = uint16(size)
	return r.join(&args)
}

func (r *request) join(in *abi.CMJoinArgs) error {
	const op = "join a group"
	addr, size := parseAddr(in.Addr[:])
	if size != int(in.Size) || in.Flags > 1 {
		return cause.Refuse(op, unix.EINVAL, "the address's size must be its family's, and the flags 0 or 1")
	}
	if err := r.checkRoom(op); err != nil {
		return err
	}
	return r.withContext(in.ID, func(e *context) (err error) {
		g := &multicast{userHandle: r.newHandle(in.Cookie), ctx: e}
		if err = r.respond(in.Response, abi.Encode(g.number), 0); err == nil {
			g.Membership, err = e.Join(addr, []wire.JoinState{wire.FullMember, wire.SendOnlyFullMember}[in.Flags])
		}
		if err == nil {
			r.multicasts[g.number] = g
		}
		return err
	})
}

func (r *request) leave(in *abi.CMAsk) error {
	g := r.multicasts[in.ID]
	if g == nil {
		return cause.Refuse("leave a group", unix.ENOENT, "membership %d is not of this channel", in.ID)
	}
	g.Leave()
	delete(r.multicasts, in.ID)
	r.withdraw(func(ev event) bool { return ev.multicast == g })
	return r.respond(in.Response, abi.Encode(g.reported), 0)
}
