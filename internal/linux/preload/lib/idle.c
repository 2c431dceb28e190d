/* See idle.h. A thread polls in one of two ways. While its core is crowded, it yields as soon as it
 * has looked at all of its queues. Otherwise it yields only now and then, to learn whether that is so. */
#include "idle.h"

#include <sys/resource.h>

/* How long a thread that has its core to itself polls between yields. */
#define PROBE_INTERVAL_US 20
/* It reads the clock once in so many polls. */
#define POLLS_PER_CLOCK 64
/* After so many polls, it is taken to have given up the queue that it polled first. */
#define MAX_ROUND 4096
/* A thread on a crowded core asks once in so many yields whether that is still so. */
#define YIELDS_PER_CHECK 16
/* A yield that lasts longer has given a whole time slice to a thread that does not yield. Each further
 * one would cost as much, which is far more than waiting for an answer from another core. */
#define LONG_YIELD_US 1000

VB_THREAD_LOCAL struct vb_idle vb_idle;

static VB_THREAD_LOCAL struct {
	bool crowded;
	unsigned yields;    /* since it last counted its preemptions */
	long preemptions;   /* as of then */
	int64_t idle_since; /* when it first read the clock in these polls, in microseconds */
} core;

/* was_preempted reports whether another thread has had the core since the last call. */
static bool was_preempted(void)
{
	struct rusage usage = {0};
	SYSCALL(getrusage, RUSAGE_THREAD, &usage);
	bool preempted = usage.ru_nivcsw != core.preemptions;
	core.preemptions = usage.ru_nivcsw;
	core.yields = 0;
	return preempted;
}

static void yield(void)
{
	int64_t start = vb_microseconds();
	SYSCALL(sched_yield, 0);
	if (vb_microseconds() - start > LONG_YIELD_US)
		core.crowded = false;
	else if (!core.crowded || ++core.yields >= YIELDS_PER_CHECK)
		core.crowded = was_preempted();
	vb_idle.first = NULL;
}

void vb_pause(void)
{
	if (core.crowded)
		yield();
}

static bool has_waited_long(void)
{
	if (vb_idle.polls % POLLS_PER_CLOCK != 0)
		return false;
	int64_t now = vb_microseconds();
	if (vb_idle.polls == POLLS_PER_CLOCK)
		core.idle_since = now;
	return now - core.idle_since >= PROBE_INTERVAL_US;
}

void vb_found_nothing(const void *queue)
{
	if (!vb_idle.first) {
		vb_idle = (struct vb_idle){.first = queue};
		return;
	}
	vb_idle.polls++;
	if (queue == vb_idle.first || vb_idle.polls >= MAX_ROUND)
		vb_idle.came_round = true;
	bool is_due = core.crowded || has_waited_long();
	if (is_due && vb_idle.came_round)
		yield();
}
