/* Finding the real functions that hooks stand in for, in each of their versions. */
#pragma once

#include <stdatomic.h>
#include <stddef.h>

/* The first version of glibc on this architecture. */
#if defined(__x86_64__)
#define FIRST_GLIBC "GLIBC_2.2.5"
#else
#define FIRST_GLIBC "GLIBC_2.17"
#endif

/* VERSIONED_HOOK defines versioned_NAME as one version of a function of libc's. A function whose
 * versions behave differently needs one for each, since a plain hook would get the calls of all.
 * The symbol is "function@version", or "function@@version" for the one that new programs get. */
#define VERSIONED_HOOK(type, name, symbol, parameters) \
	__asm__(".symver versioned_" #name ", " symbol); \
	__attribute__((visibility("default"))) type versioned_##name parameters

/* A function, and its address once that has been looked up. */
struct vb_real {
	const char *name;
	const char *version; /* NULL for any */
	void *_Atomic address;
};

/* vb_find_real looks a function up, and remembers its address. */
void *vb_find_real(struct vb_real *real);

/* vb_find_all_real looks up every function now. A lookup frees the message that dlerror has
 * returned, so this goes before a program can have one. */
void vb_find_all_real(void);

/* FIND_REAL is the address of a function's next definition after this library's (RTLD_NEXT). */
#define FIND_REAL(name, version) \
	({ \
		static struct vb_real real_ __attribute__((section("vb_real"), aligned(8))) = {name, version, NULL}; \
		void *address_ = atomic_load_explicit(&real_.address, memory_order_relaxed); \
		address_ ? address_ : vb_find_real(&real_); \
	})
