/* Keeping signals from failing the calls that are caught.
 *
 * A signal that comes before the engine has received a caught call makes it
 * fail with EINTR, unless its handler has SA_RESTART. The call has had no effect
 * then, so it can be made again. */
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>
#include <sys/types.h>

#include "device.h"
#include "libc.h"

#define VERBS_IOCTL 0xc0181b01

/* RETRY makes a call again if EINTR cannot have come from the kernel itself. */
#define RETRY(type, name, parameters, arguments, spurious) \
	HOOK(type, name, parameters) \
	{ \
		type result; \
		do \
			result = NEXT(name) arguments; \
		while (result < 0 && errno == EINTR && (spurious)); \
		return result; \
	}

static bool is_netlink(int fd)
{
	int domain = 0;
	socklen_t size = sizeof domain;
	return SYSCALL(getsockopt, fd, SOL_SOCKET, SO_DOMAIN, &domain, &size) == 0 && domain == AF_NETLINK;
}

/* The last parameter of ioctl and fcntl is variadic, which on both
 * architectures is passed like any other. */
HOOK(int, ioctl, (int fd, unsigned long request, void *arg))
{
	bool caught = (request >> 8 & 0xff) == 0x1b;
	int result;
	if ((uint32_t)request == VERBS_IOCTL && vb_arm(fd, arg))
		return 0;
	if (caught)
		vb_changing(fd, false);
	do
		result = NEXT(ioctl)(fd, request, arg);
	while (result < 0 && errno == EINTR && caught);
	return result;
}

RETRY(int, fcntl, (int fd, int command, void *arg), (fd, command, arg), command == F_DUPFD || command == F_DUPFD_CLOEXEC)
RETRY(int, dup, (int fd), (fd), true)
RETRY(int, socket, (int domain, int type, int protocol), (domain, type, protocol), true)
RETRY(ssize_t, sendmsg, (int fd, const void *message, int flags), (fd, message, flags), is_netlink(fd))
RETRY(ssize_t, send, (int fd, const void *data, size_t size, int flags), (fd, data, size, flags), is_netlink(fd))
RETRY(ssize_t, sendto, (int fd, const void *data, size_t size, int flags, const void *to, socklen_t to_size),
      (fd, data, size, flags, to, to_size), is_netlink(fd))
ALIAS(fcntl64, fcntl);

HOOK(int, fstat, (int fd, void *st))
{
	vb_result result;
	do
		result = SYSCALL(fstat, fd, st);
	while (result == -EINTR);
	return (int)vb_return(result);
}

HOOK(int, __fxstat, (int version __attribute__((unused)), int fd, void *st))
{
	return hook_fstat(fd, st);
}

ALIAS(fstat64, fstat);
ALIAS(__fxstat64, __fxstat);

/* AddressSanitizer refuses to start after a preloaded library unless told so. */
HOOK(const char *, __asan_default_options, (void))
{
	return "verify_asan_link_order=0";
}
