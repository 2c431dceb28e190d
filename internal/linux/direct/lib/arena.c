#include "arena.h"

#include <stdlib.h>

#include "libc.h"

/* The logarithm of the smallest mapping's size. */
#define LEAST_SIZE_BITS 16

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
	uintptr_t bits = LEAST_SIZE_BITS;
	while ((size_t)1 << bits < size)
		bits++;
	struct vb_mapping *m = malloc(sizeof *m);
	vb_result address = m ? SYSCALL(mmap, NULL, (size_t)1 << bits, protection, MAP_SHARED, file, start) : -ENOMEM;
	if (address < 0) {
		free(m);
		return NULL;
	}
	*m = (struct vb_mapping){arena->mappings, (uintptr_t)address, (size_t)1 << bits};
	SYSCALL(madvise, m->address, m->size, MADV_DONTDUMP);
	while (!atomic_compare_exchange_weak(&arena->mappings, &m->older, m))
		;
	/* Another thread may have mapped more meanwhile. */
	uintptr_t newest = *part;
	while ((newest & VB_PART_SIZE_BITS) < bits && !atomic_compare_exchange_weak(part, &newest, m->address | bits))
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
