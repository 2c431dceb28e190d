#include "next.h"

#include <dlfcn.h>
#include <stdbool.h>

/* The linker gathers every use of FIND_NEXT between these. */
extern struct vb_next __start_vb_next[] __attribute__((visibility("hidden")));
extern struct vb_next __stop_vb_next[] __attribute__((visibility("hidden")));

void *vb_find(struct vb_next *next)
{
	void *address = next->version ? dlvsym(RTLD_NEXT, next->name, next->version) : dlsym(RTLD_NEXT, next->name);
	atomic_store_explicit(&next->address, address, memory_order_relaxed);
	return address;
}

void vb_find_all(void)
{
	static atomic_bool done;
	if (done)
		return;
	for (struct vb_next *next = __start_vb_next; next < __stop_vb_next; next++)
		if (!next->address)
			vb_find(next);
	done = true;
}
