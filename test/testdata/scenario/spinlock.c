/* Spin locks, for which the preloaded library stands in. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "rig.h"

enum { THREADS = 8, TURNS = 100000 };

static pthread_spinlock_t lock;
static volatile int turns_taken;

static void *take_turns(void *arg)
{
	for (int i = 0; i < TURNS; i++) {
		CHECK(pthread_spin_lock(&lock) == 0);
		turns_taken++;
		CHECK(pthread_spin_unlock(&lock) == 0);
	}
	return arg;
}

SCENARIO(a_spin_lock_has_one_holder)
{
	pthread_t threads[THREADS];
	CHECK(pthread_spin_init(&lock, PTHREAD_PROCESS_PRIVATE) == 0);
	for (int i = 0; i < THREADS; i++)
		CHECK(pthread_create(&threads[i], NULL, take_turns, NULL) == 0);
	for (int i = 0; i < THREADS; i++)
		CHECK(pthread_join(threads[i], NULL) == 0);
	CHECK(turns_taken == THREADS * TURNS);
}

static void release_lock(int signal __attribute__((unused)))
{
	pthread_spin_unlock(&lock);
}

/* trap_yields turns this thread's calls of sched_yield into SIGSYS. */
static void trap_yields(void)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_sched_yield, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog filter = {.len = sizeof code / sizeof *code, .filter = code};
	CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
	CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
}

/* The signal's handler stands for a holder that runs only once the waiter yields. */
SCENARIO(a_thread_that_waits_for_a_spin_lock_yields)
{
	CHECK(signal(SIGSYS, release_lock) != SIG_ERR);
	trap_yields();
	CHECK(pthread_spin_init(&lock, PTHREAD_PROCESS_PRIVATE) == 0);
	CHECK(pthread_spin_lock(&lock) == 0);
	CHECK(pthread_spin_lock(&lock) == 0);
	CHECK(pthread_spin_trylock(&lock) == EBUSY);
}
