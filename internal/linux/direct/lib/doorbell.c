/* The provider's doorbell, which is a write to the device. */
#include <string.h>

#include "device.h"
#include "libc.h"

/* struct ib_uverbs_post_send with its header, carrying no requests */
struct doorbell {
	uint32_t command;
	uint16_t in_words, out_words;
	vb_addr response;
	vb_handle qp;
	uint32_t requests, sges, request_size;
};

#define POST_SEND 28

/* The engine grants a send queue only when it has caught up with it, which it
 * never would with a program that posts without pause. So the program waits for
 * it, unless the last requests were the engine's anyway. */
static void await_grant(struct vb_device *device, unsigned slot, enum vb_outcome outcome)
{
	enum { PATIENCE_US = 5000, SLOWEST = 5, AFTER_DECLINE = 16, AFTER_TIMEOUT = 255 };
	_Atomic uint8_t *impatience = &device->impatience[slot];
	if (outcome == VB_DECLINED) {
		*impatience = AFTER_DECLINE;
		return;
	}
	if (*impatience > 0) {
		--*impatience;
		return;
	}
	int64_t deadline = vb_microseconds() + (PATIENCE_US << device->slowness);
	while (device->arena.tables->slots[slot].expected && !(device->journals[slot].state & VB_GRANTED)) {
		if (vb_microseconds() > deadline) {
			*impatience = AFTER_TIMEOUT;
			device->slowness = device->slowness < SLOWEST ? device->slowness + 1 : SLOWEST;
			return;
		}
		SYSCALL(sched_yield, 0);
	}
}

HOOK(ssize_t, write, (int fd, const void *buffer, size_t size))
{
	struct vb_device *device = size == sizeof(struct doorbell) ? vb_device(fd) : NULL;
	struct doorbell bell;
	if (!device || (memcpy(&bell, buffer, size), bell.command != POST_SEND))
		return vb_write(NEXT(write), fd, buffer, size);

	const struct vb_tables *tables = device->arena.tables;
	unsigned slot = bell.qp % VB_MAX_QPS;
	int error = tables->error;
	if (!error)
		error = tables->slots[slot].handle == bell.qp ? tables->slots[slot].error : ENOENT;
	enum vb_outcome outcome = error ? VB_DECLINED : vb_drain(device, slot);
	if (outcome == VB_DRAINED)
		return (ssize_t)size;
	/* The engine also has to discard a request that is refused. */
	vb_result written = SYSCALL(write, fd, buffer, size);
	if (written > 0)
		await_grant(device, slot, outcome);
	return vb_return(error ? -error : written);
}

HOOK(int, close, (int fd))
{
	vb_closing(fd);
	vb_changing(fd, true);
	return NEXT(close)(fd);
}
