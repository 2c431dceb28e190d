/* Counting what has been done, and reporting it in completions and events. */
#include <fcntl.h>

#include "owner.h"

/* count adds what a message's packets would have added to the PSNs and to the ports' counters. */
static void count(const struct vb_slot *s, const struct request *r, uint32_t length, struct vb_totals *sum)
{
	enum { RETH = 16, AETH = 4, IMM = 4, ATOMIC_ETH = 28, ATOMIC_ACK_ETH = 8 };
	uint64_t packets = length ? ((length - 1) >> s->mtu_shift) + 1 : 1;
	uint64_t padded = (length + 3) & ~3u;
	sum->messages++;
	sum->psns += packets;
	if (r->opcode >= VB_READ) {
		sum->out_packets++;
		sum->out_words += (s->out_overhead + (is_atomic(r) ? ATOMIC_ETH : RETH)) / 4;
		sum->back_packets += packets;
		sum->back_words += (packets * s->back_overhead + (packets > 1 ? 2 : 1) * AETH + (is_atomic(r) ? ATOMIC_ACK_ETH : padded)) / 4;
	} else {
		uint64_t acks = s->reliable ? (packets - 1) / VB_BURST_PACKETS + 1 : 0;
		sum->out_packets += packets;
		sum->out_words += (packets * s->out_overhead + !is_send(r) * RETH + has_imm(r) * IMM + padded) / 4;
		sum->back_packets += acks;
		sum->back_words += acks * (s->back_overhead + AETH) / 4;
	}
}

void vb_record(struct turn *t, const struct request *r)
{
	static const enum vb_wc_opcode ops[] = {VB_WC_WRITE, VB_WC_WRITE, VB_WC_SEND, VB_WC_SEND, VB_WC_READ, VB_WC_COMPARE_SWAP, VB_WC_FETCH_ADD};
	struct vb_journal *j = t->journal;
	atomic_store_explicit(&j->landed, r->count, memory_order_release);
	const volatile struct vb_send_wqe *wqe = entry(&t->sends, r->count - 1);
	struct vb_totals *sum = next_totals(t);
	uint32_t length = 0;
	for (uint32_t i = 0; i < r->count; i++) {
		length = r->opcode == VB_WRITE && r->length ? (uint32_t)r->remote[i].iov_len : r->length;
		count(t->slot, r, length, sum);
	}
	j->owes_send = r->flags & VB_SIGNALED || t->slot->signal_all;
	j->solicited = r->flags & VB_SOLICITED;
	j->send = (struct vb_wc){.id = wqe->id, .op = ops[r->opcode], .len = length, .qp = t->slot->qpn, .port = t->slot->port};
	j->recv = t->slot->recv;
	j->recv.id = r->recv_id;
	j->recv.op = is_send(r) ? VB_WC_RECV : VB_WC_RECV_WRITE_IMM;
	j->recv.len = length + (t->slot->ah ? GRH_SIZE : 0);
	if (has_imm(r)) {
		j->recv.flags = VB_WITH_IMM;
		j->recv.imm = wqe->imm;
	}
}

/* store_unless_revoked checks the grant and stores a completion in a restartable sequence,
 * which the kernel cuts short if the thread loses its core or gets a signal. */
static bool store_unless_revoked(const struct turn *t, struct vb_wc *to, const struct vb_wc *from)
{
#if defined(__x86_64__)
	_Static_assert(sizeof *to == 48, "three registers");
	void *area = vb_rseq_area();
	if (!area)
		return false;
	__asm__ goto(".pushsection .data.rel.ro, \"aw\"; .balign 32; 3: .long 0, 0; .quad 1f, 2f - 1f, 4f; .popsection\n"
		     "movups (%[from]), %%xmm0; movups 16(%[from]), %%xmm1; movups 32(%[from]), %%xmm2\n"
		     "lea 3b(%%rip), %%rax; mov %%rax, 8(%[area])\n"
		     "1: cmp %[expected], (%[state]); jne 4f\n"
		     "movups %%xmm0, (%[to]); movups %%xmm1, 16(%[to]); movups %%xmm2, 32(%[to])\n"
		     "2: jmp 5f\n"
		     ".byte 0x0f, 0xb9, 0x3d; .long 0x53053053\n" /* glibc's signature */
		     "4: jmp %l[cut_short]; 5:"
		     :
		     : [area] "r"(area), [from] "r"(from), [to] "r"(to), [state] "r"(&t->journal->state), [expected] "r"(t->state)
		     : "rax", "xmm0", "xmm1", "xmm2", "cc", "memory"
		     : cut_short);
	return true;
cut_short:
#endif
	(void)t, (void)to, (void)from;
	return false;
}

/* push adds one of the journal's completions to a CQ. */
static bool push(struct turn *t, struct queue *cq, enum vb_stage stage, const struct vb_wc *wc)
{
	will_write(cq->ours);
	if (!hold(t, cq))
		return false;
	int64_t ahead = gap(cq);
	t->journal->iov[0] = (struct iovec){entry(cq, 0), sizeof *wc};
	if (ahead < 0 || ahead == 1 || !enter(t, stage)) { /* 1 means full */
		release(t, cq, 0);
		return false;
	}
	/* In this stage a free ring means that the entry is in, so on failure it stays held. */
	bool pushed = (store_unless_revoked(t, entry(cq, 0), wc) || SYSCALL(preadv, t->device->fd, t->journal->iov, 1, offset_of(t, wc)) == sizeof *wc) &&
		      release(t, cq, 1);
	will_write(entry(cq, 1));
	return pushed;
}

/* One end's side of completing a request. */
struct ending {
	struct vb_arena *arena;
	const struct vb_notice *notice;
	enum vb_stage pushing, notifying, after;
	enum vb_need need_arena, need_pipe;
	bool solicited;
};

/* notify raises a CQ's event if it is armed. It uses splice, which moves an offset in the
 * journal as it delivers, so the engine can always tell whether it has. */
static bool notify(struct turn *t, const struct ending *e)
{
	struct vb_signal *signal = vb_signal(e->arena, e->notice->cq);
	if (!signal)
		return false;
	for (;;) {
		vb_arming arming = signal->arming;
		if ((arming & VB_ARM_MASK) < (e->solicited ? VB_ARM_SOLICITED : VB_ARM_NEXT))
			return enter(t, e->after);
		int arena = e->notice->arena, pipe = e->notice->pipe;
		if (arena == VB_NO_DESCRIPTOR || pipe == VB_NO_DESCRIPTOR) {
			if (e->notice->channel)
				t->missed = arena == VB_NO_DESCRIPTOR ? e->need_arena : e->need_pipe;
			return false;
		}
		t->journal->event = VB_SIGNALS_OFFSET + e->notice->cq * sizeof *signal + offsetof(struct vb_signal, cookie);
		if (!enter(t, e->notifying))
			return false;
		if (atomic_compare_exchange_strong(&signal->arming, &arming, (arming | VB_ARM_MASK) + 1)) {
			next_totals(t)->events[e->pushing == VB_PUSHING_SEND]++;
			return SYSCALL(splice, arena, &t->journal->event, pipe, NULL, sizeof signal->cookie, SPLICE_F_NONBLOCK) > 0 &&
			       commit(t, e->after);
		}
		if (!enter(t, e->pushing))
			return false;
	}
}

bool vb_complete(struct turn *t)
{
	struct vb_journal *j = t->journal;
	struct ending recv = {
		&t->peer->arena, &t->slot->recv_notice, VB_PUSHING_RECV, VB_NOTIFYING_RECV, VB_RECV_DONE,
		VB_NEED_RECV_ARENA, VB_NEED_RECV_PIPE, j->solicited,
	};
	struct ending send = {
		&t->device->arena, &t->slot->send_notice, VB_PUSHING_SEND, VB_NOTIFYING_SEND, VB_IDLE,
		VB_NEED_SEND_ARENA, VB_NEED_SEND_PIPE, false,
	};
	if (j->owes_recv && !(push(t, &t->recv_cq, recv.pushing, &j->recv) && notify(t, &recv)))
		return false;
	return j->owes_send ? push(t, &t->send_cq, send.pushing, &j->send) && notify(t, &send) : enter(t, VB_IDLE);
}
