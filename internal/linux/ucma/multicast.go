//go:build linux

package ucma

import (
	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/core/rdmacm"
	"github.com/verbena-ib/verbena/internal/linux/abi"
	"github.com/verbena-ib/verbena/internal/wire"
)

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

type multicast struct {
	userHandle
	*rdmacm.Membership
	ctx *context
}
