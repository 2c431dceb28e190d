/* The operations that take the place of the provider's, in a context and in its extended CQs and QPs. */
#include <string.h>

#include "cq.h"
#include "idle.h"
#include "table.h"

/* The provider's own operations, as the first context had them. */
static struct vb_ibv_context provider;

/* find_cq returns the record of a CQ, or NULL. */
static struct vb_cq *find_cq(const struct vb_ibv_cq *verbs)
{
	struct vb_device *device = vb_device(verbs->context->cmd_fd);
	struct vb_cq *cq = device ? vb_cq_of(device, verbs->handle) : NULL;
	return cq && cq->verbs == verbs ? cq : NULL;
}

/* note_poll passes on the result of a poll, which may give the core away if that has found nothing. */
static int note_poll(const struct vb_ibv_cq *verbs, int found)
{
	if (found > 0)
		vb_made_progress();
	else
		vb_found_nothing(verbs);
	return found;
}

/* The context */

static int poll_cq(struct vb_ibv_cq *verbs, int count, struct vb_wc *out)
{
	struct vb_cq *cq = find_cq(verbs);
	if (cq && vb_is_moved(cq))
		return note_poll(verbs, vb_take_completions(cq, count, out));
	return note_poll(verbs, provider.poll_cq(verbs, count, out));
}

static int req_notify_cq(struct vb_ibv_cq *verbs, int solicited_only)
{
	vb_made_progress();
	struct vb_cq *cq = find_cq(verbs);
	if (cq && vb_arm(cq->device, cq->state, verbs->handle, solicited_only))
		return 0;
	return provider.req_notify_cq(verbs, solicited_only);
}

static int post_recv(struct vb_ibv_qp *qp, struct vb_ibv_recv_wr *list, struct vb_ibv_recv_wr **bad)
{
	vb_probe_receives(vb_device(qp->qp_base.context->cmd_fd), list);
	return provider.post_recv(qp, list, bad);
}

static int post_srq_recv(struct vb_ibv_srq *srq, struct vb_ibv_recv_wr *list, struct vb_ibv_recv_wr **bad)
{
	vb_probe_receives(vb_device(srq->context->cmd_fd), list);
	return provider.post_srq_recv(srq, list, bad);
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

bool vb_wrap_context(struct vb_ibv_context *context)
{
	static vb_spinlock lock;
	vb_lock(&lock);
	if (!provider.poll_cq) {
		keep_loaded((vb_operation)context->poll_cq);
		provider = *context;
	}
	/* A second copy of libibverbs, or a tool that has wrapped the context itself, is left alone. */
	if (context->poll_cq == provider.poll_cq && context->req_notify_cq == provider.req_notify_cq &&
	    context->post_recv == provider.post_recv && context->post_srq_recv == provider.post_srq_recv) {
		context->poll_cq = poll_cq;
		context->req_notify_cq = req_notify_cq;
		context->post_recv = post_recv;
		context->post_srq_recv = post_srq_recv;
	}
	bool wrapped = context->poll_cq == poll_cq;
	vb_unlock(&lock);
	return wrapped;
}

/* is_providers reports whether a member holds a function of the provider's. */
static bool is_providers(vb_operation member, vb_operation _Atomic *known)
{
	if (!member)
		return false;
	if (member != *known && object_of(member) == object_of((vb_operation)provider.poll_cq))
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
	vb_lock(&cq->polling);
	int error = advance(cq);
	if (error)
		vb_unlock(&cq->polling);
	note_poll(verbs, !error);
	return error;
}

static int next_poll(struct vb_ibv_cq *verbs)
{
	return advance(find_cq(verbs));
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
	if (ex->start_poll == start_poll || !is_providers((vb_operation)ex->start_poll, &known))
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

/* The extended QP. rdma-core 44's provider posts a list of inline data with a length of 0. */

static void wr_set_inline_data_list(struct vb_ibv_qp *verbs, size_t count, const struct vb_ibv_data_buf *list)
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
	verbs->wr_set_inline_data(verbs, joined, length);
}

void vb_wrap_extended_qp(struct vb_ibv_qp *verbs)
{
	static vb_operation _Atomic known;
	if (is_providers((vb_operation)verbs->wr_set_inline_data_list, &known))
		verbs->wr_set_inline_data_list = wr_set_inline_data_list;
}
