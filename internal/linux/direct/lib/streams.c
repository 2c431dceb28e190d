/* Reads and writes of the descriptors whose reads and writes are caught. */
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <string.h>

#include "device.h"
#include "libc.h"

/* Their numbers lie above this, unless few files may be open. */
#define FIRST_RESERVED 512

/* These are as the engine's package stream has them. */
#define MARK_SIGNAL 63
#define MAX_PLAIN 320
#define TOKEN_SIZE 1

/* spurious reports whether a call failed for a signal though it had nothing to
 * wait for, and so was cut short on its way to the engine. The event is poll's. */
static bool spurious(ssize_t result, int fd, short event)
{
	struct pollfd p = {.fd = fd, .events = event};
	return result < 0 && errno == EINTR && fd >= FIRST_RESERVED &&
	       (SYSCALL(ppoll, &p, 1, &(struct timespec){0}) > 0 || SYSCALL(fcntl, fd, F_GETFL) & O_NONBLOCK);
}

HOOK(ssize_t, read, (int fd, void *data, size_t size))
{
	bool took_token = false;
	ssize_t result;
	if (fd >= FIRST_RESERVED && size >= MAX_PLAIN && SYSCALL(fcntl, fd, F_GETSIG) == MARK_SIGNAL) {
		int old;
		pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, &old);
		vb_result got = SYSCALL(read, fd, data, size, 0, 0, VB_MARKER);
		pthread_setcanceltype(old, NULL);
		if (!(took_token = got == TOKEN_SIZE))
			return vb_return(got);
	}
	do
		result = NEXT(read)(fd, data, size);
	while (took_token ? result < 0 && errno == EINTR : spurious(result, fd, POLLIN));
	return result;
}

HOOK(ssize_t, __read_chk, (int fd, void *data, size_t size, size_t room))
{
	return size <= room ? hook_read(fd, data, size) : NEXT(__read_chk)(fd, data, size, room);
}

/* awaited returns what a write waits for. One that asks rdma_cm for an event waits as a read does. */
static short awaited(const void *data, size_t size)
{
	enum { GET_EVENT_SIZE = 16 };
	static const uint32_t get_event = 12;
	return size == GET_EVENT_SIZE && !memcmp(data, &get_event, sizeof get_event) ? POLLIN : POLLOUT;
}

ssize_t vb_write(ssize_t (*next)(int, const void *, size_t), int fd, const void *data, size_t size)
{
	ssize_t result;
	do
		result = next(fd, data, size);
	while (result < 0 && errno == EINTR && spurious(result, fd, awaited(data, size)));
	return result;
}
