/* The direct path: sends, writes, reads and atomics, carried out in the calling thread.
 *
 * docs/direct-path.md has the protocol, and the invariants that comments name in quotes. They all
 * follow from this: the thread may be stopped at any instruction, and go on after its grant has
 * been revoked. ../../direct is the engine's half.
 *
 * A doorbell (doorbell.c) makes the thread the owner of the QP's journal (drain.c). For each request
 * the owner checks it (check.c), moves its bytes (copy.c) and completes it (complete.c). A step that
 * returns false leaves the rest to the engine, which alone reports errors. */
#pragma once

#include "device.h"
#include "libc.h"

/* How often to look at a ring that is locked, or at an empty receive queue. */
#define SPINS 2000

/* One of the four queues that a request involves. */
struct queue {
	const struct vb_ring *ring;
	struct vb_queue *shared;
	struct vb_side *adapter; /* the side that the owner moves */
	struct vb_side *program;
	vb_index index; /* the adapter's, while it is locked */
	vb_tag locked_as; /* 0 unless the owner has locked it */
};

/* A thread that owns a QP's journal, and what it works with. */
struct owner {
	struct vb_device *device;
	struct vb_peer *peer;
	unsigned slot_number;
	const struct vb_slot *slot;
	struct vb_journal *journal;
	vb_tag tag;
	vb_state state; /* the journal's, unless the grant has been revoked */
	struct queue sends, send_cq, recvs, recv_cq;
	unsigned char canary;       /* the byte that goes to, or comes from, the peer's canary */
	bool lacks_receive;         /* the peer had posted none for the last request */
	enum vb_fd_role missing_fd; /* a private descriptor that would have served */
};

/* One request, or a batch of plain writes of which only the last may be signalled. */
struct request {
	enum vb_opcode opcode;
	enum vb_send_flag flags; /* of the last */
	vb_wr_id recv_id;
	uint32_t count;  /* of requests */
	uint32_t length; /* of them all */
	uint32_t payload_length; /* how much of that travels in the receive's completion */
	/* Its memory in the two processes. Each list has room for the canary before it. */
	struct iovec *local; /* in the journal */
	struct iovec *remote;
	unsigned local_count, remote_count;
};

static inline bool is_send(const struct request *r)
{
	return r->opcode == VB_SEND || r->opcode == VB_SEND_IMM;
}

static inline bool is_write(const struct request *r)
{
	return r->opcode == VB_WRITE || r->opcode == VB_WRITE_IMM;
}

static inline bool is_atomic(const struct request *r)
{
	return r->opcode == VB_COMPARE_SWAP || r->opcode == VB_FETCH_ADD;
}

static inline bool is_read_or_atomic(const struct request *r)
{
	return r->opcode == VB_READ || is_atomic(r);
}

static inline bool has_imm(const struct request *r)
{
	return r->opcode == VB_WRITE_IMM || r->opcode == VB_SEND_IMM;
}

static inline bool is_ud(const struct vb_slot *slot)
{
	return slot->ah != 0;
}

/* Queues */

/* entry returns one that is some way ahead of the adapter's index, in a locked queue. */
static inline void *entry(const struct queue *q, vb_index ahead)
{
	vb_index index = (q->index + ahead) & q->ring->mask;
	return q->shared->entries + ((size_t)index << q->ring->shift);
}

/* program_ahead returns how far the program's index is ahead of the adapter's, or -1 if it is
 * corrupt. For a work queue that is the number of requests. */
static inline int64_t program_ahead(const struct queue *q)
{
	vb_index index = q->program->index;
	if (index > q->ring->mask)
		return -1;
	return (index - q->index) & q->ring->mask;
}

static inline uint64_t lock_word(vb_index index, vb_tag tag)
{
	return (uint64_t)tag << 32 | index;
}

/* lock_queue fails if the queue stays locked for long, or is corrupt ("Ring tags"). */
static inline bool lock_queue(const struct owner *o, struct queue *q)
{
	for (unsigned spins = 0; spins < SPINS; spins++) {
		uint64_t word = q->adapter->lock_word;
		q->index = (vb_index)word;
		if (word != lock_word(q->index, q->ring->unlocked) || q->index > q->ring->mask)
			continue;
		if (atomic_compare_exchange_strong(&q->adapter->lock_word, &word, lock_word(q->index, o->tag))) {
			q->locked_as = o->tag;
			return true;
		}
	}
	return false;
}

/* unlock_queue also moves the index on. It fails if the owner had not locked the queue, or the engine
 * has unlocked it since. */
static inline bool unlock_queue(struct queue *q, vb_index step)
{
	if (!q->locked_as)
		return false;
	uint64_t word = lock_word(q->index, q->locked_as);
	uint64_t unlocked = lock_word((q->index + step) & q->ring->mask, q->ring->unlocked);
	q->locked_as = 0;
	return atomic_compare_exchange_strong(&q->adapter->lock_word, &word, unlocked);
}

/* advance_queue moves the index of a locked queue on by one, and keeps it locked. */
static inline void advance_queue(struct queue *q)
{
	uint64_t word = lock_word(q->index, q->locked_as);
	q->index = (q->index + 1) & q->ring->mask;
	q->locked_as |= VB_ADVANCED;
	atomic_compare_exchange_strong(&q->adapter->lock_word, &word, lock_word(q->index, q->locked_as));
}

/* The journal */

static inline bool change_state(struct owner *o, enum vb_stage stage, vb_state added_commits)
{
	vb_state expected = o->state;
	vb_state commits = (expected + added_commits) & VB_COMMITS_MASK;
	vb_state changed = (expected & ~(VB_STAGE_MASK | VB_COMMITS_MASK)) | commits | stage;
	if (!atomic_compare_exchange_strong(&o->journal->state, &expected, changed))
		return false;
	o->state = changed;
	return true;
}

/* enter_stage fails once the grant has been revoked ("Stage first"). */
static inline bool enter_stage(struct owner *o, enum vb_stage stage)
{
	return change_state(o, stage, 0);
}

/* begin_totals returns a copy of the current totals, to be added to and then committed ("Totals"). */
static inline struct vb_totals *begin_totals(const struct owner *o)
{
	bool current = o->state & VB_ONE_COMMIT;
	/* A reader who sees any of the stores below must also see the last commit. */
	atomic_thread_fence(memory_order_release);
	o->journal->totals[!current] = o->journal->totals[current];
	return &o->journal->totals[!current];
}

/* commit is enter_stage that also makes that copy the current totals. */
static inline bool commit(struct owner *o, enum vb_stage stage)
{
	return change_state(o, stage, VB_ONE_COMMIT);
}

/* arena_offset_of returns where a member of the journal is in the device's file. The kernel can copy
 * it from there, by an iovec that can be poisoned ("Poison"). */
static inline vb_offset arena_offset_of(const struct owner *o, const void *member)
{
	vb_offset journal = VB_JOURNALS_OFFSET + o->slot_number * sizeof *o->journal;
	return journal + (vb_offset)((const char *)member - (const char *)o->journal);
}

/* prefetch_for_write starts to fetch a cache line that another core may have. */
static inline void prefetch_for_write(const void *line)
{
#if defined(__x86_64__)
	__asm__("prefetchw (%0)" : : "r"(line));
#else
	__builtin_prefetch(line, 1);
#endif
}

/* prefetch_entry does that for the first bytes of a queue's entry. The queue need not be locked. */
static inline void prefetch_entry(const struct queue *q, vb_index index, size_t bytes)
{
	enum { CACHE_LINE = 64 };
	const unsigned char *start = q->shared->entries + ((size_t)(index & q->ring->mask) << q->ring->shift);
	for (size_t offset = 0; offset < bytes; offset += CACHE_LINE)
		prefetch_for_write(start + offset);
}

/* The steps of a request */

/* vb_check checks what is at the head of the send queue, and finds its memory. It locks the peer's
 * receive queue if the request takes a receive. */
bool vb_check(struct owner *o, struct request *r);

/* vb_copy moves the bytes. It shortens a batch of which only the first writes have executed. */
bool vb_copy(struct owner *o, struct request *r);

/* vb_record writes into the journal all that the engine would need to finish the request. */
void vb_record(struct owner *o, const struct request *r);

/* vb_complete adds the completions that the journal has recorded, and raises their events. */
bool vb_complete(struct owner *o);
