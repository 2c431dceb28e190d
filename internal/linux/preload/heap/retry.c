/* The filter of a sanitized fabric catches these calls, so a signal can fail them with EINTR, which no
 * program expects. They are repeated then. */
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "next.h"

/* RETRY is the value of a call, which fails with -1 of whatever type. */
#define RETRY(call) \
	({ \
		__typeof__(call) result_; \
		do \
			result_ = (call); \
		while (result_ == (__typeof__(call))-1 && errno == EINTR); \
		result_; \
	})

void *mmap(void *address, size_t length, int protection, int flags, int fd, off_t offset)
{
	__typeof__(mmap) *next = NEXT(mmap);
	if (!next) /* an allocator is starting up */
		return (void *)syscall(SYS_mmap, address, length, protection, flags, fd, offset);
	return RETRY(next(address, length, protection, flags, fd, offset));
}

void *mremap(void *address, size_t length, size_t new_length, int flags, ...)
{
	va_list rest;
	va_start(rest, flags);
	void *new_address = flags & ~MREMAP_MAYMOVE ? va_arg(rest, void *) : NULL;
	va_end(rest);
	return RETRY(NEXT(mremap)(address, length, new_length, flags, new_address));
}

int munmap(void *address, size_t length)
{
	return RETRY(NEXT(munmap)(address, length));
}

int madvise(void *address, size_t length, int advice)
{
	return RETRY(NEXT(madvise)(address, length, advice));
}

void *shmat(int id, const void *address, int flags)
{
	return RETRY(NEXT(shmat)(id, address, flags));
}

int shmdt(const void *address)
{
	return RETRY(NEXT(shmdt)(address));
}

int ftruncate(int fd, off_t length)
{
	return RETRY(NEXT(ftruncate)(fd, length));
}

int fallocate(int fd, int mode, off_t offset, off_t length)
{
	return RETRY(NEXT(fallocate)(fd, mode, offset, length));
}

__typeof__(mmap) mmap64 __attribute__((alias("mmap")));
__typeof__(ftruncate) ftruncate64 __attribute__((alias("ftruncate")));
__typeof__(fallocate) fallocate64 __attribute__((alias("fallocate")));
