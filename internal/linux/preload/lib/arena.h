/* Mapping the arenas of devices.
 *
 * An arena is a sparse file of many gigabytes. mlockall would make all that is mapped of it
 * resident, so each part is mapped only as far as it is used. When more is needed, a mapping of
 * at least twice the size takes over, and the old one stays for whoever still points into it. */
#pragma once

#include <stddef.h>
#include <sys/mman.h>

#include "shared.h"

/* The keys in use are scattered over their table, so each run of so many is a part. */
#define VB_KEYS_IN_PART 1024

/* A part's newest mapping: its address, with its size in units in the bits below a page. */
typedef _Atomic uintptr_t vb_part;
#define VB_PART_UNIT ((size_t)64 << 10)
#define VB_PART_SIZE_MASK ((uintptr_t)4095)

/* A device's arena, this process's own or a peer's. */
struct vb_arena {
	int fd;           /* of our own device, through which the engine is asked */
	vb_serial serial; /* 0 for our own */
	struct vb_mapping *_Atomic mappings; /* all that have been made, the newest first */
	vb_part slots, journals, cq_states;
	vb_part keys[VB_KEY_SLOTS / VB_KEYS_IN_PART];
	vb_part windows[VB_WINDOWS]; /* which have the queues */
};

/* vb_attach makes a request of the engine through a device. */
bool vb_attach(int fd, struct vb_attachment *a);

/* vb_map_part maps at least size bytes of a part from a descriptor of the arena, and returns
 * their address, or NULL. */
unsigned char *vb_map_part(struct vb_arena *arena, int file, vb_part *part, vb_offset start, size_t size,
			   int protection);

/* vb_extend is vb_map_part with a descriptor that it asks the engine for. */
unsigned char *vb_extend(struct vb_arena *arena, vb_part *part, vb_offset start, size_t size, int protection);

/* vb_own_queue is vb_queue for our own arena, and works even if no descriptor is free. */
struct vb_queue *vb_own_queue(struct vb_arena *arena, const struct vb_ring *ring);

/* vb_close_arena removes all the mappings. */
void vb_close_arena(struct vb_arena *arena);

/* vb_mapped returns the address of size bytes, at an offset in the part that begins at start. It
 * maps them if need be, and returns NULL if it cannot. So do the functions below. */
static inline void *vb_mapped(struct vb_arena *arena, vb_part *part, vb_offset start, size_t offset, size_t size,
			      int protection)
{
	uintptr_t newest = atomic_load_explicit(part, memory_order_acquire);
	unsigned char *base = (unsigned char *)(newest & ~VB_PART_SIZE_MASK);
	if (offset + size > (newest & VB_PART_SIZE_MASK) * VB_PART_UNIT)
		base = vb_extend(arena, part, start, offset + size, protection);
	return base ? base + offset : NULL;
}

static inline const struct vb_slot *vb_slot(struct vb_arena *arena, unsigned number)
{
	size_t offset = offsetof(struct vb_tables, slots) + number * sizeof(struct vb_slot);
	return vb_mapped(arena, &arena->slots, 0, offset, sizeof(struct vb_slot), PROT_READ);
}

static inline struct vb_journal *vb_journal(struct vb_arena *arena, unsigned number)
{
	size_t size = sizeof(struct vb_journal);
	return vb_mapped(arena, &arena->journals, VB_JOURNALS_OFFSET, number * size, size, PROT_READ | PROT_WRITE);
}

static inline struct vb_cq_state *vb_cq_state(struct vb_arena *arena, uint32_t cq)
{
	size_t size = sizeof(struct vb_cq_state);
	return vb_mapped(arena, &arena->cq_states, VB_CQ_STATES_OFFSET, cq * size, size, PROT_READ | PROT_WRITE);
}

static inline const struct vb_key *vb_key(struct vb_arena *arena, uint32_t index)
{
	size_t size = sizeof(struct vb_key);
	size_t part = index / VB_KEYS_IN_PART;
	vb_offset start = VB_KEYS_OFFSET + part * VB_KEYS_IN_PART * size;
	return vb_mapped(arena, &arena->keys[part], start, index % VB_KEYS_IN_PART * size, size, PROT_READ);
}

/* vb_key_of returns the region that has a key now, or NULL. */
static inline const struct vb_key *vb_key_of(struct vb_arena *arena, vb_mkey key)
{
	const struct vb_key *k = vb_key(arena, (key >> VB_KEY_TAG_BITS) % VB_KEY_SLOTS);
	return k && key && k->key == key ? k : NULL;
}

static inline size_t vb_queue_size(const struct vb_ring *ring)
{
	return sizeof(struct vb_queue) + (((size_t)ring->mask + 1) << ring->shift);
}

static inline struct vb_queue *vb_queue(struct vb_arena *arena, const struct vb_ring *ring)
{
	size_t window = ring->offset / VB_WINDOW_SIZE;
	size_t size = vb_queue_size(ring);
	vb_offset start = (vb_offset)window * VB_WINDOW_SIZE;
	return vb_mapped(arena, &arena->windows[window], start, ring->offset - start, size, PROT_READ | PROT_WRITE);
}
