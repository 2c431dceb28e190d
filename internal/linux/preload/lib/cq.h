/* The completion queues that the library polls in the provider's place. See "Inside libibverbs" in
 * docs/direct-path.md. */
#pragma once

#include "device.h"
#include "ibverbs.h"

/* What this process keeps about a CQ. Its place is reused, and never freed while the device is open. */
struct vb_cq {
	struct vb_ibv_cq *_Atomic verbs; /* the provider's object */
	struct vb_device *device;
	struct vb_cq_state *state;

	/* The lock guards the consumer's side of the ring. It is never held while the program's code runs. */
	vb_spinlock lock;
	struct vb_queue *_Atomic queue; /* NULL until the engine has moved the CQ to a ring of the library's */
	struct vb_ring ring;
	vb_index delivered; /* so many completions at the ring's head have had their payloads delivered */

	/* A poll has emptied it while it was not armed, and it has not been armed since. */
	atomic_bool drained;

	/* This is held from ibv_start_poll to ibv_end_poll, and guards the completion that they are at. */
	vb_spinlock polling;
	struct vb_wc current;
};

/* vb_cq_of returns the record of a CQ by its handle, if there is a block for it. */
static inline struct vb_cq *vb_cq_of(const struct vb_device *device, vb_handle handle)
{
	unsigned number = handle % VB_MAX_CQS;
	struct vb_cq *block = device->cqs[number / VB_CQS_IN_BLOCK];
	return block ? &block[number % VB_CQS_IN_BLOCK] : NULL;
}

/* cq.c */

/* vb_add_cq starts the record of a new CQ, and tells the engine that the library will poll it. */
void vb_add_cq(struct vb_device *device, vb_handle handle, struct vb_ibv_cq *verbs);

/* vb_is_moved reports whether the CQ's completions go to a ring of the library's. */
static inline bool vb_is_moved(const struct vb_cq *cq)
{
	return cq->queue || cq->state->location.tag;
}

/* vb_cq_is_empty needs no lock. It may be wrong only in saying false. */
bool vb_cq_is_empty(const struct vb_cq *cq);

/* vb_take_completions removes up to count completions from such a ring, and returns how many, or -1
 * if the ring cannot be mapped. */
int vb_take_completions(struct vb_cq *cq, int count, struct vb_wc *out);

/* vb_deliver_payloads puts those of a device's completions that have not been polled into their buffers. */
void vb_deliver_payloads(struct vb_device *device);

/* vb_remove_completions removes those of a QP. */
void vb_remove_completions(struct vb_cq *cq, vb_qpn qp);

/* vb_begin_resize locks a CQ while the engine moves its completions to a new ring, until vb_end_resize. */
void vb_begin_resize(struct vb_cq *cq);
void vb_end_resize(struct vb_cq *cq);

/* receives.c */

/* vb_probe_receives goes before a list of receives is posted to a device, which may be NULL. */
void vb_probe_receives(struct vb_device *device, const struct vb_ibv_recv_wr *list);
