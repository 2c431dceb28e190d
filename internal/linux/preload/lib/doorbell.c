/* The provider's doorbell, which is a write to the device. */
#include <string.h>

#include "calls.h"
#include "idle.h"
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

/* The longest that a post waits for a grant. */
#define GRANT_TIMEOUT_US 400
/* After so many such waits in a row, the engine is taken to be busy with something long. */
#define MAX_TIMEOUTS 64
/* How many doorbells go without a wait, after a request that was the engine's or after those timeouts. */
#define BACKOFF_AFTER_DECLINE 16
#define BACKOFF_AFTER_TIMEOUTS 255

static bool is_grant_on_its_way(const struct vb_qp *qp)
{
	return qp->slot->grant_expected && !(qp->journal->state & VB_GRANTED);
}

/* The engine grants a send queue only when that is idle, which it never would be with a program that
 * posts without pause. So a post waits a moment if the one before it had no grant either, unless the
 * last requests were the engine's anyway. It reports whether it has waited, and got one. */
static bool await_grant(const struct vb_qp *qp, enum vb_outcome outcome)
{
	struct vb_qp_local *local = qp->local;
	if (outcome == VB_DECLINED) {
		local->backoff = BACKOFF_AFTER_DECLINE;
		return false;
	}
	if (local->backoff > 0) {
		local->backoff--;
		return false;
	}
	if (local->posts_without_grant++ == 0)
		return false;
	int64_t deadline = vb_microseconds() + GRANT_TIMEOUT_US;
	while (is_grant_on_its_way(qp) && vb_microseconds() <= deadline)
		vb_pause();
	if (!is_grant_on_its_way(qp)) {
		local->posts_without_grant = 1;
	} else if (local->posts_without_grant > MAX_TIMEOUTS) {
		local->posts_without_grant = 1;
		local->backoff = BACKOFF_AFTER_TIMEOUTS;
	}
	return qp->journal->state & VB_GRANTED;
}

static vb_result wake_engine(int fd, const void *doorbell)
{
	return SYSCALL(write, fd, doorbell, sizeof(struct doorbell), 0, 0, VB_PASS);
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
	if (!device || size != sizeof(struct doorbell))
		return false;
	if (!device->tables->open) { /* a bare system call has closed it */
		vb_set_kind(fd, VB_UNKNOWN);
		return false;
	}
	/* Only the two fields are read. A wider load would wait for all of the provider's stores. */
	uint32_t command;
	vb_handle handle;
	memcpy(&command, (const char *)data + offsetof(struct doorbell, command), sizeof command);
	memcpy(&handle, (const char *)data + offsetof(struct doorbell, qp), sizeof handle);
	struct vb_qp qp;
	if (command != CMD_POST_SEND || !vb_find_qp(device, handle % VB_MAX_QPS, &qp))
		return false;

	vb_made_progress();
	int error = doorbell_error(device, &qp, handle);
	if (!error && vb_is_sanitized(device)) {
		error = vb_admit(device, handle);
		*result = error ? -error : (vb_result)size;
		return true;
	}
	enum vb_outcome outcome = error ? VB_DECLINED : vb_drain(device, &qp);
	if (outcome == VB_DRAINED) {
		atomic_store_explicit(&qp.local->posts_without_grant, 0, memory_order_relaxed);
		*result = (vb_result)size;
		return true;
	}
	/* The engine is woken after an error too, since it has to discard the request. */
	vb_result written = wake_engine(fd, data);
	/* A grant may be the answer to the last doorbell, and the engine would revoke it to run this
	 * request. A program that posts as soon as it sees a completion could stay one step ahead for ever. */
	bool is_granted = written > 0 && qp.journal && qp.local && await_grant(&qp, outcome);
	if (is_granted && vb_drain(device, &qp) != VB_DRAINED)
		wake_engine(fd, data);
	*result = error ? -error : written;
	return true;
}
