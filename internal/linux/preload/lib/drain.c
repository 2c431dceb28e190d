/* Taking turns at send queues. */
#include "owner.h"

/* carry_out does what is at the head of the send queue, which is held. */
static bool carry_out(struct turn *t)
{
	struct iovec remote[1 + VB_MAX_SGES];
	struct request r = {.count = 1, .local = t->journal->iov + 1, .remote = remote + 1};
	bool landed = vb_plan(t, &r) && vb_copy(t, &r);
	if (landed)
		vb_record(t, &r);
	bool done = landed && commit(t, VB_COPIED);
	release(t, &t->recvs, done);
	release(t, &t->sends, done ? r.count : 0);
	return done && vb_complete(t);
}

static bool open_queue(struct queue *q, struct vb_arena *arena, const struct vb_ring *ring, bool is_cq)
{
	struct vb_queue *shared = vb_queue(arena, ring);
	if (shared)
		*q = (struct queue){
			.ring = ring, .shared = shared,
			.ours = is_cq ? &shared->producer : &shared->consumer,
			.theirs = is_cq ? &shared->consumer : &shared->producer,
		};
	return shared;
}

/* take_turn works until the send queue is empty, or until it has to give up. */
static bool take_turn(struct turn *t, struct vb_qp_local *sender)
{
	const struct vb_slot *s = t->slot;
	struct vb_arena *own = &t->device->arena;
	if (!(t->tag = s->tag) || !(t->peer = vb_peer(t->device, sender, s->peer)) ||
	    !open_queue(&t->sends, own, &s->sends, false) || !open_queue(&t->send_cq, own, &s->send_cq, true) ||
	    !open_queue(&t->recvs, &t->peer->arena, &s->recvs, false) || !open_queue(&t->recv_cq, &t->peer->arena, &s->recv_cq, true))
		return false;
	while (t->sends.theirs->index != t->sends.ours->index) {
		if (!hold(t, &t->sends))
			return false;
		if (gap(&t->sends) <= 0) {
			release(t, &t->sends, 0);
			return false;
		}
		if (!carry_out(t))
			return false;
	}
	return true;
}

enum vb_outcome vb_drain(struct vb_device *device, const struct vb_qp *qp)
{
	pid_t thread = vb_thread(device);
	if (!thread || !qp->journal || !qp->sender)
		return VB_DECLINED;
	struct turn t;
	t.device = device;
	t.canary = 0;
	t.number = qp->number;
	t.slot = qp->slot;
	t.journal = qp->journal;
	for (;;) {
		vb_state state = t.journal->state;
		if (state & VB_GRANTED && state >> 32) {
			/* An owner looks at the queue once more after letting go. If it has
			 * not let go by this fence, it will see our request then. */
			atomic_thread_fence(memory_order_seq_cst);
			if (t.journal->state >> 32 == state >> 32)
				return VB_DRAINED;
			continue;
		}
		if (!(state & VB_GRANTED) || state & VB_STAGE_MASK)
			return VB_NO_GRANT;
		t.state = state | (vb_state)thread << 32;
		if (!atomic_compare_exchange_strong(&t.journal->state, &state, t.state))
			continue;
		t.missed = VB_NEED_NOTHING;
		bool emptied = take_turn(&t, qp->sender);
		atomic_fetch_and(&t.journal->state, UINT32_MAX);
		if (t.missed != VB_NEED_NOTHING)
			vb_open_private_fd(device, qp->number, t.missed);
		if (!emptied || t.sends.theirs->index == t.sends.ours->index)
			return emptied ? VB_DRAINED : VB_DECLINED;
	}
}
