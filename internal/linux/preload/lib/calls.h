/* Calls of the data path that the engine has to hear of: all of them on a sanitized fabric, and those
 * for which a fault is set. Otherwise each costs one load. ../../uverbs/calls.go answers them. */
#pragma once

#include "device.h"
#include "ibverbs.h"

/* vb_checks returns what the engine wants to hear of, for a device that may be NULL. */
static inline enum vb_checks vb_checks(const struct vb_device *device)
{
	return device ? atomic_load_explicit(&device->tables->checks, memory_order_relaxed) : 0;
}

static inline bool vb_is_sanitized(const struct vb_device *device)
{
	return vb_checks(device) & VB_SANITIZED;
}

/* calls.c */

/* vb_tell makes a call, and returns its errno or 0. */
int vb_tell(const struct vb_device *device, struct vb_call *call);

/* vb_injected_error returns the errno that a post or a poll is to fail with, or 0. */
static inline int vb_injected_error(const struct vb_device *device, enum vb_call_op op)
{
	return vb_checks(device) & VB_FAULTS_SET ? vb_tell(device, &(struct vb_call){.op = op}) : 0;
}

/* sanitize.c. These are only for a sanitized device. */

/* vb_start_sanitizing goes after a device has been opened. */
void vb_start_sanitizing(const struct vb_device *device);

/* vb_describe_caller fills in where the program is making a call. */
void vb_describe_caller(struct vb_call *call);

/* vb_describe_receiver does that for a post of receives. It reports whether the engine has to be told,
 * which it need not if the queue's last ones came from the same place. */
bool vb_describe_receiver(struct vb_device *device, struct vb_call *call);

/* vb_forget_receivers goes after a command, so that the engine knows which receives came after that. */
void vb_forget_receivers(struct vb_device *device);

/* vb_admit takes the place of a doorbell. It returns the errno of the post, or 0. */
int vb_admit(const struct vb_device *device, vb_handle qp);

/* vb_post_list makes a post of the provider's that may succeed in part. */
int vb_post_list(vb_post_send post, struct vb_ibv_qp *qp, struct vb_ibv_send_wr *list, struct vb_ibv_send_wr **bad);

/* vb_polled goes after each poll of a queue. */
void vb_polled(const struct vb_device *device, const void *queue, int found);

/* vb_about_to_sleep goes before a wait for a completion event, on any fabric. */
void vb_about_to_sleep(void);

/* valgrind.c */

bool vb_runs_on_valgrind(void);

/* vb_define_written tells Valgrind, if the program runs on it, which bytes the adapters have written. */
void vb_define_written(const struct vb_device *device);
