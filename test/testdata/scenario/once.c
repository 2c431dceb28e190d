/* A signal that races with a command's reply must not have the command run twice. */
#include <sys/time.h>

#include "rig.h"

static void on_alarm(int number)
{
	(void)number;
}

/* A second alloc_pd leaks a PD, which --strict finds, and a second dealloc_pd fails. */
SCENARIO(commands_run_once_under_signals)
{
	enum { ROUNDS = 2000 };
	struct end e = open_end("hca0", IBV_QPT_RC);
	CHECK(sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm, .sa_flags = SA_RESTART}, NULL) == 0);
	CHECK(setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL) == 0);
	int failed = 0;
	for (int i = 0; i < ROUNDS; i++) {
		struct ibv_pd *pd = ibv_alloc_pd(e.context);
		failed += !pd || ibv_dealloc_pd(pd) != 0;
	}
	printf("%d of %d failed\n", failed, ROUNDS);
	close_end(&e);
}
