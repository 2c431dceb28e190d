/* Telling the engine of a sanitized fabric when the heap has shrunk.
 *
 * The filter catches the other calls that take pages away, but not brk. A signal can fail a caught call
 * with EINTR, and glibc would take that number for the heap's new end. */
#include <errno.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "next.h"

/* An advice that Linux does not have. It is seccomp.AdviceHeapShrunk. */
enum { ADVICE_HEAP_SHRUNK = 0x76626873 };

typedef uintptr_t address;
typedef int64_t nanoseconds;

/* glibc's record of the heap's end. */
extern void *volatile __curbrk;

/* check_heap goes after a call, given where the heap ended before it. Another thread may be growing the
 * heap again and registering it. So the engine is told a time, after which the heap was this short. */
static void check_heap(address old_end)
{
	if ((address)__curbrk >= old_end)
		return;
	int saved = errno;
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	nanoseconds time = now.tv_sec * (nanoseconds)1000000000 + now.tv_nsec;
	address end = (address)__curbrk;
	while (end < old_end && syscall(SYS_madvise, end, old_end - end, ADVICE_HEAP_SHRUNK, time) < 0 && errno == EINTR)
		continue;
	errno = saved;
}

void free(void *memory)
{
	address end = (address)__curbrk;
	__typeof__(free) *next = NEXT(free);
	if (next)
		next(memory);
	check_heap(end);
}

void *realloc(void *memory, size_t size)
{
	address end = (address)__curbrk;
	void *result = NEXT(realloc)(memory, size);
	check_heap(end);
	return result;
}

int malloc_trim(size_t pad)
{
	address end = (address)__curbrk;
	int result = NEXT(malloc_trim)(pad);
	check_heap(end);
	return result;
}

void *sbrk(intptr_t increment)
{
	address end = (address)__curbrk;
	void *result = NEXT(sbrk)(increment);
	check_heap(end);
	return result;
}

int brk(void *new_end)
{
	address end = (address)__curbrk;
	int result = NEXT(brk)(new_end);
	check_heap(end);
	return result;
}

/* A lookup frees the message that dlerror has returned, so these go before a program can have one. */
__attribute__((constructor)) static void look_up(void)
{
	free(realloc(NULL, 1));
}
