/* libibverbs' commands, and what the library does after them.
 *
 * The library decodes no command. It passes the engine a struct vb_notice with each, which the
 * engine fills in if the command concerns it. A new CQ's or QP's notice has the address of the
 * provider's object, which is how the library finds what to wrap, however libibverbs was loaded. */
#include "calls.h"
#include "operations.h"

/* read_own reads the program's memory, at an address that need not be valid. */
static bool read_own(void *to, const void *from, size_t size)
{
	struct iovec local = {.iov_base = to, .iov_len = size};
	struct iovec remote = {.iov_base = (void *)from, .iov_len = size};
	return SYSCALL(process_vm_readv, SYSCALL(gettid, 0), &local, 1, &remote, 1, 0) == (vb_result)size;
}

/* context_of returns the context that a CQ or a QP starts with, or NULL if it is not one of the device's.
 * A program that makes commands without libibverbs may give anything as an object's address. */
static struct vb_ibv_context *context_of(const struct vb_device *device, vb_addr object)
{
	struct vb_ibv_context *context;
	int fd;
	if (!read_own(&context, (const void *)object, sizeof context) || !context)
		return NULL;
	if (context == device->context)
		return context;
	return read_own(&fd, &context->cmd_fd, sizeof fd) && fd == device->fd ? context : NULL;
}

static void cq_created(struct vb_device *device, const struct vb_notice *notice)
{
	struct vb_ibv_context *context = context_of(device, notice->object);
	if (!context || (context != device->context && !vb_wrap_context(context)))
		return;
	device->context = context;
	vb_add_cq(device, notice->cqs[0], (struct vb_ibv_cq *)notice->object);
}

/* moved_cq returns the record of a CQ that the engine has moved to a ring of the library's, or NULL. */
static struct vb_cq *moved_cq(const struct vb_device *device, vb_handle handle)
{
	struct vb_cq *cq = vb_cq_of(device, handle);
	if (!cq || !cq->verbs)
		return NULL;
	vb_lock(&cq->lock); /* it has no tag while it is being resized */
	bool is_moved = cq->state->location.tag != 0;
	vb_unlock(&cq->lock);
	return is_moved ? cq : NULL;
}

/* The provider sets an extended CQ's operations after it has been created, so they are wrapped
 * when a QP is made with it. It has no completions before that. */
static void qp_created(struct vb_device *device, const struct vb_notice *notice)
{
	for (unsigned i = 0; i < VB_NOTICE_CQS; i++) {
		struct vb_cq *cq = moved_cq(device, notice->cqs[i]);
		if (cq)
			vb_wrap_extended_cq(cq->verbs);
	}
	if (device->context && context_of(device, notice->object) == device->context)
		vb_wrap_extended_qp((struct vb_ibv_qp *)notice->object);
}

static void qp_emptied(struct vb_device *device, const struct vb_notice *notice)
{
	for (unsigned i = 0; i < VB_NOTICE_CQS; i++) {
		struct vb_cq *cq = moved_cq(device, notice->cqs[i]);
		if (cq)
			vb_remove_completions(cq, notice->qpn);
	}
}

enum cq_lock { CQ_UNLOCKED, CQ_LOCKED };

static vb_result send_command(const struct vb_device *device, void *command, struct vb_envelope *envelope,
			      enum cq_lock lock)
{
	vb_result result;
	envelope->notice.kind = VB_NOTICE_NONE;
	do
		result = SYSCALL(ioctl, device->fd, VB_VERBS_IOCTL, command, envelope, lock, VB_CATCH);
	while (result == -EINTR);
	return result;
}

/* resize_cq makes the command again, with the CQ locked. */
static vb_result resize_cq(struct vb_device *device, void *command, struct vb_envelope *envelope)
{
	struct vb_cq *cq = moved_cq(device, envelope->notice.cqs[0]);
	if (cq)
		vb_begin_resize(cq);
	vb_result result = send_command(device, command, envelope, CQ_LOCKED);
	if (cq)
		vb_end_resize(cq);
	return result;
}

vb_result vb_command(struct vb_device *device, void *command)
{
	struct vb_envelope envelope = {0};
	if (vb_is_sanitized(device))
		vb_describe_caller(&envelope.call);
	vb_result result = send_command(device, command, &envelope, CQ_UNLOCKED);
	if (vb_is_sanitized(device)) {
		vb_forget_receivers(device);
		vb_define_written(device);
	}
	const struct vb_notice *notice = &envelope.notice;
	switch (notice->kind) {
	case VB_NOTICE_CQ_CREATED:
		cq_created(device, notice);
		break;
	case VB_NOTICE_CQ_MUST_BE_LOCKED:
		return resize_cq(device, command, &envelope);
	case VB_NOTICE_QP_CREATED:
		qp_created(device, notice);
		break;
	case VB_NOTICE_QP_EMPTIED:
		qp_emptied(device, notice);
		break;
	case VB_NOTICE_KEY_WITHDRAWN: /* "Payloads" */
		vb_deliver_payloads(device);
		break;
	case VB_NOTICE_NONE:
		break;
	}
	return result;
}
