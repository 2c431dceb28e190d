/* The consumer's side of a completion queue. */
#include "cq.h"

#include <stdlib.h>
#include <string.h>

#include "guard.h"

/* The status of an entry that is to be skipped. */
#define REMOVED ((enum vb_wc_status)UINT32_MAX)

void vb_add_cq(struct vb_device *device, vb_handle handle, struct vb_ibv_cq *verbs)
{
	unsigned number = handle % VB_MAX_CQS;
	struct vb_cq *_Atomic *block = &device->cqs[number / VB_CQS_IN_BLOCK];
	if (!*block) {
		struct vb_cq *fresh = calloc(VB_CQS_IN_BLOCK, sizeof *fresh);
		struct vb_cq *none = NULL;
		if (!atomic_compare_exchange_strong(block, &none, fresh))
			free(fresh);
	}
	struct vb_cq *cq = vb_cq_of(device, handle);
	struct vb_cq_state *state = vb_cq_state(&device->arena, number);
	if (!cq || !state)
		return;
	vb_lock(&cq->lock);
	cq->device = device;
	cq->state = state;
	cq->queue = NULL;
	cq->delivered = 0;
	cq->polling = false;
	cq->drained = false;
	cq->verbs = verbs;
	vb_unlock(&cq->lock);
	state->wrapped = true;
}

/* map_ring makes sure that a locked CQ has its ring, and reports whether it does. */
static bool map_ring(struct vb_cq *cq)
{
	if (cq->queue)
		return true;
	if (!cq->state || !cq->state->location.tag)
		return false;
	cq->ring = cq->state->location.ring;
	cq->queue = vb_own_queue(&cq->device->arena, &cq->ring);
	return cq->queue != NULL;
}

/* ring_exists reports whether what has been read from the ring so far was the CQ's. The engine takes
 * a ring away without the lock, when the CQ is destroyed or its adapter is removed. */
static bool ring_exists(const struct vb_cq *cq)
{
	atomic_thread_fence(memory_order_acquire);
	return cq->state->location.tag == cq->ring.unlocked;
}

static struct vb_cqe *cqe_at(const struct vb_cq *cq, vb_index index)
{
	return (void *)(cq->queue->entries + ((size_t)(index & cq->ring.mask) << cq->ring.shift));
}

static vb_index consumer_index(const struct vb_queue *queue)
{
	return atomic_load_explicit(&queue->consumer.index, memory_order_relaxed);
}

static vb_index count_entries(const struct vb_cq *cq)
{
	return (cq->queue->producer.index - consumer_index(cq->queue)) & cq->ring.mask;
}

/* consume frees entries at the head of the ring. */
static void consume(struct vb_cq *cq, vb_index count)
{
	vb_index index = (consumer_index(cq->queue) + count) & cq->ring.mask;
	atomic_store_explicit(&cq->queue->consumer.index, index, memory_order_release);
	cq->delivered -= count < cq->delivered ? count : cq->delivered;
}

/* deliver copies an entry's payload into its receive buffer. If the program cannot write there, the
 * engine tries as an adapter would, and failing that puts the QP, unless it is 0, in the error state. */
static bool deliver(const struct vb_cq *cq, const struct vb_cqe *cqe, vb_qpn qp)
{
	uint32_t length = cqe->wc.payload_length;
	vb_addr buffer = cqe->buffer;
	size_t room = ((size_t)1 << cq->ring.shift) - offsetof(struct vb_cqe, payload);
	if (length == 0 || length > room || cqe->wc.status == REMOVED || !ring_exists(cq))
		return true;
	if (!vb_is_forked(cq->device) && vb_guarded_copy((void *)buffer, cqe->payload, length))
		return true;
	struct vb_attachment a = {
		.op = VB_ATTACH_DELIVER,
		.payload = (uintptr_t)cqe->payload,
		.buffer = buffer,
		.length = length,
		.qpn = qp,
	};
	return vb_attach(cq->device->fd, &a);
}

/* This acquires the consumer's index, so the payloads that another thread has consumed are in place
 * when it says true ("Payloads"). */
bool vb_cq_is_empty(const struct vb_cq *cq)
{
	const struct vb_queue *queue = cq->queue;
	if (!queue)
		return false;
	vb_index produced = queue->producer.index;
	if (produced != atomic_load_explicit(&queue->consumer.index, memory_order_acquire))
		return false;
	return !cq->lock && queue == cq->queue; /* else it may have been resized */
}

/* take_locked is vb_take_completions for a CQ that is locked, and has its ring. */
static int take_locked(struct vb_cq *cq, int count, struct vb_wc *out)
{
	vb_index head = consumer_index(cq->queue);
	__builtin_prefetch(cqe_at(cq, head));
	__builtin_prefetch(cqe_at(cq, head)->payload);
	vb_index present = count_entries(cq);
	vb_index used = 0;
	int taken = 0;
	for (; used < present && taken < count; used++) {
		const struct vb_cqe *cqe = cqe_at(cq, head + used);
		if (cqe->wc.status == REMOVED)
			continue;
		struct vb_wc *wc = &out[taken++];
		*wc = cqe->wc;
		wc->payload_length = 0; /* the program's vendor_err */
		if (used >= cq->delivered && !deliver(cq, cqe, wc->qp))
			wc->status = VB_LOCAL_PROTECTION_ERROR;
	}
	if (used == 0 || !ring_exists(cq))
		return 0;
	consume(cq, used);
	return taken;
}

int vb_take_completions(struct vb_cq *cq, int count, struct vb_wc *out)
{
	if (vb_cq_is_empty(cq))
		return 0;
	vb_lock(&cq->lock);
	int taken = 0;
	if (map_ring(cq))
		taken = take_locked(cq, count, out);
	else if (cq->state->location.tag)
		taken = -1;
	vb_unlock(&cq->lock);
	return taken;
}

/* deliver_all delivers the payloads of a locked CQ's first entries, and leaves those in the ring. */
static void deliver_all(struct vb_cq *cq, vb_index count)
{
	for (; cq->delivered < count; cq->delivered++)
		deliver(cq, cqe_at(cq, consumer_index(cq->queue) + cq->delivered), 0);
}

static void lock_and_deliver(struct vb_cq *cq)
{
	vb_lock(&cq->lock);
	if (map_ring(cq) && ring_exists(cq))
		deliver_all(cq, count_entries(cq));
}

void vb_deliver_payloads(struct vb_device *device)
{
	if (vb_is_forked(device))
		return;
	for (unsigned i = 0; i < VB_MAX_CQS / VB_CQS_IN_BLOCK; i++) {
		struct vb_cq *block = device->cqs[i];
		for (unsigned j = 0; block && j < VB_CQS_IN_BLOCK; j++) {
			struct vb_cq *cq = &block[j];
			if (cq->verbs && !vb_cq_is_empty(cq)) {
				lock_and_deliver(cq);
				vb_unlock(&cq->lock);
			}
		}
	}
}

/* close_gaps moves the entries that are left of the first count towards the producer, and frees the rest. */
static void close_gaps(struct vb_cq *cq, vb_index count)
{
	vb_index head = consumer_index(cq->queue);
	vb_index gap = 0;
	for (vb_index i = count; i-- > 0;) {
		const struct vb_wc *wc = &cqe_at(cq, head + i)->wc;
		if (wc->status == REMOVED)
			gap++;
		else if (gap > 0)
			cqe_at(cq, head + i + gap)->wc = *wc;
	}
	consume(cq, gap);
}

static void remove_locked(struct vb_cq *cq, vb_qpn qp)
{
	uint64_t lock_word = cq->queue->producer.lock_word;
	vb_index head = consumer_index(cq->queue);
	vb_index count = ((vb_index)lock_word - head) & cq->ring.mask;
	for (vb_index i = 0; i < count; i++) {
		struct vb_wc *wc = &cqe_at(cq, head + i)->wc;
		if (wc->qp == qp)
			wc->status = REMOVED;
	}
	deliver_all(cq, count); /* of the other QPs, since payloads do not move with their entries */
	/* No entry may move while one of them may yet be stored to ("Pinned entry"). */
	if (lock_word >> 32 != VB_ENGINE_TAG)
		close_gaps(cq, count);
}

void vb_remove_completions(struct vb_cq *cq, vb_qpn qp)
{
	vb_lock(&cq->lock);
	if (map_ring(cq) && ring_exists(cq))
		remove_locked(cq, qp);
	vb_unlock(&cq->lock);
}

/* The new ring's entries may have no room for payloads. */
void vb_begin_resize(struct vb_cq *cq)
{
	lock_and_deliver(cq);
}

void vb_end_resize(struct vb_cq *cq)
{
	cq->queue = NULL;
	vb_unlock(&cq->lock);
}
