/* See arena.h. */
#include "arena.h"

#include <stdlib.h>

#include "libc.h"

struct vb_mapping {
	struct vb_mapping *older;
	uintptr_t address;
	size_t size;
};

bool vb_attach(int fd, struct vb_attachment *a)
{
	vb_result result;
	a->version = VB_VERSION;
	do
		result = SYSCALL(ioctl, fd, VB_ATTACH, a);
	while (result == -EINTR);
	return result == 0;
}

/* units_to_map returns how many units hold size bytes, and at least double a part within its window. */
static uintptr_t units_to_map(const vb_part *part, size_t size)
{
	const uintptr_t window = VB_WINDOW_SIZE / VB_PART_UNIT;
	uintptr_t needed = (size + VB_PART_UNIT - 1) / VB_PART_UNIT;
	uintptr_t doubled = 2 * (*part & VB_PART_SIZE_MASK);
	if (needed >= doubled)
		return needed;
	return doubled < window ? doubled : window;
}

/* publish makes a mapping the newest of its part, unless another thread has mapped more meanwhile. */
static void publish(vb_part *part, uintptr_t address, uintptr_t units)
{
	uintptr_t newest = *part;
	while ((newest & VB_PART_SIZE_MASK) < units)
		if (atomic_compare_exchange_weak(part, &newest, address | units))
			return;
}

unsigned char *vb_map_part(struct vb_arena *arena, int file, vb_part *part, vb_offset start, size_t size,
			   int protection)
{
	struct vb_mapping *m = malloc(sizeof *m);
	if (!m)
		return NULL;
	uintptr_t units = units_to_map(part, size);
	vb_result address = SYSCALL(mmap, NULL, units * VB_PART_UNIT, protection, MAP_SHARED, file, start);
	if (address < 0) {
		free(m);
		return NULL;
	}
	*m = (struct vb_mapping){.older = arena->mappings, .address = (uintptr_t)address, .size = units * VB_PART_UNIT};
	SYSCALL(madvise, m->address, m->size, MADV_DONTDUMP);
	while (!atomic_compare_exchange_weak(&arena->mappings, &m->older, m))
		;
	publish(part, m->address, units);
	return (unsigned char *)address;
}

/* The descriptor that it maps is the engine's, so the mapping does not keep the device open. */
unsigned char *vb_extend(struct vb_arena *arena, vb_part *part, vb_offset start, size_t size, int protection)
{
	struct vb_attachment a = {.op = VB_ATTACH_ARENA, .peer = arena->serial};
	if (!vb_attach(arena->fd, &a))
		return NULL;
	unsigned char *base = vb_map_part(arena, a.fd, part, start, size, protection);
	close_uncaught(a.fd);
	return base;
}

struct vb_queue *vb_own_queue(struct vb_arena *arena, const struct vb_ring *ring)
{
	struct vb_queue *queue = vb_queue(arena, ring);
	if (queue)
		return queue;
	/* A mapping of the device itself keeps that open, as the provider's own mappings do. */
	size_t window = ring->offset / VB_WINDOW_SIZE;
	vb_offset start = (vb_offset)window * VB_WINDOW_SIZE;
	size_t size = ring->offset - start + vb_queue_size(ring);
	if (!vb_map_part(arena, arena->fd, &arena->windows[window], start, size, PROT_READ | PROT_WRITE))
		return NULL;
	return vb_queue(arena, ring);
}

void vb_close_arena(struct vb_arena *arena)
{
	for (struct vb_mapping *m = arena->mappings, *older; m; m = older) {
		older = m->older;
		SYSCALL(munmap, m->address, m->size);
		free(m);
	}
}
