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

unsigned char *vb_map_part(struct vb_arena *arena, int file, vb_part *part, vb_offset start, size_t size, int protection)
{
	const uintptr_t most = VB_WINDOW_SIZE / VB_PART_UNIT, doubled = 2 * (*part & VB_PART_SIZE_BITS);
	uintptr_t units = (size + VB_PART_UNIT - 1) / VB_PART_UNIT;
	if (units < doubled)
		units = doubled < most ? doubled : most;
	struct vb_mapping *m = malloc(sizeof *m);
	vb_result address = m ? SYSCALL(mmap, NULL, units * VB_PART_UNIT, protection, MAP_SHARED, file, start) : -ENOMEM;
	if (address < 0) {
		free(m);
		return NULL;
	}
	*m = (struct vb_mapping){arena->mappings, (uintptr_t)address, units * VB_PART_UNIT};
	SYSCALL(madvise, m->address, m->size, MADV_DONTDUMP);
	while (!atomic_compare_exchange_weak(&arena->mappings, &m->older, m))
		;
	/* Another thread may have mapped more meanwhile. */
	uintptr_t newest = *part;
	while ((newest & VB_PART_SIZE_BITS) < units && !atomic_compare_exchange_weak(part, &newest, m->address | units))
		;
	return (unsigned char *)address;
}

/* The descriptor that it maps is the engine's, so the mapping does not keep the device open. */
unsigned char *vb_extend(struct vb_arena *arena, vb_part *part, vb_offset start, size_t size, int protection)
{
	struct vb_attachment a = {.op = VB_ATTACH_ARENA, .peer = arena->serial};
	if (!vb_attach(arena->fd, &a))
		return NULL;
	unsigned char *base = vb_map_part(arena, a.fd, part, start, size, protection);
	SYSCALL(close, a.fd, 0, 0, 0, 0, VB_PASS);
	return base;
}

void vb_close_arena(struct vb_arena *arena)
{
	for (struct vb_mapping *m = arena->mappings, *older; m; m = older) {
		older = m->older;
		SYSCALL(munmap, m->address, m->size);
		free(m);
	}
}
