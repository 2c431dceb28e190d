/* Moving bytes to and from the peer. */
#include "owner.h"

/* The size from which process_vm_writev beats pwritev. */
#define BULK (16 << 10)

/* copy_by_pid must not touch an address space that has taken the peer's place. The call stops
 * at its first fault, so it starts with a page that only the peer has. For a peer without
 * one, it first checks that reading address 0 is still an error, and not an end.
 *
 * Both lists have room for the canary before them, and the local one is in the journal. */
static vb_result copy_by_pid(struct turn *t, bool reads, struct iovec *local, unsigned local_count,
			     struct iovec *remote, unsigned remote_count)
{
	struct vb_peer *peer = t->peer;
	long call = reads ? SYS_process_vm_readv : SYS_process_vm_writev;
	unsigned extra = peer->canary != 0;
	char byte;
	if (!extra && SYSCALL(pread64, t->slot->memory, &byte, 1, 0) != -EIO)
		return -ESRCH;
	remote[-1] = (struct iovec){(void *)peer->canary, 1};
	vb_result n = SYSCALL6(call, peer->pid, local - extra, local_count + extra, remote - extra, remote_count + extra, 0);
	if (n == -EPERM)
		peer->protected = true;
	return n < 0 ? n : n - extra;
}

/* leave_room_for_canary must come before the stage that it is for, as all changes to the iovecs do. */
static void leave_room_for_canary(struct turn *t)
{
	t->journal->iov[0] = (struct iovec){&t->canary, 1};
}

/* peer_memory returns the descriptor of the peer's memory, and notes if there is none. */
static int peer_memory(struct turn *t)
{
	int memory = t->slot->memory;
	if (memory == VB_NO_DESCRIPTOR)
		t->missed = VB_NEED_MEMORY;
	return memory;
}

static bool keep_landed(struct request *r, vb_result landed)
{
	for (r->count = 0; landed >= (vb_result)r->remote[r->count].iov_len; r->count++)
		landed -= (vb_result)r->remote[r->count].iov_len;
	r->flags &= ~VB_SIGNALED;
	return r->count > 0;
}

/* move_by_file is one of an atomic's three calls. */
static bool move_by_file(struct turn *t, long call, int fd, void *memory, uint64_t offset)
{
	t->journal->iov[0] = (struct iovec){memory, sizeof(uint64_t)};
	return enter(t, VB_COPYING) && SYSCALL6(call, fd, t->journal->iov, 1, offset, 0, 0) == sizeof(uint64_t);
}

/* move_operand reads or writes the target of an atomic. */
static bool move_operand(struct turn *t, const struct request *r, bool reads)
{
	struct vb_journal *j = t->journal;
	int memory = peer_memory(t);
	if (memory != VB_NO_DESCRIPTOR)
		return move_by_file(t, reads ? SYS_preadv : SYS_pwritev, memory, &j->operand, (uintptr_t)r->remote->iov_base);
	leave_room_for_canary(t);
	j->iov[1] = (struct iovec){&j->operand, sizeof j->operand};
	return enter(t, VB_COPYING) && copy_by_pid(t, reads, &j->iov[1], 1, r->remote, 1) == sizeof j->operand;
}

/* run_atomic needs no lock, since the engine grants an adapter's atomics to one QP at a
 * time. Only its last step must not be repeated. */
static bool run_atomic(struct turn *t, const struct request *r)
{
	const volatile struct vb_send_wqe *wqe = entry(&t->sends, 0);
	uint64_t *operand = &t->journal->operand, given = wqe->atomic.compare_add;
	void *result = r->local->iov_base;
	if (!move_operand(t, r, true) || !move_by_file(t, SYS_preadv, t->device->fd, result, offset_of(t, operand)))
		return false;
	if (r->opcode == VB_COMPARE_SWAP && *operand != given)
		return true;
	*operand = r->opcode == VB_FETCH_ADD ? *operand + given : wqe->atomic.swap;
	return move_operand(t, r, false);
}

bool vb_copy(struct turn *t, struct request *r)
{
	if (is_atomic(r))
		return run_atomic(t, r);
	leave_room_for_canary(t);
	if (!enter(t, VB_COPYING))
		return false;
	if (!r->length)
		return true;
	const struct vb_peer *peer = t->peer;
	bool reads = r->opcode == VB_READ;
	bool contiguous = r->remote->iov_len >= r->length;
	bool prefers_file = contiguous && (r->length < BULK || peer->protected);
	int memory = prefers_file || !peer->canary ? peer_memory(t) : VB_NO_DESCRIPTOR;
	if (prefers_file && memory != VB_NO_DESCRIPTOR)
		return SYSCALL6(reads ? SYS_preadv : SYS_pwritev, memory, r->local, r->local_count, r->remote->iov_base, 0, 0) == r->length;
	if (peer->protected)
		return false;
	vb_result n = copy_by_pid(t, reads, r->local, r->local_count, r->remote, r->remote_count);
	return n == r->length || (r->count > 1 && keep_landed(r, n));
}
