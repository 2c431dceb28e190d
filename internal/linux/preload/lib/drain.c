/* Becoming the owner of a QP's journal, and carrying out the requests on its send queue. */
#include "idle.h"
#include "owner.h"

/* run_request carries out what is at the head of the send queue, which is locked, and unlocks it. */
static bool run_request(struct owner *o)
{
	struct iovec remote[1 + VB_MAX_SGES];
	struct request r = {.count = 1, .local = o->journal->iov + 1, .remote = remote + 1};
	bool committed = false;
	if (vb_check(o, &r) && vb_copy(o, &r)) {
		vb_record(o, &r);
		committed = commit(o, VB_COPIED);
		if (!committed) /* the engine is revoking the grant, and unlocks the queues ("Filled receive") */
			return false;
	}
	if (committed && is_ud(o->slot)) /* it stays locked until the completion is in ("Receive order") */
		advance_queue(&o->recvs);
	else
		unlock_queue(&o->recvs, committed ? 1 : 0);
	unlock_queue(&o->sends, committed ? r.count : 0);
	/* The provider fills this one next. */
	prefetch_entry(&o->sends, o->sends.index + r.count, sizeof(struct vb_send_wqe) + sizeof(struct vb_sge));
	return committed && vb_complete(o);
}

enum queue_kind { WORK_QUEUE, COMPLETION_QUEUE };

static bool map_queue(struct queue *q, struct vb_arena *arena, const struct vb_ring *ring, enum queue_kind kind)
{
	struct vb_queue *shared = vb_queue(arena, ring);
	if (!shared)
		return false;
	*q = (struct queue){
		.ring = ring,
		.shared = shared,
		.adapter = kind == COMPLETION_QUEUE ? &shared->producer : &shared->consumer,
		.program = kind == COMPLETION_QUEUE ? &shared->consumer : &shared->producer,
	};
	return true;
}

/* load_grant finds the peer and the four queues that the slot names. */
static bool load_grant(struct owner *o, struct vb_qp_local *local)
{
	const struct vb_slot *s = o->slot;
	o->tag = s->tag;
	if (!o->tag) /* it has just been revoked */
		return false;
	o->peer = vb_peer(o->device, local, s->peer);
	return o->peer &&
	       map_queue(&o->sends, &o->device->arena, &s->sends, WORK_QUEUE) &&
	       map_queue(&o->send_cq, &o->device->arena, &s->send_cq, COMPLETION_QUEUE) &&
	       map_queue(&o->recvs, &o->peer->arena, &s->recvs, WORK_QUEUE) &&
	       map_queue(&o->recv_cq, &o->peer->arena, &s->recv_cq, COMPLETION_QUEUE);
}

static bool is_empty(const struct queue *q)
{
	return q->program->index == q->adapter->index;
}

/* await_receive gives a receiver that has fallen behind a chance to catch up, and reports whether
 * to try again. The engine would need a core to send the RNR NAK, and might take the receiver's. */
static bool await_receive(struct owner *o)
{
	enum { TIMEOUT_US = 100 };
	if (!o->lacks_receive || !o->slot->reliable)
		return false;
	o->lacks_receive = false;
	int64_t deadline = vb_microseconds() + TIMEOUT_US;
	while (is_empty(&o->recvs)) {
		if (vb_microseconds() > deadline)
			return false;
		vb_pause();
	}
	return o->journal->state == o->state; /* else the grant has been revoked */
}

/* run_queue works until the send queue is empty, or else fails. */
static bool run_queue(struct owner *o)
{
	while (!is_empty(&o->sends)) {
		if (!lock_queue(o, &o->sends))
			return false;
		if (program_ahead(&o->sends) <= 0) {
			unlock_queue(&o->sends, 0);
			return false;
		}
		if (!run_request(o) && !await_receive(o))
			return false;
	}
	return true;
}

enum claim { CLAIMED, OWNED_BY_ANOTHER, NOT_GRANTED };

/* claim_journal tries to make a thread the journal's owner. */
static enum claim claim_journal(struct owner *o, pid_t thread)
{
	for (;;) {
		vb_state state = o->journal->state;
		if (!(state & VB_GRANTED))
			return NOT_GRANTED;
		if (state & VB_OWNER_MASK) {
			/* If that owner has not let go by this fence, it will see our request when it has
			 * ("No lost doorbell"). */
			atomic_thread_fence(memory_order_seq_cst);
			if ((o->journal->state & VB_OWNER_MASK) == (state & VB_OWNER_MASK))
				return OWNED_BY_ANOTHER;
			continue;
		}
		if (state & VB_STAGE_MASK) /* the last owner has left a request for the engine to finish */
			return NOT_GRANTED;
		o->state = state | (vb_state)thread << VB_OWNER_SHIFT;
		if (atomic_compare_exchange_strong(&o->journal->state, &state, o->state))
			return CLAIMED;
	}
}

enum vb_outcome vb_drain(struct vb_device *device, const struct vb_qp *qp)
{
	pid_t thread = vb_thread(device);
	if (!thread || !qp->journal || !qp->local)
		return VB_DECLINED;
	struct owner o; /* not cleared, since this runs for every post and load_grant sets the rest */
	o.device = device;
	o.canary = 0;
	o.slot_number = qp->slot_number;
	o.slot = qp->slot;
	o.journal = qp->journal;
	do {
		enum claim claim = claim_journal(&o, thread);
		if (claim != CLAIMED)
			return claim == OWNED_BY_ANOTHER ? VB_DRAINED : VB_NO_GRANT;
		o.missing_fd = VB_ROLE_NONE;
		o.lacks_receive = false;
		bool emptied = load_grant(&o, qp->local) && run_queue(&o);
		atomic_fetch_and(&o.journal->state, ~VB_OWNER_MASK);
		if (o.missing_fd != VB_ROLE_NONE)
			vb_open_private_fd(device, qp->slot_number, o.missing_fd);
		if (!emptied)
			return VB_DECLINED;
	} while (!is_empty(&o.sends)); /* another thread may have left us its request */
	return VB_DRAINED;
}
