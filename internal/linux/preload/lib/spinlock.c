/* Spin locks that yield.
 *
 * RDMA programs guard their queues with spin locks, and expect a core for each thread. Where many hosts
 * share a few cores, a lock's holder is often not running: it has been preempted, or has yielded at an
 * empty CQ. A thread that only spun would keep it from running for a whole time slice. */
#include "libc.h"

/* So many tries take a few microseconds, which is longer than a running thread mostly holds a lock. */
#define TRIES_PER_YIELD 100

typedef int try_lock_function(pthread_spinlock_t *lock);

static void relax(void)
{
#if defined(__x86_64__)
	__asm__ volatile("pause");
#else
	__asm__ volatile("yield");
#endif
}

HOOK(int, pthread_spin_lock, (pthread_spinlock_t *lock))
{
	try_lock_function *try_lock = FIND_REAL("pthread_spin_trylock", NULL);
	for (unsigned tries = 1;; tries++) {
		int error = try_lock(lock);
		if (error != EBUSY)
			return error;
		if (tries % TRIES_PER_YIELD == 0)
			SYSCALL(sched_yield, 0);
		else
			relax();
	}
}
