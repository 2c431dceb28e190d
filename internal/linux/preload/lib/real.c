/* See real.h. */
#include "real.h"

#include <dlfcn.h>
#include <stdbool.h>

/* The linker gathers every use of FIND_REAL between these. */
extern struct vb_real __start_vb_real[] __attribute__((visibility("hidden")));
extern struct vb_real __stop_vb_real[] __attribute__((visibility("hidden")));

void *vb_find_real(struct vb_real *real)
{
	void *address;
	if (real->version)
		address = dlvsym(RTLD_NEXT, real->name, real->version);
	else
		address = dlsym(RTLD_NEXT, real->name);
	atomic_store_explicit(&real->address, address, memory_order_relaxed);
	return address;
}

void vb_find_all_real(void)
{
	static atomic_bool done;
	if (done)
		return;
	for (struct vb_real *real = __start_vb_real; real < __stop_vb_real; real++)
		if (!real->address)
			vb_find_real(real);
	done = true;
}
