/* Arming CQs without the engine, and waiting for their events. */
#include <fcntl.h>
#include <poll.h>
#include <string.h>

#include "device.h"
#include "libc.h"
#include "table.h"

/* struct ib_uverbs_ioctl_hdr, as libibverbs fills it in for ibv_req_notify_cq */
struct notify_call {
	uint16_t length, object, method, count;
	uint32_t unchecked[4];
	struct {
		uint16_t id, length, unchecked[2];
		uint32_t data[2];
	} command, input;
};

enum { ATTR_CORE_IN = 0, ATTR_WRITE_CMD = 2, REQ_NOTIFY_CQ = 23 };

static __thread __attribute__((tls_model("initial-exec"))) struct {
	bool armed;             /* since it last waited */
	uint8_t misses, pauses; /* the looks that found nothing, and the waits to go before the next */
} thread;

void vb_await_event(int fd)
{
	enum { LOOK_US = 60, MOST_MISSES = 7 };
	struct pollfd p = {.fd = fd, .events = POLLIN};
	if (!thread.armed)
		return;
	thread.armed = false;
	if (thread.pauses > 0) {
		thread.pauses--;
		return;
	}
	for (int64_t deadline = 0; SYSCALL(ppoll, &p, 1, &(struct timespec){0}) == 0; SYSCALL(sched_yield, 0)) {
		if (!deadline)
			deadline = SYSCALL(fcntl, fd, F_GETFL) & O_NONBLOCK ? 1 : vb_microseconds() + LOOK_US;
		if (vb_microseconds() > deadline) {
			thread.misses += thread.misses < MOST_MISSES;
			thread.pauses = (uint8_t)(1 << thread.misses);
			return;
		}
	}
	thread.misses = 0;
}

bool vb_arm(int fd, const void *argument)
{
	/* libibverbs has it on the stack. Any other pointer may be bad, which is for the engine to say. */
	enum { NEAR = 2048 };
	struct vb_device *device = vb_device(fd);
	struct notify_call c;
	if (!device || (uintptr_t)argument - (uintptr_t)__builtin_frame_address(0) > NEAR || !vb_thread(device) || device->tables->error)
		return false;
	memcpy(&c, argument, sizeof c);
	if (c.object || c.method || c.count < 2 || c.command.id != ATTR_WRITE_CMD || c.command.data[0] != REQ_NOTIFY_CQ ||
	    c.input.id != ATTR_CORE_IN || c.input.length != sizeof c.input.data)
		return false;
	vb_handle cq = c.input.data[0];
	struct vb_signal *signal = vb_signal(&device->arena, cq % VB_MAX_CQS);
	if (!cq || !signal || signal->lent != cq)
		return false;
	atomic_fetch_or(&signal->arming, c.input.data[1] ? VB_ARM_SOLICITED : VB_ARM_NEXT);
	return thread.armed = true;
}
