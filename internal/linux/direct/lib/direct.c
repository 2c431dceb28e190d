/* The direct path: sends, writes and reads, carried out in the calling process.
 *
 * This thread may be stopped at any instruction, and go on after the engine has
 * taken the grant back. So outside its own journal it changes shared memory only
 * by a compare-and-swap that names its tag, or by a system call whose iovecs lie
 * in the journal, where the engine can poison them. Each such call follows a
 * change of stage, which fails once the grant is gone. ../grant.go is the other
 * half.
 *
 * Whatever is not plainly right is left to the engine, which alone reports errors. */

#include "device.h"
#include "libc.h"

/* The engine may have to wait for a copy to end, so a longer one is its own. */
#define MAX_LENGTH (16 << 20)
/* The size from which process_vm_writev beats pwritev. */
#define BULK (16 << 10)
/* How often to look at a ring that is held, or at an empty receive queue. */
#define SPINS 2000

/* One of the four queues that a request involves. */
struct queue {
	const struct vb_ring *ring;
	struct vb_queue *shared;
	struct vb_cursor *ours, *theirs;
	vb_index index; /* while it is held */
	bool held;
};

/* A thread's turn at a send queue. */
struct turn {
	struct vb_device *device;
	struct vb_peer *peer;
	const struct vb_slot *slot;
	struct vb_journal *journal;
	vb_tag tag;
	vb_state state;
	struct queue sends, send_cq, recvs, recv_cq;
};

struct request {
	enum vb_opcode opcode;
	enum vb_send_flag flags;
	uint64_t recv_id;
	uint32_t length;
	unsigned local_count, remote_count; /* the local iovecs are in the journal */
	struct iovec remote[VB_MAX_SGES];
};

static bool is_send(const struct request *r)
{
	return r->opcode == VB_SEND || r->opcode == VB_SEND_IMM;
}

static bool has_imm(const struct request *r)
{
	return r->opcode == VB_WRITE_IMM || r->opcode == VB_SEND_IMM;
}

static uint64_t tagged(vb_index index, vb_tag tag)
{
	return (uint64_t)tag << 32 | index;
}

static void *entry(const struct queue *q)
{
	return q->shared->entries + ((size_t)q->index << q->ring->shift);
}

/* gap returns how far the program's index is ahead of ours, or -1 if it is corrupt. */
static int64_t gap(const struct queue *q)
{
	vb_index theirs = q->theirs->index;
	return theirs > q->ring->mask ? -1 : (int64_t)((theirs - q->index) & q->ring->mask);
}

static bool hold(const struct turn *t, struct queue *q)
{
	for (unsigned spins = 0; spins < SPINS; spins++) {
		uint64_t word = q->ours->tagged;
		q->index = (vb_index)word;
		if (word >> 32 == q->ring->free && q->index <= q->ring->mask &&
		    atomic_compare_exchange_strong(&q->ours->tagged, &word, tagged(q->index, t->tag)))
			return q->held = true;
	}
	return false;
}

/* release frees a ring and moves its index on. It fails if the engine has freed it. */
static bool release(const struct turn *t, struct queue *q, vb_index step)
{
	uint64_t word = tagged(q->index, t->tag);
	bool held = q->held;
	q->held = false;
	return held && atomic_compare_exchange_strong(&q->ours->tagged, &word, tagged((q->index + step) & q->ring->mask, q->ring->free));
}

static bool enter(struct turn *t, enum vb_stage stage)
{
	vb_state now = t->state, next = (now & ~VB_STAGE_MASK) | stage;
	if (stage == VB_COPIED)
		next ^= VB_TOTALS_BIT;
	if (!atomic_compare_exchange_strong(&t->journal->state, &now, next))
		return false;
	t->state = next;
	return true;
}

/* resolve checks an access against its key, and finds the memory. */
static bool resolve(const struct vb_tables *tables, vb_pd pd, enum vb_access need, struct vb_sge sge, struct iovec *out)
{
	const struct vb_key *k = &tables->keys[(sge.key >> 8) % VB_KEY_SLOTS];
	if (!sge.key || k->key != sge.key || k->pd != pd || (k->access & need) != need)
		return false;
	uint64_t offset = sge.addr - k->iova;
	*out = (struct iovec){(void *)(k->addr + offset), sge.length};
	return sge.addr >= k->iova && offset <= k->len && sge.length <= k->len - offset;
}

/* resolve_list does so for the elements of a work request that are not empty,
 * and returns their length in all, or -1. */
static int64_t resolve_list(const struct vb_tables *tables, vb_pd pd, enum vb_access need,
			    const volatile struct vb_sge *sges, uint32_t count, struct iovec *out, unsigned *used)
{
	int64_t length = 0;
	for (uint32_t i = 0; i < count; i++) {
		struct vb_sge sge = sges[i];
		if (sge.length && !resolve(tables, pd, need, sge, &out[(*used)++]))
			return -1;
		length += sge.length;
	}
	return length;
}

static bool plan_local(struct turn *t, const volatile struct vb_send_wqe *wqe, struct request *r)
{
	uint32_t sges = wqe->sges, most = t->sends.ring->sges;
	int64_t length = wqe->length;
	if (r->flags & VB_INLINE || (sges == 0 && length > 0)) {
		if (r->opcode == VB_READ || length > (int64_t)(most * sizeof(struct vb_sge)))
			return false;
		t->journal->iov[r->local_count++] = (struct iovec){(void *)wqe->data, (size_t)length};
	} else if (sges <= most) {
		length = resolve_list(t->device->arena.tables, t->slot->pd, r->opcode == VB_READ ? VB_LOCAL_WRITE : VB_LOCAL_READ,
				      wqe->data, sges, t->journal->iov, &r->local_count);
	} else {
		return false;
	}
	r->length = (uint32_t)length;
	return length >= 0 && length <= MAX_LENGTH;
}

static bool plan_rdma(struct turn *t, const volatile struct vb_send_wqe *wqe, struct request *r)
{
	enum vb_access need = r->opcode == VB_READ ? VB_REMOTE_READ : VB_REMOTE_WRITE;
	struct vb_sge target = {wqe->remote_addr, r->length, wqe->rkey};
	r->remote_count = 1;
	return t->slot->rights & need && (!r->length || resolve(t->peer->arena.tables, t->slot->peer_pd, need, target, r->remote));
}

/* plan_receive holds the peer's next receive request. */
static bool plan_receive(struct turn *t, struct request *r)
{
	struct queue *q = &t->recvs;
	if (!hold(t, q))
		return false;
	int64_t posted = gap(q);
	for (unsigned spins = 0; posted == 0 && spins < SPINS; spins++)
		posted = gap(q);
	if (posted <= q->ours->watch) /* there is none, or taking it would trip the SRQ's limit */
		return false;

	const volatile struct vb_recv_wqe *wqe = entry(q);
	uint32_t sges = wqe->sges;
	r->recv_id = wqe->id;
	if (r->opcode == VB_WRITE_IMM)
		return true;
	return sges <= q->ring->sges &&
	       resolve_list(t->peer->arena.tables, t->slot->recv_pd, VB_LOCAL_WRITE, wqe->data, sges, r->remote, &r->remote_count) >= r->length;
}

/* count works out the totals that will hold once the request is done: what its
 * packets would have added to the PSNs and to the ports' counters. */
static void count(struct turn *t, const struct request *r)
{
	enum { RETH = 16, AETH = 4, IMM = 4 };
	const struct vb_slot *s = t->slot;
	bool current = t->state & VB_TOTALS_BIT;
	struct vb_totals sum = t->journal->totals[current];
	uint64_t packets = r->length ? ((r->length - 1) >> s->mtu_shift) + 1 : 1;
	uint64_t padded = (r->length + 3) & ~3u;
	sum.messages++;
	sum.psns += packets;
	if (r->opcode == VB_READ) {
		sum.out_packets++;
		sum.out_words += (s->out_overhead + RETH) / 4;
		sum.back_packets += packets;
		sum.back_words += (packets * s->back_overhead + (packets > 1 ? 2 : 1) * AETH + padded) / 4;
	} else {
		uint64_t acks = s->reliable ? (packets - 1) / VB_BURST_PACKETS + 1 : 0;
		sum.out_packets += packets;
		sum.out_words += (packets * s->out_overhead + t->journal->is_write * RETH + has_imm(r) * IMM + padded) / 4;
		sum.back_packets += acks;
		sum.back_words += acks * (s->back_overhead + AETH) / 4;
	}
	t->journal->totals[!current] = sum;
}

/* plan checks the request at the head of the send queue, and finds its memory. */
static bool plan(struct turn *t, struct request *r)
{
	const volatile struct vb_send_wqe *wqe = entry(&t->sends);
	struct vb_journal *j = t->journal;
	r->opcode = wqe->opcode;
	r->flags = wqe->flags;
	r->local_count = r->remote_count = 0;
	atomic_store_explicit(&j->landed, false, memory_order_relaxed);
	j->is_write = r->opcode <= VB_WRITE_IMM;
	j->owes_recv = is_send(r) || has_imm(r);
	return r->opcode <= VB_READ && plan_local(t, wqe, r) && (is_send(r) || plan_rdma(t, wqe, r)) && (!j->owes_recv || plan_receive(t, r));
}

/* record writes into the journal all that the engine would need to finish the request. */
static void record(struct turn *t, const struct request *r)
{
	const volatile struct vb_send_wqe *wqe = entry(&t->sends);
	struct vb_journal *j = t->journal;
	atomic_store_explicit(&j->landed, true, memory_order_release);
	j->owes_send = r->flags & VB_SIGNALED || t->slot->signal_all;
	j->solicited = r->flags & VB_SOLICITED;
	j->send = (struct vb_wc){
		.id = wqe->id, .op = is_send(r) ? VB_WC_SEND : j->is_write ? VB_WC_WRITE : VB_WC_READ,
		.len = r->length, .qp = t->slot->qpn, .port = t->slot->port,
	};
	j->recv = t->slot->recv;
	j->recv.id = r->recv_id;
	j->recv.op = is_send(r) ? VB_WC_RECV : VB_WC_RECV_WRITE_IMM;
	j->recv.len = r->length;
	if (has_imm(r)) {
		j->recv.flags = VB_WITH_IMM;
		j->recv.imm = wqe->imm;
	}
	count(t, r);
}

static bool copy(struct turn *t, const struct request *r)
{
	struct vb_peer *peer = t->peer;
	const struct iovec *local = t->journal->iov;
	bool reading = r->opcode == VB_READ;
	if (!r->length)
		return true;
	bool contiguous = r->remote[0].iov_len >= r->length;
	if ((r->length >= BULK || !contiguous) && !peer->protected) {
		/* These calls go by pid, so first make sure that the peer's address
		 * space is still there. Then reading address 0 is an error, not an end. */
		char byte;
		if (SYSCALL(pread64, peer->memory, &byte, 1, 0) != -EIO)
			return false;
		vb_result n = SYSCALL6(reading ? SYS_process_vm_readv : SYS_process_vm_writev, peer->pid, local, r->local_count, r->remote, r->remote_count, 0);
		if (n != -EPERM)
			return n == r->length;
		peer->protected = true;
	}
	return contiguous && SYSCALL6(reading ? SYS_preadv : SYS_pwritev, peer->memory, local, r->local_count, r->remote[0].iov_base, 0, 0) == r->length;
}

/* push adds one of the journal's completions to a CQ. The kernel makes the
 * store, reading the journal through the device, so that it can be poisoned. */
static bool push(struct turn *t, struct queue *cq, enum vb_stage stage, const struct vb_wc *wc, bool solicited)
{
	if (!hold(t, cq))
		return false;
	int64_t ahead = gap(cq);
	t->journal->iov[0] = (struct iovec){entry(cq), sizeof *wc};
	if (ahead < 0 || ahead == 1 || !enter(t, stage)) { /* 1 means full */
		release(t, cq, 0);
		return false;
	}
	/* In this stage a free ring means that the entry is in, so on failure it stays held. */
	vb_offset offset = VB_JOURNALS_OFFSET + (vb_offset)((const char *)wc - (const char *)t->device->journals);
	if (SYSCALL(preadv, t->device->fd, t->journal->iov, 1, offset) != sizeof *wc || !release(t, cq, 1))
		return false;
	enum vb_arm arm = cq->ours->watch;
	return arm == VB_UNARMED || (arm == VB_ARM_SOLICITED && !solicited); /* events are the engine's */
}

/* carry_out does the request at the head of the send queue, which is held. */
static bool carry_out(struct turn *t)
{
	struct vb_journal *j = t->journal;
	struct request r;
	r.recv_id = 0;
	bool landed = plan(t, &r) && enter(t, VB_COPYING) && copy(t, &r);
	if (landed)
		record(t, &r);
	bool done = landed && enter(t, VB_COPIED);
	release(t, &t->recvs, done);
	release(t, &t->sends, done);
	return done &&
	       (!j->owes_recv || (push(t, &t->recv_cq, VB_PUSHING_RECV, &j->recv, j->solicited) && enter(t, VB_RECV_PUSHED))) &&
	       (!j->owes_send || push(t, &t->send_cq, VB_PUSHING_SEND, &j->send, false)) &&
	       enter(t, VB_IDLE);
}

static bool open_queue(struct turn *t, struct queue *q, struct vb_arena *arena, const struct vb_ring *ring, bool is_cq)
{
	struct vb_queue *shared = vb_map(t->device, arena, ring->offset);
	if (shared)
		*q = (struct queue){
			.ring = ring, .shared = shared,
			.ours = is_cq ? &shared->producer : &shared->consumer,
			.theirs = is_cq ? &shared->consumer : &shared->producer,
		};
	return shared;
}

/* take_turn works until the send queue is empty, or until it has to give up. */
static bool take_turn(struct turn *t, unsigned slot)
{
	const struct vb_slot *s = t->slot;
	struct vb_arena *own = &t->device->arena;
	if (!(t->tag = s->tag) || !(t->peer = vb_peer(t->device, slot)) ||
	    !open_queue(t, &t->sends, own, &s->sends, false) || !open_queue(t, &t->send_cq, own, &s->send_cq, true) ||
	    !open_queue(t, &t->recvs, &t->peer->arena, &s->recvs, false) || !open_queue(t, &t->recv_cq, &t->peer->arena, &s->recv_cq, true))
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

enum vb_outcome vb_drain(struct vb_device *device, unsigned slot)
{
	pid_t thread = vb_thread(device);
	if (!thread)
		return VB_DECLINED;
	struct turn t;
	t.device = device;
	t.slot = &device->arena.tables->slots[slot];
	t.journal = &device->journals[slot];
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
		bool emptied = take_turn(&t, slot);
		atomic_fetch_and(&t.journal->state, UINT32_MAX);
		if (!emptied || t.sends.theirs->index == t.sends.ours->index)
			return emptied ? VB_DRAINED : VB_DECLINED;
	}
}
