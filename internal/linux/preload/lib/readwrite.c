/* Reads and writes: those of character devices such as umadN, which the engine answers, and those of
 * other descriptors whose numbers the filter would catch. */
#include <string.h>
#include <sys/socket.h>

#include "attributes.h"
#include "device.h"
#include "libc.h"
#include "table.h"

/* As in the engine's package chardev: the longest MAD that comes through a pipe, and the size of the
 * token that stands for anything else. */
#define MAX_PIPED_MAD 320
#define TOKEN_SIZE 1

/* And these as package uverbs has them. */
#define COMPLETION_EVENT_SIZE 8
#define ASYNC_EVENT_SIZE 16

static vb_result transfer(long nr, int fd, const void *data, size_t size, vb_marker marker)
{
	return vb_cancellable(nr, fd, (long)data, (long)size, 0, 0, marker);
}

/* need_not_wait reports whether a call that waits for something to read would not have waited.
 * If a signal has failed it, it was cut short on its way to the engine. */
static bool need_not_wait(int fd)
{
	return poll_now(fd) > 0 || is_nonblocking(fd);
}

/* read_chardev takes a plain MAD straight from the pipe. For anything else, the engine puts a
 * token there, and answers the read itself. */
static vb_result read_chardev(enum vb_kind kind, int fd, void *data, size_t size)
{
	bool took_token = false;
	vb_result result;
	if (kind == VB_UMAD && size >= MAX_PIPED_MAD) {
		result = transfer(SYS_read, fd, data, size, VB_PASS);
		took_token = result == TOKEN_SIZE && vb_stat_kind(fd) == VB_UMAD;
		if (!took_token)
			return result;
	}
	do
		result = transfer(SYS_read, fd, data, size, VB_CATCH);
	while (result == -EINTR && (took_token || need_not_wait(fd)));
	return result;
}

/* is_end_of_events reports whether a read may have found the end of an event file. One that senders
 * keep open has events of all ones instead. */
static bool is_end_of_events(const void *data, ssize_t got)
{
	static const uint64_t all_ones = UINT64_MAX;
	return got == 0 || (got == COMPLETION_EVENT_SIZE && memcmp(data, &all_ones, sizeof all_ones) == 0);
}

HOOK(ssize_t, read, (int fd, void *data, size_t size))
{
	enum vb_kind kind = vb_kind(fd);
	if (vb_is_chardev(kind))
		return vb_return(read_chardev(kind, fd, data, size));
	if (kind == VB_ROUTE && size > 0 && vb_stat_kind(fd) == VB_ROUTE)
		return recv(fd, data, size, 0);
	if (kind == VB_EVENTS)
		vb_await_event(fd);
	ssize_t result;
	if (vb_is_reserved(fd))
		result = vb_return(transfer(SYS_read, fd, data, size, VB_PASS));
	else
		result = REAL(read)(fd, data, size);
	bool is_event_size = size == COMPLETION_EVENT_SIZE || size == ASYNC_EVENT_SIZE;
	if (is_event_size && is_end_of_events(data, result) && vb_stat_kind(fd) == VB_EVENTS)
		return vb_return(-EIO);
	return result;
}

HOOK(ssize_t, __read_chk, (int fd, void *data, size_t size, size_t room))
{
	return size <= room ? hook_read(fd, data, size) : REAL(__read_chk)(fd, data, size, room);
}

/* The size of rdma_cm's command that asks for an event. */
#define GET_EVENT_SIZE 16

/* asks_for_event reports whether a write asks rdma_cm for an event, and so waits as a read does. */
static bool asks_for_event(const void *data, size_t size)
{
	static const uint32_t get_event = 12; /* RDMA_USER_CM_CMD_GET_EVENT */
	return size == GET_EVENT_SIZE && memcmp(data, &get_event, sizeof get_event) == 0;
}

/* What a caught write says of its file, in its unused fourth argument, as package chardev has it.
 * The engine would otherwise have to read the file's flags from /proc. */
enum file_mode { MODE_UNKNOWN, MODE_BLOCKING, MODE_NONBLOCKING };

static enum file_mode mode_of(int fd)
{
	return is_nonblocking(fd) ? MODE_NONBLOCKING : MODE_BLOCKING;
}

static vb_result write_chardev(int fd, const void *data, size_t size)
{
	for (;;) {
		/* Only the size is looked at, since a bad pointer must give EFAULT. */
		enum file_mode mode = size == GET_EVENT_SIZE ? mode_of(fd) : MODE_UNKNOWN;
		vb_result result = vb_cancellable(SYS_write, fd, (long)data, (long)size, mode, 0, VB_CATCH);
		if (result != -EINTR || (asks_for_event(data, size) && !need_not_wait(fd)))
			return result;
	}
}

/* attribute_result returns that of a write, which has failed if it was to an attribute that refuses the value. */
static ssize_t attribute_result(int fd, ssize_t written)
{
	int error = written > 0 ? vb_attribute_error(fd) : 0;
	return error ? vb_return(-error) : written;
}

HOOK(ssize_t, write, (int fd, const void *data, size_t size))
{
	vb_result result;
	enum vb_kind kind = vb_kind(fd);
	switch (kind) {
	case VB_UVERBS:
		if (vb_ring_doorbell(fd, data, size, &result))
			return vb_return(result);
		break;
	case VB_CHARDEV:
	case VB_UMAD:
		return vb_return(write_chardev(fd, data, size));
	case VB_NETLINK:
	case VB_ROUTE:
		if (vb_stat_kind(fd) == kind)
			return send(fd, data, size, 0);
		break;
	case VB_ATTRIBUTE:
		return attribute_result(fd, vb_return(transfer(SYS_write, fd, data, size, VB_PASS)));
	default:
		break;
	}
	if (vb_is_reserved(fd))
		return vb_return(transfer(SYS_write, fd, data, size, VB_PASS));
	return REAL(write)(fd, data, size);
}

/* each_piece serves readv and writev of a character device as Linux does, with a call for each piece. */
static ssize_t each_piece(bool reads, int fd, const struct iovec *pieces, int count)
{
	ssize_t sum = 0;
	for (int i = 0; i < count; i++) {
		void *data = pieces[i].iov_base;
		size_t size = pieces[i].iov_len;
		if (size == 0)
			continue;
		ssize_t moved = reads ? hook_read(fd, data, size) : hook_write(fd, data, size);
		if (moved < 0)
			return sum > 0 ? sum : moved;
		sum += moved;
		if ((size_t)moved < size)
			break;
	}
	return sum;
}

static bool is_chardev(int fd)
{
	return vb_is_chardev(vb_kind(fd)) && vb_is_chardev(vb_stat_kind(fd));
}

HOOK(ssize_t, readv, (int fd, const struct iovec *pieces, int count))
{
	return is_chardev(fd) ? each_piece(true, fd, pieces, count) : REAL(readv)(fd, pieces, count);
}

HOOK(ssize_t, writev, (int fd, const struct iovec *pieces, int count))
{
	if (is_chardev(fd))
		return each_piece(false, fd, pieces, count);
	return attribute_result(fd, REAL(writev)(fd, pieces, count));
}
