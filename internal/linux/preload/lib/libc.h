/* Standing in for libc's functions, and making system calls without them. */
#pragma once

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>

#include "filter.h"
#include "real.h"

/* HOOK defines libc's function NAME as hook_NAME, which keeps it clear of the
 * headers' declarations. */
#define HOOK(type, name, parameters) \
	__attribute__((visibility("default"))) type hook_##name parameters __asm__(#name); \
	type hook_##name parameters

/* ALIAS gives a hook a second name. */
#define ALIAS(name, target) \
	__attribute__((visibility("default"), alias(#target))) __typeof__(hook_##target) hook_##name __asm__(#name)

/* REAL is the function that a hook stands in for. */
#define REAL(name) ((__typeof__(hook_##name) *)FIND_REAL(#name, NULL))

/* VB_THREAD_LOCAL is for variables that are reached without a call into the loader. */
#define VB_THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))

/* A system call's value, or minus its errno. */
typedef long vb_result;

/* vb_syscall leaves errno alone, and is no cancellation point. It clears the
 * sixth argument afterwards, so that the marker cannot reach a later call. */
static inline vb_result vb_syscall(long nr, long a, long b, long c, long d, long e, long f)
{
#if defined(__x86_64__)
	register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
	__asm__ volatile("syscall; xor %%r9d, %%r9d"
			 : "+a"(nr), "+r"(r9)
			 : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8)
			 : "rcx", "r11", "cc", "memory");
	return nr;
#elif defined(__aarch64__)
	register long x8 __asm__("x8") = nr, x0 __asm__("x0") = a, x1 __asm__("x1") = b, x2 __asm__("x2") = c;
	register long x3 __asm__("x3") = d, x4 __asm__("x4") = e, x5 __asm__("x5") = f;
	__asm__ volatile("svc 0; mov x5, xzr"
			 : "+r"(x0), "+r"(x5)
			 : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4)
			 : "memory");
	return x0;
#else
#error "Verbena runs on amd64 and arm64"
#endif
}

/* SYSCALL takes a call by name and up to six arguments, of any scalar type. SYSCALL6 takes a number
 * and all six. */
#define SYSCALL(name, ...) SYSCALL6(SYS_##name, __VA_ARGS__, 0, 0, 0, 0, 0, 0)
#define SYSCALL6(nr, a, b, c, d, e, f, ...) \
	vb_syscall(nr, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))

/* vb_cancellable is vb_syscall for a call that is a cancellation point. */
static inline vb_result vb_cancellable(long nr, long a, long b, long c, long d, long e, long f)
{
	int old;
	pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, &old);
	vb_result result = vb_syscall(nr, a, b, c, d, e, f);
	pthread_setcanceltype(old, NULL);
	return result;
}

/* vb_return turns a result into libc's convention. */
static inline long vb_return(vb_result result)
{
	if (result >= 0)
		return result;
	errno = (int)-result;
	return -1;
}

/* close_uncaught closes a descriptor without the engine hearing of it. */
static inline void close_uncaught(int fd)
{
	SYSCALL(close, fd, 0, 0, 0, 0, VB_PASS);
}

static inline vb_result map_anonymous(uintptr_t address, size_t size, int flags)
{
	return SYSCALL(mmap, address, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
}

/* poll_now returns 1 if a descriptor is readable, and 0 if it is not. */
static inline vb_result poll_now(int fd)
{
	struct pollfd p = {.fd = fd, .events = POLLIN};
	return SYSCALL(ppoll, &p, 1, &(struct timespec){0});
}

static inline bool is_nonblocking(int fd)
{
	return SYSCALL(fcntl, fd, F_GETFL) & O_NONBLOCK;
}

static inline int64_t vb_microseconds(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}
