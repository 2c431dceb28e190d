/* The descriptors that the library keeps for itself. See "Private descriptors" in docs/direct-path.md,
 * and ../../direct/private.go. */
#include <fcntl.h>
#include <sys/resource.h>

#include "device.h"
#include "sigmask.h"

/* After a refusal, so many chances to ask for a descriptor go by before the next request. */
#define BACKOFF 4096
/* Where they count against the program's limit, they take at most one descriptor in so many. */
#define LIMIT_SHARE 256

static _Atomic bool may_have_fds;
static _Atomic bool opening; /* a thread is in open_private_fd */
static _Atomic int backoff;

bool vb_has_private_fds(void)
{
	return may_have_fds;
}

/* duplicate_below returns a duplicate with a private number below end, or -1. */
static int duplicate_below(int fd, rlim_t end)
{
	vb_result number = SYSCALL(fcntl, fd, F_DUPFD_CLOEXEC, VB_PRIVATE_FIRST, 0, 0, VB_PASS);
	if (number < 0)
		return -1;
	if (number >= VB_PRIVATE_END || (rlim_t)number >= end) {
		close_uncaught((int)number);
		return -1;
	}
	return (int)number;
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
	struct rlimit raised = {.rlim_cur = VB_PRIVATE_END, .rlim_max = hard_limit};
	struct rlimit before, during;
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
		return duplicate_below(fd, VB_PRIVATE_FIRST + limit.rlim_cur / LIMIT_SHARE);

	/* Above the soft limit, a descriptor costs the program nothing. */
	pthread_once(&once, guard_fork);
	vb_signals blocked = vb_block_signals(); /* a handler may fork */
	lock_limit();
	int number = duplicate_above(fd, limit.rlim_max);
	unlock_limit();
	vb_unblock_signals(blocked);
	return number;
}

static bool open_private_fd(struct vb_device *device, unsigned slot, enum vb_fd_role role)
{
	struct vb_attachment a = {.op = VB_ATTACH_OPEN_FD, .slot = slot, .role = role};
	if (!vb_attach(device->fd, &a))
		return false;
	if (a.fd == VB_NO_DESCRIPTOR) /* none was needed, or the engine has reused a private number */
		return true;
	int number = duplicate_privately(a.fd);
	close_uncaught(a.fd);
	if (number < 0)
		return false;
	if (vb_attach(device->fd, &(struct vb_attachment){.op = VB_ATTACH_REGISTER_FD, .fd = number}))
		return true;
	close_uncaught(number);
	return false;
}

void vb_open_private_fd(struct vb_device *device, unsigned slot, enum vb_fd_role role)
{
	if (backoff > 0) {
		backoff--;
		return;
	}
	if (atomic_exchange(&opening, true))
		return;
	may_have_fds = true;
	if (!open_private_fd(device, slot, role))
		backoff = BACKOFF;
	opening = false;
}

void vb_close_private_fds(struct vb_device *device)
{
	struct vb_attachment a = {.op = VB_ATTACH_RELEASE_FDS};
	if (!may_have_fds || !vb_attach(device->fd, &a))
		return;
	for (int i = 0; i < VB_PRIVATE_END - VB_PRIVATE_FIRST; i++)
		if (a.released[i])
			close_uncaught(VB_PRIVATE_FIRST + i);
	backoff = 0;
}
