/* The descriptors that the library holds for itself. ../sender.go says how they are kept safe. */
#include <fcntl.h>
#include <sys/resource.h>

#include "device.h"
#include "sigmask.h"

/* After a refusal, so many needs go by before the next request. */
#define PAUSE 4096
/* Where they count against the program's limit, they take at most one descriptor in so many. */
#define SHARE 256

static _Atomic bool borrowed, busy;
static _Atomic int pause_left;

bool vb_has_private_fds(void)
{
	return borrowed;
}

static void close_uncaught(long fd)
{
	SYSCALL(close, fd, 0, 0, 0, 0, VB_PASS);
}

/* duplicate_below returns a duplicate with a private number below end, or -1. */
static int duplicate_below(int fd, rlim_t end)
{
	vb_result number = SYSCALL(fcntl, fd, F_DUPFD_CLOEXEC, VB_PRIVATE_FIRST, 0, 0, VB_PASS);
	if (number >= 0 && (number >= VB_PRIVATE_END || (rlim_t)number >= end)) {
		close_uncaught(number);
		return -1;
	}
	return number < 0 ? -1 : (int)number;
}

/* This is held while the soft limit is raised, and by fork, whose child would keep the raised limit. */
static pthread_mutex_t limit_lock = PTHREAD_MUTEX_INITIALIZER;

static void lock_limit(void)
{
	pthread_mutex_lock(&limit_lock);
}

static void unlock_limit(void)
{
	pthread_mutex_unlock(&limit_lock);
}

static void guard_fork(void)
{
	pthread_atfork(lock_limit, unlock_limit, unlock_limit);
}

/* duplicate_above raises the soft limit, which matters only while a number is given out. */
static int duplicate_above(int fd, rlim_t hard_limit)
{
	struct rlimit raised = {VB_PRIVATE_END, hard_limit}, before, during;
	if (SYSCALL(prlimit64, 0, RLIMIT_NOFILE, &raised, &before) != 0)
		return -1;
	int number = duplicate_below(fd, VB_PRIVATE_END);
	if (SYSCALL(prlimit64, 0, RLIMIT_NOFILE, &before, &during) == 0 &&
	    (during.rlim_cur != raised.rlim_cur || during.rlim_max != raised.rlim_max))
		SYSCALL(prlimit64, 0, RLIMIT_NOFILE, &during, NULL); /* another thread has set it meanwhile */
	return number;
}

/* duplicate_privately returns a duplicate with a private number, or -1. */
static int duplicate_privately(int fd)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct rlimit limit;
	if (SYSCALL(prlimit64, 0, RLIMIT_NOFILE, NULL, &limit) != 0)
		return -1;
	if (limit.rlim_cur > VB_PRIVATE_FIRST)
		return duplicate_below(fd, VB_PRIVATE_FIRST + limit.rlim_cur / SHARE);

	/* Above the soft limit, a descriptor costs the program nothing. */
	pthread_once(&once, guard_fork);
	vb_signals held = vb_block_signals(); /* a handler may fork */
	lock_limit();
	int number = duplicate_above(fd, limit.rlim_max);
	unlock_limit();
	vb_unblock_signals(held);
	return number;
}

static bool borrow(struct vb_device *device, unsigned slot, enum vb_need need)
{
	struct vb_attachment a = {.op = VB_ATTACH_BORROW, .slot = slot, .need = need};
	if (!vb_attach(device->fd, &a))
		return false;
	if (a.fd == VB_NO_DESCRIPTOR) /* the engine has done all */
		return true;
	int number = duplicate_privately(a.fd);
	close_uncaught(a.fd);
	if (number < 0)
		return false;
	if (vb_attach(device->fd, &(struct vb_attachment){.op = VB_ATTACH_KEEP, .fd = number}))
		return true;
	close_uncaught(number);
	return false;
}

void vb_open_private_fd(struct vb_device *device, unsigned slot, enum vb_need need)
{
	if (pause_left > 0) {
		pause_left--;
		return;
	}
	if (atomic_exchange(&busy, true))
		return;
	borrowed = true;
	if (!borrow(device, slot, need))
		pause_left = PAUSE;
	busy = false;
}

void vb_close_private_fds(struct vb_device *device)
{
	struct vb_attachment a = {.op = VB_ATTACH_RETURN};
	if (!borrowed || !vb_attach(device->fd, &a))
		return;
	for (int i = 0; i < VB_PRIVATE_END - VB_PRIVATE_FIRST; i++)
		if (a.held[i])
			close_uncaught(VB_PRIVATE_FIRST + i);
	pause_left = 0;
}
