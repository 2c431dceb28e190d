/* Checking requests against the engine's tables. */
#include "owner.h"

/* The engine may have to wait for a copy to end, so a longer one is its own. */
#define MAX_LENGTH (16 << 20)
/* Fewer writes than this are quicker one by one. */
#define MIN_BATCH 3

/* resolve checks an access against its key, and finds the memory. */
static bool resolve(struct vb_arena *arena, vb_pd pd, enum vb_access need, struct vb_sge sge, struct iovec *out)
{
	const struct vb_key *k = vb_key(arena, (sge.key >> 8) % VB_KEY_SLOTS);
	if (!k || !sge.key || k->key != sge.key || k->pd != pd || (k->access & need) != need)
		return false;
	uint64_t offset = sge.addr - k->iova;
	*out = (struct iovec){(void *)(k->addr + offset), sge.length};
	return sge.addr >= k->iova && offset <= k->len && sge.length <= k->len - offset;
}

/* resolve_list does so for the elements of a work request that are not empty,
 * and returns their length in all, or -1. */
static int64_t resolve_list(struct vb_arena *arena, vb_pd pd, enum vb_access need,
			    const volatile struct vb_sge *sges, uint32_t count, struct iovec *out, unsigned *used)
{
	int64_t length = 0;
	for (uint32_t i = 0; i < count; i++) {
		struct vb_sge sge = sges[i];
		if (sge.length && !resolve(arena, pd, need, sge, &out[(*used)++]))
			return -1;
		length += sge.length;
	}
	return length;
}

/* plan_local adds a request's own memory, and returns its length, or -1. */
static int64_t plan_local(struct turn *t, const volatile struct vb_send_wqe *wqe, struct request *r, uint32_t most)
{
	uint32_t sges = wqe->sges;
	int64_t length = wqe->length;
	bool stores = r->opcode >= VB_READ;
	if (r->flags & VB_INLINE || (sges == 0 && length > 0)) {
		r->local[r->local_count++] = (struct iovec){(void *)wqe->data, (size_t)length};
		return stores || length > (int64_t)(t->sends.ring->sges * sizeof(struct vb_sge)) ? -1 : length;
	}
	if (sges > most)
		return -1;
	return resolve_list(&t->device->arena, t->slot->pd, stores ? VB_LOCAL_WRITE : VB_LOCAL_READ, wqe->data, sges, r->local, &r->local_count);
}

static bool plan_remote(struct turn *t, const volatile struct vb_send_wqe *wqe, struct request *r, uint32_t length)
{
	enum vb_access need = is_atomic(r) ? VB_REMOTE_ATOMIC : r->opcode == VB_READ ? VB_REMOTE_READ : VB_REMOTE_WRITE;
	struct vb_sge target = {wqe->rdma.addr, length, is_atomic(r) ? wqe->atomic.rkey : wqe->rdma.rkey};
	if (is_atomic(r) && (length != sizeof(uint64_t) || r->local_count != 1 || target.addr % sizeof(uint64_t)))
		return false;
	return t->slot->rights & need && (!length || resolve(&t->peer->arena, t->slot->peer_pd, need, target, &r->remote[r->remote_count++]));
}

/* plan_datagram takes only those to the one destination of the grant. */
static bool plan_datagram(struct turn *t, const volatile struct vb_send_wqe *wqe, struct request *r)
{
	const struct vb_slot *s = t->slot;
	return is_send(r) && wqe->ud.ah == s->ah && wqe->ud.qpn == s->to_qpn && wqe->ud.qkey == s->to_qkey && r->length <= 1u << s->mtu_shift;
}

static bool skip_grh(struct request *r)
{
	if (r->remote->iov_len < GRH_SIZE)
		return false;
	r->remote->iov_base = (char *)r->remote->iov_base + GRH_SIZE;
	if ((r->remote->iov_len -= GRH_SIZE) == 0) {
		r->remote++;
		r->remote_count--;
	}
	return true;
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

	const volatile struct vb_recv_wqe *wqe = entry(q, 0);
	__builtin_prefetch(entry(q, 1));
	uint32_t sges = wqe->sges;
	r->recv_id = wqe->id;
	if (r->opcode == VB_WRITE_IMM)
		return true;
	uint32_t skipped = t->slot->ah ? GRH_SIZE : 0;
	return sges <= q->ring->sges &&
	       resolve_list(&t->peer->arena, t->slot->recv_pd, VB_LOCAL_WRITE, wqe->data, sges, r->remote, &r->remote_count) >= r->length + skipped &&
	       (!skipped || skip_grh(r));
}

static bool is_one_piece(const struct request *r)
{
	return r->opcode == VB_WRITE && r->local_count == r->count && r->remote_count == r->count;
}

/* plan_batch adds the writes that follow the first, for as long as they are plain. */
static void plan_batch(struct turn *t, struct request *r)
{
	int64_t posted = gap(&t->sends);
	if (posted < MIN_BATCH || !is_one_piece(r) || t->slot->signal_all || t->peer->protected)
		return;
	struct request batch = *r;
	while (batch.count < posted && batch.count < VB_MAX_SGES && !(batch.flags & VB_SIGNALED)) {
		const volatile struct vb_send_wqe *wqe = entry(&t->sends, batch.count);
		struct request next = batch;
		next.count++;
		next.opcode = wqe->opcode;
		next.flags = wqe->flags;
		int64_t length = next.opcode == VB_WRITE ? plan_local(t, wqe, &next, 1) : -1;
		if (length <= 0 || length + next.length > MAX_LENGTH || !plan_remote(t, wqe, &next, (uint32_t)length))
			break;
		next.length += (uint32_t)length;
		batch = next;
	}
	if (batch.count >= MIN_BATCH)
		*r = batch;
}

bool vb_plan(struct turn *t, struct request *r)
{
	const volatile struct vb_send_wqe *wqe = entry(&t->sends, 0);
	struct vb_journal *j = t->journal;
	r->opcode = wqe->opcode;
	r->flags = wqe->flags;
	atomic_store_explicit(&j->landed, 0, memory_order_relaxed);
	j->only_once = r->opcode <= VB_WRITE_IMM || is_atomic(r);
	if ((j->owes_recv = is_send(r) || has_imm(r))) {
		will_write(t->recvs.ours);
		__builtin_prefetch(t->recvs.theirs);
		__builtin_prefetch(t->recv_cq.theirs);
	}
	int64_t length = r->opcode <= VB_FETCH_ADD ? plan_local(t, wqe, r, t->sends.ring->sges) : -1;
	r->length = (uint32_t)length;
	if (length < 0 || length > MAX_LENGTH || !(t->slot->ah ? plan_datagram(t, wqe, r) : is_send(r) || plan_remote(t, wqe, r, r->length)))
		return false;
	if (j->owes_recv)
		return plan_receive(t, r);
	plan_batch(t, r);
	return true;
}
