/* A signal that races with the reply to a verbs command must not make the command run twice. */
#include "rig.h"

/* A second alloc_pd leaks a PD, which --strict finds, and a second dealloc_pd fails. */
SCENARIO(commands_run_once_under_signals)
{
	enum { ROUNDS = 2000 };
	struct end e = open_end("hca0", IBV_QPT_RC);
	count_signal(SIGALRM, SA_RESTART);
	start_interval_timer(1000);
	int failed = 0;
	for (int i = 0; i < ROUNDS; i++) {
		struct ibv_pd *pd = ibv_alloc_pd(e.context);
		if (!pd || ibv_dealloc_pd(pd) != 0)
			failed++;
	}
	printf("%d of %d failed\n", failed, ROUNDS);
	close_end(&e);
}
