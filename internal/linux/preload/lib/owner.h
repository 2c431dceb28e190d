/* The direct path: sends, writes, reads and atomics, carried out in the calling process.
 *
 * This thread may be stopped at any instruction, and go on after the engine has
 * taken the grant back. So outside its own journal it changes shared memory only
 * by a compare-and-swap that names its tag, in a restartable sequence, or by a
 * system call whose iovecs lie in the journal, where the engine can poison them.
 * Each such call follows a change of stage, which fails once the grant is gone.
 * ../grant.go is the other half.
 *
 * Whatever is not plainly right is left to the engine, which alone reports errors. */

#pragma once

#include "device.h"
#include "libc.h"

/* How often to look at a ring that is held, or at an empty receive queue. */
#define SPINS 2000
/* What a datagram leaves free at the start of its receive. */
#define GRH_SIZE 40

/* One of the four queues that a request involves. */
struct queue {
	const struct vb_ring *ring;
	struct vb_queue *shared;
	struct vb_cursor *ours, *theirs;
	vb_index index; /* while it is held */
	bool held;
};

/* A thread's turn at a send queue. */
struct turn {
	struct vb_device *device;
	struct vb_peer *peer;
	unsigned number; /* of the slot */
	const struct vb_slot *slot;
	struct vb_journal *journal;
	vb_tag tag;
	vb_state state;
	struct queue sends, send_cq, recvs, recv_cq;
	unsigned char canary; /* the byte that goes to, or comes from, the peer's canary */
	enum vb_need missed; /* a descriptor that would have served */
};

/* One request, or a batch of plain writes of which only the last may be signalled. */
struct request {
	enum vb_opcode opcode;
	enum vb_send_flag flags; /* of the last */
	uint64_t recv_id;
	uint32_t count, length;
	unsigned local_count, remote_count;
	struct iovec *local, *remote; /* each has room for a canary before it; local is in the journal */
};

static inline bool is_send(const struct request *r)
{
	return r->opcode == VB_SEND || r->opcode == VB_SEND_IMM;
}

static inline bool has_imm(const struct request *r)
{
	return r->opcode == VB_WRITE_IMM || r->opcode == VB_SEND_IMM;
}

static inline bool is_atomic(const struct request *r)
{
	return r->opcode == VB_COMPARE_SWAP || r->opcode == VB_FETCH_ADD;
}

static inline uint64_t tagged(vb_index index, vb_tag tag)
{
	return (uint64_t)tag << 32 | index;
}

static inline void *entry(const struct queue *q, vb_index ahead)
{
	return q->shared->entries + ((size_t)((q->index + ahead) & q->ring->mask) << q->ring->shift);
}

/* gap returns how far the program's index is ahead of ours, or -1 if it is corrupt. */
static inline int64_t gap(const struct queue *q)
{
	vb_index theirs = q->theirs->index;
	return theirs > q->ring->mask ? -1 : (int64_t)((theirs - q->index) & q->ring->mask);
}

static inline bool hold(const struct turn *t, struct queue *q)
{
	for (unsigned spins = 0; spins < SPINS; spins++) {
		uint64_t word = q->ours->tagged;
		q->index = (vb_index)word;
		if (word >> 32 == q->ring->free && q->index <= q->ring->mask &&
		    atomic_compare_exchange_strong(&q->ours->tagged, &word, tagged(q->index, t->tag)))
			return q->held = true;
	}
	return false;
}

/* release frees a ring and moves its index on. It fails if the engine has freed it. */
static inline bool release(const struct turn *t, struct queue *q, vb_index step)
{
	uint64_t word = tagged(q->index, t->tag);
	bool held = q->held;
	q->held = false;
	return held && atomic_compare_exchange_strong(&q->ours->tagged, &word, tagged((q->index + step) & q->ring->mask, q->ring->free));
}

static inline bool change_state(struct turn *t, enum vb_stage stage, vb_state commits)
{
	vb_state now = t->state, next = (now & ~(VB_STAGE_MASK | VB_COMMITS_MASK)) | stage;
	next |= (now + commits) & VB_COMMITS_MASK;
	if (!atomic_compare_exchange_strong(&t->journal->state, &now, next))
		return false;
	t->state = next;
	return true;
}

static inline bool enter(struct turn *t, enum vb_stage stage)
{
	return change_state(t, stage, 0);
}

/* next_totals returns a copy of the totals, which commit makes the ones that count. */
static inline struct vb_totals *next_totals(const struct turn *t)
{
	bool current = t->state & VB_ONE_COMMIT;
	/* A reader who sees any of the stores below must also see the last commit. */
	atomic_thread_fence(memory_order_release);
	t->journal->totals[!current] = t->journal->totals[current];
	return &t->journal->totals[!current];
}

static inline bool commit(struct turn *t, enum vb_stage stage)
{
	return change_state(t, stage, VB_ONE_COMMIT);
}

/* offset_of returns where part of a journal is in the device's file. The kernel can copy
 * it from there, by an iovec that can be poisoned. */
static inline vb_offset offset_of(const struct turn *t, const void *part)
{
	return VB_JOURNALS_OFFSET + t->number * sizeof *t->journal + (vb_offset)((const char *)part - (const char *)t->journal);
}

/* will_write starts to fetch a cache line that another core may have. */
static inline void will_write(const void *line)
{
#if defined(__x86_64__)
	__asm__("prefetchw (%0)" : : "r"(line));
#else
	__builtin_prefetch(line, 1);
#endif
}

/* vb_plan checks what is at the head of the send queue, and finds its memory. */
bool vb_plan(struct turn *t, struct request *r);

/* vb_copy moves the bytes. It shortens a batch of which only the first have landed. */
bool vb_copy(struct turn *t, struct request *r);

/* vb_record writes into the journal all that the engine would need to finish the request. */
void vb_record(struct turn *t, const struct request *r);

/* vb_complete adds the completions that the journal owes, and raises their events. */
bool vb_complete(struct turn *t);
