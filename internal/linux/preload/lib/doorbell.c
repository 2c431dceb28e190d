/* The provider's doorbell, which is a write to the device. */
#include <string.h>

#include "device.h"
#include "libc.h"
#include "table.h"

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
static void await_grant(struct vb_device *device, const struct vb_qp *qp, enum vb_outcome outcome)
{
	enum { PATIENCE_US = 20000, SLOWEST = 3, AFTER_DECLINE = 16, AFTER_TIMEOUT = 255 };
	_Atomic uint8_t *impatience = &qp->sender->impatience;
	if (outcome == VB_DECLINED) {
		*impatience = AFTER_DECLINE;
		return;
	}
	if (*impatience > 0) {
		--*impatience;
		return;
	}
	int64_t deadline = vb_microseconds() + (PATIENCE_US << device->slowness);
	while (qp->slot->expected && !(qp->journal->state & VB_GRANTED)) {
		if (vb_microseconds() > deadline) {
			*impatience = AFTER_TIMEOUT;
			device->slowness = device->slowness < SLOWEST ? device->slowness + 1 : SLOWEST;
			return;
		}
		SYSCALL(sched_yield, 0);
	}
}

bool vb_ring_doorbell(int fd, const void *data, size_t size, vb_result *result)
{
	struct vb_device *device = vb_device(fd);
	struct doorbell bell;
	struct vb_qp qp;
	if (!device || size != sizeof bell)
		return false;
	if (!device->tables->open) { /* a bare system call has closed it */
		vb_set_kind(fd, VB_UNKNOWN);
		return false;
	}
	memcpy(&bell, data, size);
	if (bell.command != POST_SEND || !vb_find_qp(device, bell.qp % VB_MAX_QPS, &qp))
		return false;

	int error = device->tables->error;
	if (!error)
		error = qp.slot->handle == bell.qp ? qp.slot->error : ENOENT;
	enum vb_outcome outcome = error ? VB_DECLINED : vb_drain(device, &qp);
	*result = (vb_result)size;
	if (outcome == VB_DRAINED)
		return true;
	/* The engine also has to discard a request that is refused. */
	vb_result written = SYSCALL(write, fd, data, size, 0, 0, VB_PASS);
	if (written > 0 && qp.journal && qp.sender)
		await_grant(device, &qp, outcome);
	*result = error ? -error : written;
	return true;
}
