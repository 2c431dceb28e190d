#include "real.h"

#include <dlfcn.h>
#include <stdbool.h>

/* The linker gathers every use of FIND_REAL between these. */
extern struct vb_real __start_vb_real[] __attribute__((visibility("hidden")));
extern struct vb_real __stop_vb_real[] __attribute__((visibility("hidden")));

void *vb_find_real(struct vb_real *next)
{
	void *address = next->version ? dlvsym(RTLD_NEXT, next->name, next->version) : dlsym(RTLD_NEXT, next->name);
	atomic_store_explicit(&next->address, address, memory_order_relaxed);
	return address;
}

void vb_find_all_real(void)
{
	static atomic_bool done;
	if (done)
		return;
	for (struct vb_real *next = __start_vb_real; next < __stop_vb_real; next++)
		if (!next->address)
			vb_find_real(next);
	done = true;
}
