/* Reads and writes of the descriptors whose reads and writes are caught. */
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <string.h>
#include <sys/socket.h>

#include "device.h"
#include "libc.h"

/* Their numbers lie above this, unless few files may be open. */
#define FIRST_RESERVED 512

/* These are as the engine's package stream has them. */
#define MARK_SIGNAL 63
#define MAX_PLAIN 320
#define TOKEN_SIZE 1
#define INLET_REQUEST 0x1bf1

/* And these as package uverbs has them. */
#define EVENT_MARK 62
#define COMPLETION_EVENT_SIZE 8
#define ASYNC_EVENT_SIZE 16

static bool is_marked(int fd)
{
	return fd >= FIRST_RESERVED && SYSCALL(fcntl, fd, F_GETSIG) == MARK_SIGNAL;
}

/* spurious reports whether a call failed for a signal though it had nothing to
 * wait for, and so was cut short on its way to the engine. The event is poll's. */
static bool spurious(ssize_t result, int fd, short event)
{
	struct pollfd p = {.fd = fd, .events = event};
	return result < 0 && errno == EINTR && fd >= FIRST_RESERVED &&
	       (SYSCALL(ppoll, &p, 1, &(struct timespec){0}) > 0 || SYSCALL(fcntl, fd, F_GETFL) & O_NONBLOCK);
}

/* is_end reports whether a read may have found the end of an event file. One that senders
 * keep open has events of all ones instead. */
static bool is_end(const void *data, ssize_t got)
{
	return got == 0 || (got == COMPLETION_EVENT_SIZE && !memcmp(data, &(uint64_t){UINT64_MAX}, COMPLETION_EVENT_SIZE));
}

HOOK(ssize_t, read, (int fd, void *data, size_t size))
{
	bool took_token = false;
	ssize_t result;
	if (size >= MAX_PLAIN && is_marked(fd)) {
		int old;
		pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, &old);
		vb_result got = SYSCALL(read, fd, data, size, 0, 0, VB_MARKER);
		pthread_setcanceltype(old, NULL);
		if (!(took_token = got == TOKEN_SIZE))
			return vb_return(got);
	}
	if (size == COMPLETION_EVENT_SIZE)
		vb_await_event(fd);
	do
		result = NEXT(read)(fd, data, size);
	while (took_token ? result < 0 && errno == EINTR : spurious(result, fd, POLLIN));
	if ((size == COMPLETION_EVENT_SIZE || size == ASYNC_EVENT_SIZE) && is_end(data, result) && SYSCALL(fcntl, fd, F_GETSIG) == EVENT_MARK)
		return vb_return(-EIO);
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

/* struct ib_user_mad with one datagram, as far as it decides whether a write can fail */
struct umad {
	uint32_t agent;
	uint8_t unchecked1[26], sl, path_bits, global, unchecked2[23];
	uint16_t pkey_index;
	uint8_t reserved[6], version, class, class_version, method, unchecked3[8];
	uint32_t tid; /* its lower half, big-endian */
	uint8_t data[240];
};
_Static_assert(sizeof(struct umad) == MAX_PLAIN, "a header and a MAD");

/* A process has an inlet for the one file to which it first writes SMPs in bulk. */
static struct {
	pthread_mutex_t lock;
	_Atomic int fd;
	int socket;
	unsigned streak; /* the writes that have succeeded since an agent may have gone */
	uint32_t agent, highest_tid;
} inlet = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* After so many writes the library looks at their data, and after so many it uses the inlet. */
enum { TRUSTED = 16, BULK = 48 };

void vb_changing(int fd, bool closing)
{
	if (fd != inlet.fd || fd == 0)
		return;
	inlet.streak = 0;
	if (closing) {
		if (is_marked(inlet.socket))
			SYSCALL(close, inlet.socket);
		inlet.socket = inlet.fd = 0;
	}
}

/* write_smp uses the inlet for a request that differs from those that have
 * succeeded only in what is not checked, and in an id that cannot be in use. */
static bool write_smp(int fd, const struct umad *m)
{
	uint32_t tid = __builtin_bswap32(m->tid);
	bool fresh = tid > inlet.highest_tid;
	if (fresh)
		inlet.highest_tid = tid;
	if (!fresh || inlet.streak < BULK || m->agent != inlet.agent || m->sl || m->global || m->pkey_index || m->method > 2)
		return false;
	if (inlet.socket == 0)
		inlet.socket = (int)SYSCALL(ioctl, fd, INLET_REQUEST);
	return is_marked(inlet.socket) && SYSCALL(sendto, inlet.socket, m, sizeof *m, MSG_NOSIGNAL) > 0;
}

static bool is_smp(const struct umad *m)
{
	return m && m->version == 1 && (m->class & 0x7f) == 1;
}

/* count_write notes a write that has succeeded, and its agent if it is known for an SMP. */
static void count_write(int fd, const uint32_t *agent)
{
	if (pthread_mutex_trylock(&inlet.lock) != 0)
		return;
	if (fd != inlet.fd && inlet.socket == 0) {
		inlet.fd = fd;
		inlet.streak = inlet.highest_tid = 0;
	}
	if (fd == inlet.fd && inlet.streak < TRUSTED) {
		inlet.streak++;
	} else if (agent && inlet.streak < BULK) {
		inlet.streak = *agent == inlet.agent ? inlet.streak + 1 : TRUSTED;
		inlet.agent = *agent;
	}
	pthread_mutex_unlock(&inlet.lock);
}

/* vb_write does not look at the data afterwards: the thread that reads the response may have freed it. */
ssize_t vb_write(ssize_t (*next)(int, const void *, size_t), int fd, const void *data, size_t size)
{
	const struct umad *m = data;
	bool plain = size == sizeof *m && is_marked(fd), smp = plain && fd == inlet.fd && inlet.streak >= TRUSTED && is_smp(m);
	uint32_t agent = smp ? m->agent : 0;
	if (smp && pthread_mutex_trylock(&inlet.lock) == 0) {
		bool passed = write_smp(fd, m);
		pthread_mutex_unlock(&inlet.lock);
		if (passed)
			return (ssize_t)size;
	}
	ssize_t result;
	do
		result = next(fd, data, size);
	while (result < 0 && errno == EINTR && spurious(result, fd, awaited(data, size)));
	if (result > 0 && plain)
		count_write(fd, smp ? &agent : NULL);
	return result;
}
