/* See operations.h. This file wraps a context, and polls. */
#include "operations.h"

#include "calls.h"
#include "idle.h"
#include "table.h"

struct vb_ibv_context vb_provider;

static struct vb_device *device_of(const struct vb_ibv_cq *verbs)
{
	return vb_device(verbs->context->cmd_fd);
}

/* find_in returns the record of a CQ in its device, which may be NULL, or else NULL. */
static struct vb_cq *find_in(const struct vb_device *device, const struct vb_ibv_cq *verbs)
{
	struct vb_cq *cq = device ? vb_cq_of(device, verbs->handle) : NULL;
	return cq && cq->verbs == verbs ? cq : NULL;
}

static struct vb_cq *find_cq(const struct vb_ibv_cq *verbs)
{
	return find_in(device_of(verbs), verbs);
}

/* note_poll passes on the result of a poll, which may give the core away if that has found nothing. */
static int note_poll(const struct vb_device *device, const struct vb_ibv_cq *verbs, int found)
{
	if (vb_is_sanitized(device))
		vb_polled(device, verbs, found);
	if (found > 0)
		vb_made_progress();
	else
		vb_found_nothing(verbs);
	return found;
}

/* note_drained goes after a poll has found no more completions in a CQ, which may be NULL. */
static void note_drained(struct vb_cq *cq)
{
	if (cq && cq->verbs->channel && !cq->drained && (cq->state->arming & VB_ARM_MASK) == VB_UNARMED)
		cq->drained = true;
}

/* The context */

static int poll_cq(struct vb_ibv_cq *verbs, int count, struct vb_wc *out)
{
	const struct vb_device *device = device_of(verbs);
	int error = vb_injected_error(device, VB_CALL_POLL_CQ);
	if (error)
		return -error;
	struct vb_cq *cq = find_in(device, verbs);
	int found = cq && vb_is_moved(cq) ? vb_take_completions(cq, count, out) : vb_provider.poll_cq(verbs, count, out);
	if (found < count)
		note_drained(cq);
	return note_poll(device, verbs, found);
}

/* As on mlx5, a completion that has come between the last poll and the arming raises the event too. UCX
 * counts on that, and does not poll again. */
static int req_notify_cq(struct vb_ibv_cq *verbs, int solicited_only)
{
	vb_made_progress();
	struct vb_cq *cq = find_cq(verbs);
	bool was_drained = cq && atomic_exchange(&cq->drained, false);
	int error = 0;
	if (!cq || !vb_arm(cq->device, cq->state, verbs->handle, solicited_only))
		error = vb_provider.req_notify_cq(verbs, solicited_only);
	if (!error && was_drained && !solicited_only && !vb_cq_is_empty(cq))
		vb_tell(cq->device, &(struct vb_call){.op = VB_CALL_ARMED_LATE, .handle = verbs->handle});
	return error;
}

/* object_of returns the base of the shared object that has some code, or NULL. */
static const void *object_of(vb_operation code)
{
	Dl_info info;
	return dladdr((const void *)code, &info) ? info.dli_fbase : NULL;
}

/* keep_loaded keeps the provider at its address, even if the program unloads libibverbs and loads it again. */
static void keep_loaded(vb_operation code)
{
	Dl_info info;
	if (dladdr((const void *)code, &info))
		dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
}

static bool has_providers_operations(const struct vb_ibv_context *context)
{
	return context->poll_cq == vb_provider.poll_cq && context->req_notify_cq == vb_provider.req_notify_cq &&
	       context->post_send == vb_provider.post_send && context->post_recv == vb_provider.post_recv &&
	       context->post_srq_recv == vb_provider.post_srq_recv;
}

bool vb_wrap_context(struct vb_ibv_context *context)
{
	static vb_spinlock lock;
	vb_lock(&lock);
	if (!vb_provider.poll_cq) {
		keep_loaded((vb_operation)context->poll_cq);
		vb_provider = *context;
	}
	/* A second copy of libibverbs, or a tool that has wrapped the context itself, is left alone. */
	if (has_providers_operations(context)) {
		atomic_thread_fence(memory_order_release); /* for vb_post_srq_recv_list */
		context->poll_cq = poll_cq;
		context->req_notify_cq = req_notify_cq;
		context->post_send = vb_post_send_list;
		context->post_recv = vb_post_recv_list;
		context->post_srq_recv = vb_post_srq_recv_list;
	}
	bool wrapped = context->poll_cq == poll_cq;
	vb_unlock(&lock);
	return wrapped;
}

bool vb_is_providers(vb_operation member, vb_operation _Atomic *known)
{
	if (!member)
		return false;
	if (member != *known && object_of(member) == object_of((vb_operation)vb_provider.poll_cq))
		*known = member;
	return member == *known;
}

/* The extended CQ. rdma-core 44's provider loses track of one when ibv_end_poll follows an
 * ibv_next_poll that has found nothing, as the manual says that it must. */

/* advance makes the next completion the current one, and returns 0 or an errno. */
static int advance(struct vb_cq *cq)
{
	int taken = vb_take_completions(cq, 1, &cq->current);
	if (taken <= 0) {
		note_drained(cq);
		errno = taken == 0 ? ENOENT : ENOMEM;
		return errno;
	}
	cq->verbs->status = cq->current.status;
	cq->verbs->wr_id = cq->current.id;
	return 0;
}

static int start_poll(struct vb_ibv_cq *verbs, void *attributes __attribute__((unused)))
{
	struct vb_cq *cq = find_cq(verbs);
	if (!cq) /* its device has been closed */
		return EBADF;
	int error = vb_injected_error(cq->device, VB_CALL_POLL_CQ);
	if (error)
		return error;
	vb_lock(&cq->polling);
	error = advance(cq);
	if (error)
		vb_unlock(&cq->polling);
	note_poll(cq->device, verbs, !error);
	return error;
}

static int next_poll(struct vb_ibv_cq *verbs)
{
	struct vb_cq *cq = find_cq(verbs);
	int error = advance(cq);
	if (!error && vb_is_sanitized(cq->device))
		vb_define_written(cq->device);
	return error;
}

static void end_poll(struct vb_ibv_cq *verbs)
{
	vb_unlock(&find_cq(verbs)->polling);
}

#define READER(type, name, member) \
	static type name(struct vb_ibv_cq *verbs) \
	{ \
		return find_cq(verbs)->current.member; \
	}

READER(enum vb_wc_opcode, read_opcode, op)
READER(uint32_t, read_vendor_err, payload_length)
READER(uint32_t, read_byte_len, len)
READER(uint32_t, read_imm_data, imm)
READER(vb_qpn, read_qp_num, qp)
READER(vb_qpn, read_src_qp, src_qp)
READER(enum vb_wc_flag, read_wc_flags, flags)
READER(uint32_t, read_slid, slid)
READER(uint8_t, read_sl, sl)
READER(uint8_t, read_dlid_path_bits, path_bits)

/* A field that the program has not asked for has no reader, and gets none. */
#define WRAP(name) \
	if (ex->name) \
		ex->name = name

void vb_wrap_extended_cq(struct vb_ibv_cq *verbs)
{
	static vb_operation _Atomic known;
	struct vb_ibv_cq_operations *ex = &verbs->ex;
	if (ex->start_poll == start_poll || !vb_is_providers((vb_operation)ex->start_poll, &known))
		return;
	WRAP(next_poll);
	WRAP(end_poll);
	WRAP(read_opcode);
	WRAP(read_vendor_err);
	WRAP(read_byte_len);
	WRAP(read_imm_data);
	WRAP(read_qp_num);
	WRAP(read_src_qp);
	WRAP(read_wc_flags);
	WRAP(read_slid);
	WRAP(read_sl);
	WRAP(read_dlid_path_bits);
	atomic_thread_fence(memory_order_release); /* another thread may be polling */
	ex->start_poll = start_poll;
}
