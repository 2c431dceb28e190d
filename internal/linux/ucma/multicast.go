//go:build linux

package ucma

import (
	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/core/rdmacm"
	"github.com/verbena-ib/verbena/internal/linux/abi"
	"github.com/verbena-ib/verbena/internal/wire"
)

// multicast is an id's membership of a multicast group. It is Linux's struct ucma_multicast.
type multicast struct {
	userHandle
	*rdmacm.Membership
	ctx *context
}

// joinSendOnly is RDMA_MC_JOIN_FLAG_SENDONLY_FULLMEMBER. The only other join_flags is 0, for a full
// member.
const joinSendOnly = 1

// joinIP is the older form of join, for IP addresses only.
func (r *request) joinIP(in *abi.CMJoinIPArgs) error {
	_, size := parseAddr(in.Addr[:])
	args := abi.CMJoinArgs{Response: in.Response, Cookie: in.Cookie, ID: in.ID, Size: uint16(size)}
	copy(args.Addr[:], in.Addr[:])
	return r.join(&args)
}

func (r *request) join(in *abi.CMJoinArgs) error {
	const op = "join a group"
	addr, size := parseAddr(in.Addr[:])
	if size != int(in.Size) || in.Flags > joinSendOnly {
		return cause.Refuse(op, unix.EINVAL, "the address's size must be its family's, and the flags 0 or 1")
	}
	if err := r.checkRoom(op); err != nil {
		return err
	}
	ctx, err := r.context(in.ID)
	if err != nil {
		return err
	}
	state := wire.FullMember
	if in.Flags == joinSendOnly {
		state = wire.SendOnlyFullMember
	}
	// Responding first leaves no join to undo if the response's pointer is bad.
	mc := &multicast{userHandle: r.newHandle(in.Cookie), ctx: ctx}
	if err := r.respond(in.Response, abi.Encode(mc.number)); err != nil {
		return err
	}
	mc.Membership, err = ctx.Join(addr, state)
	if err != nil {
		return err
	}
	r.multicasts[mc.number] = mc
	return nil
}

func (r *request) leave(in *abi.CMDestroyIDArgs) error {
	mc := r.multicasts[in.ID]
	if mc == nil {
		return cause.Refuse("leave a group", unix.ENOENT, "membership %d is not of this channel", in.ID)
	}
	mc.Leave()
	delete(r.multicasts, in.ID)
	r.withdraw(func(ev event) bool { return ev.multicast == mc })
	return r.respond(in.Response, abi.Encode(mc.reported))
}
