/* Moving bytes to and from the peer: through its /proc/PID/mem, or by its process id. Every local
 * iovec lies in the journal, and is written before the stage of its call is entered ("Poison"). */
#include "guard.h"
#include "owner.h"

/* The size from which process_vm_writev beats pwritev. */
#define BULK_SIZE (16 << 10)

enum direction { TO_PEER, FROM_PEER };

/* set_canary_iovec fills in the place before a request's local iovecs. */
static void set_canary_iovec(struct owner *o)
{
	o->journal->iov[0] = (struct iovec){.iov_base = &o->canary, .iov_len = 1};
}

/* peer_memory returns the descriptor of the peer's memory, and notes if there is none. */
static int peer_memory(struct owner *o)
{
	int memory = o->slot->memory;
	if (memory == VB_NO_DESCRIPTOR)
		o->missing_fd = VB_ROLE_MEMORY;
	return memory;
}

/* peer_is_unchanged is for a peer without a canary. Reading its address 0 is an error for as long as
 * its address space lasts, and afterwards the end of the file. */
static bool peer_is_unchanged(const struct owner *o)
{
	char byte;
	return SYSCALL(pread64, o->slot->memory, &byte, 1, 0) == -EIO;
}

/* copy_by_pid returns how many bytes it has moved. The call stops at its first fault, so the canary
 * goes first ("Canary"). Both lists must have room for that before them. */
static vb_result copy_by_pid(struct owner *o, enum direction direction, struct iovec *local, unsigned local_count,
			     struct iovec *remote, unsigned remote_count)
{
	struct vb_peer *peer = o->peer;
	if (!peer->canary && !peer_is_unchanged(o))
		return -ESRCH;
	unsigned canaries = peer->canary ? 1 : 0;
	remote[-1] = (struct iovec){.iov_base = (void *)peer->canary, .iov_len = 1};
	long call = direction == FROM_PEER ? SYS_process_vm_readv : SYS_process_vm_writev;
	vb_result moved = SYSCALL6(call, peer->pid, local - canaries, local_count + canaries,
				   remote - canaries, remote_count + canaries, 0);
	if (moved == -EPERM)
		peer->pid_forbidden = true;
	return moved < 0 ? moved : moved - canaries;
}

static long file_call(enum direction direction)
{
	return direction == FROM_PEER ? SYS_preadv : SYS_pwritev;
}

/* Atomics */

/* move_word reads or writes eight bytes of a file. */
static bool move_word(struct owner *o, long call, int fd, void *word, uint64_t offset)
{
	o->journal->iov[0] = (struct iovec){.iov_base = word, .iov_len = sizeof(uint64_t)};
	if (!enter_stage(o, VB_COPYING))
		return false;
	return SYSCALL6(call, fd, o->journal->iov, 1, offset, 0, 0) == sizeof(uint64_t);
}

/* move_operand copies between the target of an atomic and the journal's operand. */
static bool move_operand(struct owner *o, const struct request *r, enum direction direction)
{
	struct vb_journal *j = o->journal;
	int memory = peer_memory(o);
	if (memory != VB_NO_DESCRIPTOR)
		return move_word(o, file_call(direction), memory, &j->operand, (uintptr_t)r->remote->iov_base);
	set_canary_iovec(o);
	j->iov[1] = (struct iovec){.iov_base = &j->operand, .iov_len = sizeof j->operand};
	if (!enter_stage(o, VB_COPYING))
		return false;
	return copy_by_pid(o, direction, &j->iov[1], 1, r->remote, 1) == sizeof j->operand;
}

/* store_old_value copies the journal's operand to the program's buffer. */
static bool store_old_value(struct owner *o, void *result)
{
	struct vb_journal *j = o->journal;
	vb_catch_faults();
	if (vb_restartable_store(result, &j->operand, sizeof j->operand, &j->state, o->state))
		return true;
	return move_word(o, SYS_preadv, o->device->fd, result, arena_offset_of(o, &j->operand));
}

/* run_atomic needs no lock ("Atomics"). It changes the target last, since only that step must not be
 * repeated. */
static bool run_atomic(struct owner *o, const struct request *r)
{
	const volatile struct vb_send_wqe *wqe = entry(&o->sends, 0);
	uint64_t compare_add = wqe->atomic.compare_add;
	uint64_t *operand = &o->journal->operand;
	void *result = r->local->iov_base;
	if (!move_operand(o, r, FROM_PEER) || !store_old_value(o, result))
		return false;
	if (r->opcode == VB_FETCH_ADD)
		*operand += compare_add;
	else if (*operand == compare_add)
		*operand = wqe->atomic.swap;
	else
		return true;
	return move_operand(o, r, TO_PEER);
}

/* Sends, writes and reads */

/* shorten_batch keeps the writes that a short copy has moved whole, and reports whether there are any. */
static bool shorten_batch(struct request *r, vb_result moved)
{
	r->count = 0;
	while (moved >= (vb_result)r->remote[r->count].iov_len) {
		moved -= (vb_result)r->remote[r->count].iov_len;
		r->count++;
	}
	r->flags &= ~VB_SIGNALED; /* only the last could have been */
	return r->count > 0;
}

/* fits_in_completion reports whether the peer's own poll can put a request's bytes in place ("Payloads"). */
static bool fits_in_completion(const struct owner *o, const struct request *r)
{
	return is_send(r) && r->length > 0 && r->length <= o->slot->max_payload && r->remote->iov_len >= r->length;
}

/* gather_payload copies those bytes into the journal. */
static bool gather_payload(struct owner *o, struct request *r)
{
	struct vb_cqe *cqe = &o->journal->recv_cqe;
	cqe->buffer = (uintptr_t)r->remote->iov_base;
	for (unsigned i = 0; i < r->local_count; i++) {
		size_t size = r->local[i].iov_len; /* the engine may have poisoned it */
		if (size > r->length - r->payload_length ||
		    !vb_guarded_copy(cqe->payload + r->payload_length, r->local[i].iov_base, size))
			return false;
		r->payload_length += (uint32_t)size;
	}
	return true;
}

bool vb_copy(struct owner *o, struct request *r)
{
	if (is_atomic(r))
		return run_atomic(o, r);
	set_canary_iovec(o);
	if (!enter_stage(o, VB_COPYING))
		return false;
	if (r->length == 0)
		return true;
	if (fits_in_completion(o, r))
		return gather_payload(o, r);

	const struct vb_peer *peer = o->peer;
	enum direction direction = r->opcode == VB_READ ? FROM_PEER : TO_PEER;
	bool contiguous = r->remote->iov_len >= r->length;
	bool prefers_file = contiguous && (r->length < BULK_SIZE || peer->pid_forbidden);
	bool needs_file = prefers_file || !peer->canary; /* for peer_is_unchanged */
	int memory = needs_file ? peer_memory(o) : VB_NO_DESCRIPTOR;
	vb_result moved;
	if (prefers_file && memory != VB_NO_DESCRIPTOR) {
		moved = SYSCALL6(file_call(direction), memory, r->local, r->local_count, r->remote->iov_base, 0, 0);
		return moved == r->length;
	}
	if (peer->pid_forbidden)
		return false;
	moved = copy_by_pid(o, direction, r->local, r->local_count, r->remote, r->remote_count);
	return moved == r->length || (r->count > 1 && shorten_batch(r, moved));
}
