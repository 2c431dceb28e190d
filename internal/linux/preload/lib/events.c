/* Arming CQs without the engine, and waiting for their events. */
#include "calls.h"
#include "libc.h"

/* How long a thread polls for an event before it sleeps. A sanitized fabric takes longer over a request. */
#define POLL_US 60
#define SANITIZED_POLL_US 600
/* After n polls in a row that found nothing, 2^n waits go without one. This is the greatest n. */
#define MAX_MISSES 7

static VB_THREAD_LOCAL struct {
	bool armed;      /* it has armed a CQ since it last waited */
	bool sanitized;  /* that CQ is */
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
	int64_t deadline = vb_microseconds() + (thread.sanitized ? SANITIZED_POLL_US : POLL_US);
	while (vb_microseconds() <= deadline) {
		SYSCALL(sched_yield, 0);
		if (poll_now(fd) != 0)
			return true;
	}
	return false;
}

void vb_await_event(int fd)
{
	vb_about_to_sleep();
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

bool vb_arm(const struct vb_device *device, struct vb_cq_state *cq, vb_handle handle, bool solicited_only)
{
	if (!vb_thread(device) || device->tables->error || cq->armable != handle)
		return false;
	atomic_fetch_or(&cq->arming, solicited_only ? VB_ARM_SOLICITED : VB_ARM_NEXT);
	thread.armed = true;
	thread.sanitized = vb_is_sanitized(device);
	return true;
}
