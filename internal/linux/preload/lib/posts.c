/* The operations that take the place of the provider's for posting requests. The provider still writes
 * them into their queues, and the library takes over at its doorbell. */
#include <string.h>

#include "calls.h"
#include "operations.h"
#include "table.h"

static struct vb_device *device_of(const struct vb_ibv_qp *qp)
{
	return vb_device(qp->qp_base.context->cmd_fd);
}

/* lock_posts keeps other threads' requests out of a sanitized QP's queue until the engine has admitted
 * this thread's, so that a refusal is for the right ones. */
static void lock_posts(struct vb_device *device, const struct vb_ibv_qp *qp)
{
	struct vb_qp_local *local = vb_find_local(device, qp->qp_base.handle % VB_MAX_QPS);
	if (local)
		vb_lock(&local->posting);
}

static void unlock_posts(struct vb_device *device, const struct vb_ibv_qp *qp)
{
	struct vb_qp_local *local = vb_find_local(device, qp->qp_base.handle % VB_MAX_QPS);
	if (local)
		vb_unlock(&local->posting);
}

int vb_post_send_list(struct vb_ibv_qp *qp, struct vb_ibv_send_wr *list, struct vb_ibv_send_wr **bad)
{
	struct vb_device *device = device_of(qp);
	if (!vb_checks(device) || !bad)
		return vb_provider.post_send(qp, list, bad);
	int error = vb_injected_error(device, VB_CALL_POST_SEND);
	if (error) {
		*bad = list;
		return error;
	}
	if (!vb_is_sanitized(device))
		return vb_provider.post_send(qp, list, bad);
	lock_posts(device, qp);
	error = vb_post_list(vb_provider.post_send, qp, list, bad);
	unlock_posts(device, qp);
	return error;
}

/* Receives */

/* before_receives returns the errno that the post is to fail with, or 0. The engine hears of receives
 * first, since a message may take one as soon as it is in its queue. */
static int before_receives(struct vb_device *device, enum vb_call_op op, vb_handle queue,
			   struct vb_ibv_recv_wr *list, struct vb_ibv_recv_wr **bad)
{
	vb_probe_receives(device, list);
	if (!vb_checks(device) || !bad)
		return 0;
	struct vb_call call = {.op = op, .handle = queue};
	bool is_news = vb_is_sanitized(device) && vb_describe_receiver(device, &call);
	int error = is_news || vb_checks(device) & VB_FAULTS_SET ? vb_tell(device, &call) : 0;
	if (error)
		*bad = list;
	return error;
}

int vb_post_recv_list(struct vb_ibv_qp *qp, struct vb_ibv_recv_wr *list, struct vb_ibv_recv_wr **bad)
{
	int error = before_receives(device_of(qp), VB_CALL_POST_RECV, qp->qp_base.handle, list, bad);
	return error ? error : vb_provider.post_recv(qp, list, bad);
}

int vb_post_srq_recv_list(struct vb_ibv_srq *srq, struct vb_ibv_recv_wr *list, struct vb_ibv_recv_wr **bad)
{
	/* An SRQ needs no CQ, so another thread may be making the first one just now. This thread has
	 * seen the context wrapped, and must also see vb_provider, which was stored before. */
	atomic_thread_fence(memory_order_acquire);
	int error = before_receives(vb_device(srq->context->cmd_fd), VB_CALL_POST_SRQ_RECV, srq->handle, list, bad);
	return error ? error : vb_provider.post_srq_recv(srq, list, bad);
}

/* The extended QP */

/* The provider's own operations, which are the same for every QP. */
static struct vb_ibv_batch_operations batches;

static void wr_start(struct vb_ibv_qp *qp)
{
	struct vb_device *device = device_of(qp);
	if (vb_is_sanitized(device))
		lock_posts(device, qp);
	batches.wr_start(qp);
}

static int wr_complete(struct vb_ibv_qp *qp)
{
	struct vb_device *device = device_of(qp);
	int error = vb_injected_error(device, VB_CALL_POST_SEND);
	if (error)
		batches.wr_abort(qp);
	else
		error = batches.wr_complete(qp);
	if (vb_is_sanitized(device))
		unlock_posts(device, qp);
	return error;
}

static void wr_abort(struct vb_ibv_qp *qp)
{
	struct vb_device *device = device_of(qp);
	batches.wr_abort(qp);
	if (vb_is_sanitized(device))
		unlock_posts(device, qp);
}

/* rdma-core 44's provider posts a list of inline data with a length of 0. */
static void wr_set_inline_data_list(struct vb_ibv_qp *qp, size_t count, const struct vb_ibv_data_buf *list)
{
	unsigned char joined[VB_MAX_INLINE];
	size_t length = 0;
	for (size_t i = 0; i < count; i++) {
		if (list[i].length > sizeof joined - length) {
			length = sizeof joined + 1; /* which the provider refuses unread */
			break;
		}
		memcpy(joined + length, list[i].addr, list[i].length);
		length += list[i].length;
	}
	qp->wr_set_inline_data(qp, joined, length);
}

void vb_wrap_extended_qp(struct vb_ibv_qp *qp)
{
	static vb_operation _Atomic known;
	static vb_spinlock lock;
	if (!vb_is_providers((vb_operation)qp->wr_set_inline_data_list, &known))
		return;
	vb_lock(&lock);
	if (!batches.wr_start)
		batches = qp->batch;
	vb_unlock(&lock);
	qp->wr_set_inline_data_list = wr_set_inline_data_list;
	qp->batch = (struct vb_ibv_batch_operations){.wr_start = wr_start, .wr_complete = wr_complete, .wr_abort = wr_abort};
}
