/* Closing, duplicating and examining descriptors. */
#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>

#include "device.h"
#include "libc.h"
#include "sigmask.h"
#include "table.h"

#define CLOSE_RANGE_ONLY_ON_EXEC 4 /* CLOSE_RANGE_CLOEXEC, which older headers lack */

static bool overlaps_private(unsigned first, unsigned last)
{
	return first < VB_PRIVATE_END && last >= VB_PRIVATE_FIRST;
}

/* close_numbers makes a call that closes the numbers from first to last. The engine must hear of
 * it if one of them may be a private descriptor. A close cannot be made twice, so signals wait. */
static vb_result close_numbers(unsigned first, unsigned last, long nr, long a, long b, long c)
{
	if (!overlaps_private(first, last) || !vb_has_private_fds())
		return vb_syscall(nr, a, b, c, 0, 0, VB_PASS);
	vb_signals all = ~(vb_signals)0;
	vb_signals old;
	SYSCALL(rt_sigprocmask, SIG_BLOCK, &all, &old, sizeof old);
	vb_result result = vb_syscall(nr, a, b, c, 0, 0, VB_UNMARKED);
	SYSCALL(rt_sigprocmask, SIG_SETMASK, &old, NULL, sizeof old);
	return result;
}

HOOK(int, close, (int fd))
{
	vb_set_kind(fd, VB_UNKNOWN);
	if (!overlaps_private((unsigned)fd, (unsigned)fd))
		return REAL(close)(fd);
	return (int)vb_return(close_numbers((unsigned)fd, (unsigned)fd, SYS_close, fd, 0, 0));
}

HOOK(int, close_range, (unsigned first, unsigned last, int flags))
{
	if (flags & CLOSE_RANGE_ONLY_ON_EXEC)
		return (int)vb_return(SYSCALL(close_range, first, last, flags, 0, 0, VB_PASS));
	vb_forget(first, last);
	return (int)vb_return(close_numbers(first, last, SYS_close_range, first, last, flags));
}

HOOK(void, closefrom, (int first))
{
	if (hook_close_range(first < 0 ? 0 : (unsigned)first, ~0u, 0) < 0)
		REAL(closefrom)(first);
}

/* duplicated gives a duplicate the kind of its original. */
static int duplicated(int from, vb_result result)
{
	if (result >= 0)
		vb_set_kind((int)result, vb_kind(from));
	return (int)vb_return(result);
}

/* duplicate leaves it to the engine to copy a directory at a reserved number, so that the copy is listed alike. */
static int duplicate(int fd, int command, void *least)
{
	struct stat st;
	bool is_listing = vb_is_reserved(fd) && SYSCALL(fstat, fd, &st, 0, 0, 0, VB_PASS) == 0 && S_ISDIR(st.st_mode);
	vb_result result;
	do
		result = SYSCALL(fcntl, fd, command, least, 0, 0, is_listing ? VB_UNMARKED : VB_PASS);
	while (result == -EINTR);
	return duplicated(fd, result);
}

HOOK(int, dup, (int fd))
{
	return duplicate(fd, F_DUPFD, NULL);
}

HOOK(int, dup3, (int from, int to, int flags))
{
	return duplicated(from, close_numbers((unsigned)to, (unsigned)to, SYS_dup3, from, to, flags));
}

HOOK(int, dup2, (int from, int to))
{
	return from == to ? REAL(dup2)(from, to) : hook_dup3(from, to, 0);
}

/* The last parameter of fcntl is variadic, which on both architectures is passed like any other. */
HOOK(int, fcntl, (int fd, int command, void *arg))
{
	if (command == F_DUPFD || command == F_DUPFD_CLOEXEC)
		return duplicate(fd, command, arg);
	return REAL(fcntl)(fd, command, arg);
}

HOOK(int, fstat, (int fd, struct stat *st))
{
	vb_result result = SYSCALL(fstat, fd, st, 0, 0, 0, VB_PASS);
	if (result == 0 && vb_shows_as_device(vb_kind_of(st->st_mode))) {
		do
			result = SYSCALL(fstat, fd, st, 0, 0, 0, VB_CATCH);
		while (result == -EINTR);
	}
	return (int)vb_return(result);
}

HOOK(int, __fxstat, (int version __attribute__((unused)), int fd, struct stat *st))
{
	return hook_fstat(fd, st);
}

ALIAS(fcntl64, fcntl);
ALIAS(fstat64, fstat);
ALIAS(__fxstat64, __fxstat);
