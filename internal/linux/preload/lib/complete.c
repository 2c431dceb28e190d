/* Counting what has been done, and reporting it in completions and events. */
#include <fcntl.h>

#include "guard.h"
#include "owner.h"

/* The sizes of the extended transport headers, and of the words that ports count. */
enum { RETH = 16, AETH = 4, IMM_DT = 4, ATOMIC_ETH = 28, ATOMIC_ACK_ETH = 8, WORD = 4 };

/* count_message adds what a message's packets would have added to the PSNs and to the ports' counters. */
static void count_message(const struct vb_slot *s, const struct request *r, uint32_t length, struct vb_totals *sum)
{
	uint64_t packets = length ? ((length - 1) >> s->mtu_shift) + 1 : 1;
	uint64_t payload = (length + WORD - 1) / WORD * WORD;
	uint64_t out_packets, back_packets;
	uint64_t out_bytes, back_bytes; /* beside the headers that every packet has */
	if (is_read_or_atomic(r)) {
		uint64_t aeths = packets > 1 ? 2 : 1; /* in the first response and in the last */
		if (is_atomic(r))
			sum->atomics++;
		else
			sum->reads++;
		out_packets = 1;
		out_bytes = is_atomic(r) ? ATOMIC_ETH : RETH;
		back_packets = packets;
		back_bytes = aeths * AETH + (is_atomic(r) ? ATOMIC_ACK_ETH : payload);
	} else {
		if (is_write(r))
			sum->writes++;
		out_packets = packets;
		out_bytes = (is_write(r) ? RETH : 0) + (has_imm(r) ? IMM_DT : 0) + payload;
		back_packets = s->reliable ? (packets - 1) / VB_BURST_PACKETS + 1 : 0;
		back_bytes = back_packets * AETH;
	}
	sum->messages++;
	sum->psns += (uint32_t)packets;
	sum->out_packets += out_packets;
	sum->out_words += (out_packets * s->out_overhead + out_bytes) / WORD;
	sum->back_packets += back_packets;
	sum->back_words += (back_packets * s->back_overhead + back_bytes) / WORD;
}

/* length_of returns that of one request of a batch. */
static uint32_t length_of(const struct request *r, uint32_t i)
{
	return r->opcode == VB_WRITE && r->length > 0 ? (uint32_t)r->remote[i].iov_len : r->length;
}

void vb_record(struct owner *o, const struct request *r)
{
	static const enum vb_wc_opcode wc_opcodes[] = {
		[VB_WRITE] = VB_WC_WRITE,
		[VB_WRITE_IMM] = VB_WC_WRITE,
		[VB_SEND] = VB_WC_SEND,
		[VB_SEND_IMM] = VB_WC_SEND,
		[VB_READ] = VB_WC_READ,
		[VB_COMPARE_SWAP] = VB_WC_COMPARE_SWAP,
		[VB_FETCH_ADD] = VB_WC_FETCH_ADD,
	};
	const struct vb_slot *s = o->slot;
	struct vb_journal *j = o->journal;
	atomic_store_explicit(&j->executed, r->count, memory_order_release); /* first: "At most once" */

	struct vb_totals *sum = begin_totals(o);
	for (uint32_t i = 0; i < r->count; i++)
		count_message(s, r, length_of(r, i), sum);

	const volatile struct vb_send_wqe *last = entry(&o->sends, r->count - 1);
	uint32_t length = length_of(r, r->count - 1);
	j->needs_send_wc = r->flags & VB_SIGNALED || s->signal_all;
	j->solicited = r->flags & VB_SOLICITED;
	j->send_wc = (struct vb_wc){
		.id = last->id,
		.op = wc_opcodes[r->opcode],
		.len = length,
		.qp = s->qpn,
		.port = s->port,
	};
	struct vb_wc *recv = &j->recv_cqe.wc;
	*recv = s->recv_wc;
	recv->id = r->recv_id;
	recv->op = is_send(r) ? VB_WC_RECV : VB_WC_RECV_WRITE_IMM;
	recv->len = length + (is_ud(s) ? VB_GRH_SIZE : 0);
	recv->payload_length = r->payload_length;
	if (has_imm(r)) {
		recv->flags = VB_WITH_IMM;
		recv->imm = last->imm;
	}
}

/* stored_size returns how much of an entry a completion fills, with its payload. */
static size_t stored_size(const struct vb_wc *wc)
{
	if (wc->payload_length == 0)
		return sizeof *wc;
	size_t words = (wc->payload_length + sizeof(uint64_t) - 1) / sizeof(uint64_t);
	return offsetof(struct vb_cqe, payload) + words * sizeof(uint64_t);
}

/* store_completion stores one of the journal's, to where the journal's first iovec points. */
static bool store_completion(const struct owner *o, struct vb_wc *to, const struct vb_wc *wc, size_t size)
{
	if (vb_restartable_store(to, wc, size, &o->journal->state, o->state))
		return true;
	return SYSCALL(preadv, o->device->fd, o->journal->iov, 1, arena_offset_of(o, wc)) == (vb_result)size;
}

/* What differs between a request's two completions. */
struct completion {
	const struct vb_wc *wc; /* in the journal */
	bool solicited;
	struct queue *cq;
	struct vb_arena *arena; /* that has the CQ */
	const struct vb_event_route *route;
	enum vb_stage pushing, notifying, done;
	enum vb_fd_role arena_role, pipe_role;
};

/* push adds a completion to its CQ. */
static bool push(struct owner *o, const struct completion *c)
{
	struct queue *cq = c->cq;
	prefetch_for_write(cq->adapter);
	if (!lock_queue(o, cq))
		return false;
	int64_t ahead = program_ahead(cq);
	bool corrupt_or_full = ahead < 0 || ahead == 1;
	size_t size = stored_size(c->wc);
	o->journal->iov[0] = (struct iovec){.iov_base = entry(cq, 0), .iov_len = size};
	if (corrupt_or_full || !enter_stage(o, c->pushing)) {
		unlock_queue(cq, 0);
		return false;
	}
	/* In this stage an unlocked CQ means that the completion is in it, so on failure it stays locked. */
	bool pushed = store_completion(o, entry(cq, 0), c->wc, size) && unlock_queue(cq, 1);
	prefetch_entry(cq, cq->index + 1, size);
	return pushed;
}

/* deliver_event splices the cookie of a CQ that the owner has disarmed into its channel. */
static bool deliver_event(struct owner *o, const struct completion *c, int arena, int pipe)
{
	struct vb_totals *sum = begin_totals(o);
	if (c->pushing == VB_PUSHING_SEND)
		sum->send_events++;
	else
		sum->recv_events++;
	vb_offset *cookie = &o->journal->event_offset;
	vb_result spliced = SYSCALL(splice, arena, cookie, pipe, NULL, sizeof(uint64_t), SPLICE_F_NONBLOCK);
	return spliced > 0 && commit(o, c->done);
}

static vb_offset cookie_offset(uint32_t cq)
{
	return VB_CQ_STATES_OFFSET + cq * sizeof(struct vb_cq_state) + offsetof(struct vb_cq_state, cookie);
}

/* notify raises the CQ's event if it is armed ("One event"). */
static bool notify(struct owner *o, const struct completion *c)
{
	struct vb_cq_state *cq = vb_cq_state(c->arena, c->route->cq);
	if (!cq)
		return false;
	enum vb_arm least = c->solicited ? VB_ARM_SOLICITED : VB_ARM_NEXT;
	for (;;) {
		vb_arming arming = cq->arming;
		if ((arming & VB_ARM_MASK) < least)
			return enter_stage(o, c->done);
		int arena = c->route->arena;
		int pipe = c->route->pipe;
		if (arena == VB_NO_DESCRIPTOR || pipe == VB_NO_DESCRIPTOR) {
			if (c->route->channel)
				o->missing_fd = arena == VB_NO_DESCRIPTOR ? c->arena_role : c->pipe_role;
			return false;
		}
		o->journal->event_offset = cookie_offset(c->route->cq);
		if (!enter_stage(o, c->notifying))
			return false;
		vb_arming disarmed = (arming | VB_ARM_MASK) + 1; /* the carry adds one to the count */
		if (atomic_compare_exchange_strong(&cq->arming, &arming, disarmed))
			return deliver_event(o, c, arena, pipe);
		if (!enter_stage(o, c->pushing)) /* someone else has armed or disarmed it, so look again */
			return false;
	}
}

static bool complete_recv(struct owner *o)
{
	struct completion c = {
		.wc = &o->journal->recv_cqe.wc,
		.solicited = o->journal->solicited,
		.cq = &o->recv_cq,
		.arena = &o->peer->arena,
		.route = &o->slot->recv_events,
		.pushing = VB_PUSHING_RECV,
		.notifying = VB_NOTIFYING_RECV,
		.done = VB_RECV_DONE,
		.arena_role = VB_ROLE_RECV_ARENA,
		.pipe_role = VB_ROLE_RECV_PIPE,
	};
	if (!push(o, &c))
		return false;
	unlock_queue(&o->recvs, 0); /* a datagram has kept it locked */
	return notify(o, &c);
}

static bool complete_send(struct owner *o)
{
	struct completion c = {
		.wc = &o->journal->send_wc,
		.cq = &o->send_cq,
		.arena = &o->device->arena,
		.route = &o->slot->send_events,
		.pushing = VB_PUSHING_SEND,
		.notifying = VB_NOTIFYING_SEND,
		.done = VB_IDLE,
		.arena_role = VB_ROLE_SEND_ARENA,
		.pipe_role = VB_ROLE_SEND_PIPE,
	};
	return push(o, &c) && notify(o, &c);
}

bool vb_complete(struct owner *o)
{
	if (o->journal->needs_recv_wc && !complete_recv(o))
		return false;
	if (o->journal->needs_send_wc)
		return complete_send(o);
	return enter_stage(o, VB_IDLE);
}
