/* The provider's doorbell, which is a write to the device. */
#include <string.h>

#include "device.h"
#include "libc.h"
#include "table.h"

/* struct ib_uverbs_cmd_hdr, and a struct ib_uverbs_post_send that carries no requests */
struct doorbell {
	uint32_t command;
	uint16_t in_words, out_words;
	vb_addr response;
	vb_handle qp;
	uint32_t requests, sges, request_size;
};

#define CMD_POST_SEND 28

/* The wait for a grant. It doubles each time that it proves too short, up to a limit. */
#define GRANT_TIMEOUT_US 20000
#define MAX_DOUBLINGS 3
/* How many doorbells go without that wait, after a request that was the engine's or a timeout. */
#define BACKOFF_AFTER_DECLINE 16
#define BACKOFF_AFTER_TIMEOUT 255

/* The engine grants a send queue only when that is idle, which it never would be with a program that
 * posts without pause. So the program waits, unless the last requests were the engine's anyway. */
static void await_grant(struct vb_device *device, const struct vb_qp *qp, enum vb_outcome outcome)
{
	_Atomic uint8_t *backoff = &qp->local->backoff;
	if (outcome == VB_DECLINED) {
		*backoff = BACKOFF_AFTER_DECLINE;
		return;
	}
	if (*backoff > 0) {
		--*backoff;
		return;
	}
	int64_t deadline = vb_microseconds() + (GRANT_TIMEOUT_US << device->doublings);
	while (qp->slot->grant_expected && !(qp->journal->state & VB_GRANTED)) {
		if (vb_microseconds() > deadline) {
			uint8_t doublings = device->doublings;
			if (doublings < MAX_DOUBLINGS)
				device->doublings = doublings + 1;
			*backoff = BACKOFF_AFTER_TIMEOUT;
			return;
		}
		SYSCALL(sched_yield, 0);
	}
}

/* doorbell_error returns the errno that Linux would give, or 0. */
static int doorbell_error(const struct vb_device *device, const struct vb_qp *qp, vb_handle handle)
{
	int error = device->tables->error;
	if (error)
		return error;
	return qp->slot->handle == handle ? qp->slot->error : ENOENT;
}

bool vb_ring_doorbell(int fd, const void *data, size_t size, vb_result *result)
{
	struct vb_device *device = vb_device(fd);
	struct doorbell doorbell;
	if (!device || size != sizeof doorbell)
		return false;
	if (!device->tables->open) { /* a bare system call has closed it */
		vb_set_kind(fd, VB_UNKNOWN);
		return false;
	}
	memcpy(&doorbell, data, size);
	struct vb_qp qp;
	if (doorbell.command != CMD_POST_SEND || !vb_find_qp(device, doorbell.qp % VB_MAX_QPS, &qp))
		return false;

	int error = doorbell_error(device, &qp, doorbell.qp);
	enum vb_outcome outcome = error ? VB_DECLINED : vb_drain(device, &qp);
	if (outcome == VB_DRAINED) {
		*result = (vb_result)size;
		return true;
	}
	/* The engine is woken after an error too, since it has to discard the request. */
	vb_result written = SYSCALL(write, fd, data, size, 0, 0, VB_PASS);
	if (written > 0 && qp.journal && qp.local)
		await_grant(device, &qp, outcome);
	*result = error ? -error : written;
	return true;
}
