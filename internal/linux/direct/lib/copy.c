/* Moving bytes to and from the peer. */
#include "turn.h"

/* The size from which process_vm_writev beats pwritev. */
#define BULK (16 << 10)

/* copy_by_pid must not touch an address space that has taken the peer's place. The call stops
 * at its first fault, so it starts with a page that only the peer has. For a peer without
 * one, it first checks that reading address 0 is still an error, and not an end. */
static vb_result copy_by_pid(struct turn *t, const struct request *r)
{
	const struct vb_peer *peer = t->peer;
	long call = r->opcode == VB_READ ? SYS_process_vm_readv : SYS_process_vm_writev;
	unsigned extra = peer->canary != 0;
	char byte;
	if (!extra && SYSCALL(pread64, peer->memory, &byte, 1, 0) != -EIO)
		return -ESRCH;
	r->remote[-1] = (struct iovec){(void *)peer->canary, 1};
	vb_result n = SYSCALL6(call, peer->pid, r->local - extra, r->local_count + extra, r->remote - extra, r->remote_count + extra, 0);
	return n < 0 ? n : n - extra;
}

static bool keep_landed(struct request *r, vb_result landed)
{
	for (r->count = 0; landed >= (vb_result)r->remote[r->count].iov_len; r->count++)
		landed -= (vb_result)r->remote[r->count].iov_len;
	r->flags &= ~VB_SIGNALED;
	return r->count > 0;
}

/* move_operand is one of an atomic's three calls. */
static bool move_operand(struct turn *t, long call, int fd, void *memory, uint64_t offset)
{
	t->journal->iov[0] = (struct iovec){memory, sizeof(uint64_t)};
	return enter(t, VB_COPYING) && SYSCALL6(call, fd, t->journal->iov, 1, offset, 0, 0) == sizeof(uint64_t);
}

/* run_atomic needs no lock, since the engine grants an adapter's atomics to one QP at a
 * time. Only its last step must not be repeated. */
static bool run_atomic(struct turn *t, const struct request *r)
{
	const volatile struct vb_send_wqe *wqe = entry(&t->sends, 0);
	uint64_t *operand = &t->journal->operand, given = wqe->atomic.compare_add, target = (uintptr_t)r->remote->iov_base;
	if (!move_operand(t, SYS_preadv, t->peer->memory, operand, target) ||
	    !move_operand(t, SYS_preadv, t->device->fd, r->local->iov_base, offset_of(t, operand)))
		return false;
	if (r->opcode == VB_COMPARE_SWAP && *operand != given)
		return true;
	*operand = r->opcode == VB_FETCH_ADD ? *operand + given : wqe->atomic.swap;
	return move_operand(t, SYS_pwritev, t->peer->memory, operand, target);
}

bool vb_copy(struct turn *t, struct request *r)
{
	struct vb_peer *peer = t->peer;
	if (is_atomic(r))
		return run_atomic(t, r);
	r->local[-1] = (struct iovec){&t->journal->operand, 1}; /* for the canary */
	if (!enter(t, VB_COPYING))
		return false;
	if (!r->length)
		return true;
	bool contiguous = r->remote->iov_len >= r->length;
	if ((r->length >= BULK || !contiguous) && !peer->protected) {
		vb_result n = copy_by_pid(t, r);
		if (n != -EPERM)
			return n == r->length || (r->count > 1 && keep_landed(r, n));
		peer->protected = true;
	}
	return contiguous && SYSCALL6(r->opcode == VB_READ ? SYS_preadv : SYS_pwritev, peer->memory, r->local, r->local_count, r->remote->iov_base, 0, 0) == r->length;
}
