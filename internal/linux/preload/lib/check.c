/* Checking requests against the engine's tables, and finding their memory. The program can change a
 * work request at any time, so each of its fields is read once, through a volatile pointer. */
#include "owner.h"

/* The engine may have to wait for a copy to end, so it makes longer ones itself. */
#define MAX_LENGTH (16 << 20)
/* Fewer writes than this are quicker one by one. */
#define MIN_BATCH 3
#define ATOMIC_SIZE sizeof(uint64_t)

/* A length in bytes, or REFUSED. */
typedef int64_t checked_length;
#define REFUSED ((checked_length)-1)

/* What an access needs of the region that its key names. */
struct protection {
	struct vb_arena *arena; /* of the device that has the region */
	vb_pd pd;
	enum vb_access rights;
};

/* resolve checks an access against its key, and finds the memory. */
static bool resolve(const struct protection *need, struct vb_sge sge, struct iovec *out)
{
	const struct vb_key *k = vb_key_of(need->arena, sge.key);
	if (!k || k->pd != need->pd || (k->access & need->rights) != need->rights)
		return false;
	uint64_t offset = sge.addr - k->iova;
	*out = (struct iovec){.iov_base = (void *)(k->addr + offset), .iov_len = sge.length};
	return sge.addr >= k->iova && offset <= k->len && sge.length <= k->len - offset;
}

/* resolve_list appends to out the memory of the SGEs that are not empty, and returns their length. */
static checked_length resolve_list(const struct protection *need, const volatile struct vb_sge *sges, uint32_t count,
				   struct iovec *out, unsigned *out_count)
{
	checked_length length = 0;
	for (uint32_t i = 0; i < count; i++) {
		struct vb_sge sge = sges[i];
		if (sge.length == 0)
			continue;
		if (!resolve(need, sge, &out[*out_count]))
			return REFUSED;
		++*out_count;
		length += sge.length;
	}
	return length;
}

/* check_local adds a request's own memory to r. */
static checked_length check_local(struct owner *o, const volatile struct vb_send_wqe *wqe, struct request *r,
				  uint32_t max_sges)
{
	uint32_t sges = wqe->sges;
	uint32_t inline_length = wqe->length;
	/* ibv_wr_set_inline_data sets no flag, and shows as a length with no SGEs. */
	if (r->flags & VB_INLINE || (sges == 0 && inline_length > 0)) {
		if (is_read_or_atomic(r) || inline_length > o->sends.ring->sges * sizeof(struct vb_sge))
			return REFUSED;
		r->local[r->local_count++] = (struct iovec){.iov_base = (void *)wqe->data, .iov_len = inline_length};
		return inline_length;
	}
	if (sges > max_sges)
		return REFUSED;
	struct protection need = {
		.arena = &o->device->arena,
		.pd = o->slot->pd,
		.rights = is_read_or_atomic(r) ? VB_LOCAL_WRITE : VB_LOCAL_READ,
	};
	return resolve_list(&need, wqe->data, sges, r->local, &r->local_count);
}

static enum vb_access remote_right(const struct request *r)
{
	if (is_atomic(r))
		return VB_REMOTE_ATOMIC;
	return r->opcode == VB_READ ? VB_REMOTE_READ : VB_REMOTE_WRITE;
}

/* check_remote adds the target of a write, a read or an atomic to r. */
static bool check_remote(struct owner *o, const volatile struct vb_send_wqe *wqe, struct request *r, uint32_t length)
{
	struct protection need = {.arena = &o->peer->arena, .pd = o->slot->peer_pd, .rights = remote_right(r)};
	struct vb_sge target = {
		.addr = wqe->rdma.addr, /* where an atomic's is too */
		.length = length,
		.key = is_atomic(r) ? wqe->atomic.rkey : wqe->rdma.rkey,
	};
	if (is_atomic(r) && (length != ATOMIC_SIZE || r->local_count != 1 || target.addr % ATOMIC_SIZE != 0))
		return false;
	if (!(o->slot->rights & need.rights))
		return false;
	return length == 0 || resolve(&need, target, &r->remote[r->remote_count++]);
}

/* check_datagram accepts only those to the one destination of the grant. */
static bool check_datagram(const struct vb_slot *s, const volatile struct vb_send_wqe *wqe, const struct request *r)
{
	uint32_t mtu = 1u << s->mtu_shift;
	if (!is_send(r) || r->length > mtu)
		return false;
	return wqe->ud.ah == s->ah && wqe->ud.qpn == s->to_qpn && wqe->ud.qkey == s->to_qkey;
}

/* skip_grh fails unless the space for the GRH is all in the receive's first SGE. */
static bool skip_grh(struct request *r)
{
	struct iovec *first = r->remote;
	if (first->iov_len < VB_GRH_SIZE)
		return false;
	first->iov_base = (char *)first->iov_base + VB_GRH_SIZE;
	first->iov_len -= VB_GRH_SIZE;
	if (first->iov_len == 0) {
		r->remote++;
		r->remote_count--;
	}
	return true;
}

/* check_receive locks the peer's receive queue, and adds the memory of its next request to r. */
static bool check_receive(struct owner *o, struct request *r)
{
	struct queue *q = &o->recvs;
	if (!lock_queue(o, q))
		return false;
	int64_t posted = program_ahead(q);
	for (unsigned spins = 0; posted == 0 && spins < SPINS; spins++)
		posted = program_ahead(q);
	o->lacks_receive = posted == 0;
	if (posted <= q->adapter->srq_limit) /* there is none, or taking it would raise the SRQ's event */
		return false;

	const volatile struct vb_recv_wqe *wqe = entry(q, 0);
	__builtin_prefetch(entry(q, 1));
	uint32_t sges = wqe->sges;
	r->recv_id = wqe->id;
	if (r->opcode == VB_WRITE_IMM) /* which does not use the receive's memory */
		return true;
	if (sges > q->ring->sges)
		return false;
	struct protection need = {.arena = &o->peer->arena, .pd = o->slot->recv_pd, .rights = VB_LOCAL_WRITE};
	checked_length room = resolve_list(&need, wqe->data, sges, r->remote, &r->remote_count);
	if (is_ud(o->slot))
		return room >= VB_GRH_SIZE + r->length && skip_grh(r);
	return room >= r->length;
}

/* extend_batch adds the next request on the send queue, if that is a good write of one SGE. */
static bool extend_batch(struct owner *o, struct request *batch)
{
	const volatile struct vb_send_wqe *wqe = entry(&o->sends, batch->count);
	struct request longer = *batch;
	longer.count++;
	longer.opcode = wqe->opcode;
	longer.flags = wqe->flags;
	if (longer.opcode != VB_WRITE)
		return false;
	checked_length length = check_local(o, wqe, &longer, 1);
	if (length <= 0 || length + longer.length > MAX_LENGTH || !check_remote(o, wqe, &longer, (uint32_t)length))
		return false;
	longer.length += (uint32_t)length;
	*batch = longer;
	return true;
}

/* form_batch adds the writes that follow a first one, up to one that is signalled. */
static void form_batch(struct owner *o, struct request *r)
{
	int64_t posted = program_ahead(&o->sends);
	bool is_plain_write = r->opcode == VB_WRITE && r->local_count == 1 && r->remote_count == 1;
	if (posted < MIN_BATCH || !is_plain_write || o->slot->signal_all || o->peer->pid_forbidden)
		return;
	struct request batch = *r;
	while (batch.count < posted && batch.count < VB_MAX_BATCH && !(batch.flags & VB_SIGNALED))
		if (!extend_batch(o, &batch))
			break;
	if (batch.count >= MIN_BATCH)
		*r = batch;
}

static bool check_destination(struct owner *o, const volatile struct vb_send_wqe *wqe, struct request *r)
{
	if (is_ud(o->slot))
		return check_datagram(o->slot, wqe, r);
	return is_send(r) || check_remote(o, wqe, r, r->length);
}

bool vb_check(struct owner *o, struct request *r)
{
	const volatile struct vb_send_wqe *wqe = entry(&o->sends, 0);
	r->opcode = wqe->opcode;
	r->flags = wqe->flags;

	bool takes_receive = is_send(r) || has_imm(r);
	atomic_store_explicit(&o->journal->executed, 0, memory_order_relaxed);
	o->journal->at_most_once = is_write(r) || is_atomic(r);
	o->journal->needs_recv_wc = takes_receive;
	if (takes_receive) {
		prefetch_for_write(o->recvs.adapter);
		__builtin_prefetch(o->recvs.program);
		__builtin_prefetch(o->recv_cq.program);
		prefetch_entry(&o->recv_cq, o->recv_cq.adapter->index, offsetof(struct vb_cqe, payload));
	}

	if (r->opcode > VB_FETCH_ADD) /* a bind, an invalidation or an atomic write */
		return false;
	checked_length length = check_local(o, wqe, r, o->sends.ring->sges);
	if (length == REFUSED || length > MAX_LENGTH)
		return false;
	r->length = (uint32_t)length;
	if (!check_destination(o, wqe, r))
		return false;
	if (takes_receive)
		return check_receive(o, r);
	form_batch(o, r);
	return true;
}
