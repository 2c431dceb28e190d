/* Arming CQs without the engine, and waiting for their events. */
#include <string.h>

#include "device.h"
#include "libc.h"
#include "table.h"

/* struct ib_uverbs_attr, with its data in place */
struct attribute {
	uint16_t id, length, unchecked[2];
	uint32_t data[2];
};

/* struct ib_uverbs_ioctl_hdr, as libibverbs fills it in for ibv_req_notify_cq */
struct notify_call {
	uint16_t length, object, method, attribute_count;
	uint32_t unchecked[4];
	struct attribute command; /* the number of a write command */
	struct attribute input;   /* its struct ib_uverbs_req_notify_cq: a handle, and solicited_only */
};

enum { OBJECT_DEVICE = 0, METHOD_INVOKE_WRITE = 0, ATTR_CORE_IN = 0, ATTR_WRITE_CMD = 2, CMD_REQ_NOTIFY_CQ = 23 };

/* How long a thread polls for an event before it sleeps. */
#define POLL_US 60
/* After n polls in a row that found nothing, 2^n waits go without one. This is the greatest n. */
#define MAX_MISSES 7

static VB_THREAD_LOCAL struct {
	bool armed;      /* it has armed a CQ since it last waited */
	uint8_t misses;  /* polls in a row that have found nothing */
	uint8_t backoff; /* waits to go before it polls again */
} thread;

/* poll_briefly reports whether an event has come. */
static bool poll_briefly(int fd)
{
	if (poll_now(fd) != 0)
		return true;
	if (is_nonblocking(fd))
		return false;
	int64_t deadline = vb_microseconds() + POLL_US;
	while (vb_microseconds() <= deadline) {
		SYSCALL(sched_yield, 0);
		if (poll_now(fd) != 0)
			return true;
	}
	return false;
}

void vb_await_event(int fd)
{
	if (!thread.armed)
		return;
	thread.armed = false;
	if (thread.backoff > 0) {
		thread.backoff--;
		return;
	}
	if (poll_briefly(fd)) {
		thread.misses = 0;
		return;
	}
	if (thread.misses < MAX_MISSES)
		thread.misses++;
	thread.backoff = (uint8_t)(1 << thread.misses);
}

static bool is_req_notify_cq(const struct notify_call *c)
{
	return c->object == OBJECT_DEVICE && c->method == METHOD_INVOKE_WRITE && c->attribute_count >= 2 &&
	       c->command.id == ATTR_WRITE_CMD && c->command.data[0] == CMD_REQ_NOTIFY_CQ &&
	       c->input.id == ATTR_CORE_IN && c->input.length == sizeof c->input.data;
}

bool vb_arm(int fd, const void *argument)
{
	/* libibverbs has it on the stack. Any other pointer may be bad, which is for the engine to say. */
	enum { NEARBY = 2048 };
	bool is_on_stack = (uintptr_t)argument - (uintptr_t)__builtin_frame_address(0) <= NEARBY;
	struct vb_device *device = vb_device(fd);
	if (!device || !is_on_stack || !vb_thread(device) || device->tables->error)
		return false;
	struct notify_call call;
	memcpy(&call, argument, sizeof call);
	if (!is_req_notify_cq(&call))
		return false;

	vb_handle handle = call.input.data[0];
	bool solicited_only = call.input.data[1];
	struct vb_cq_state *cq = vb_cq_state(&device->arena, handle % VB_MAX_CQS);
	if (!handle || !cq || cq->armable != handle)
		return false;
	atomic_fetch_or(&cq->arming, solicited_only ? VB_ARM_SOLICITED : VB_ARM_NEXT);
	thread.armed = true;
	return true;
}
