/* See sigmask.h. */
#include "sigmask.h"

#include <signal.h>

#define BIT(signal) ((vb_signals)1 << ((signal) - 1))

/* libc keeps the real-time signals below this for itself. */
#define FIRST_FREE_REAL_TIME 34

/* The signals that arrive in the ordinary course of a program. */
#define ROUTINE \
	(BIT(SIGCHLD) | BIT(SIGALRM) | BIT(SIGVTALRM) | BIT(SIGPROF) | BIT(SIGIO) | BIT(SIGURG) | BIT(SIGWINCH) | \
	 BIT(SIGCONT) | BIT(SIGUSR1) | BIT(SIGUSR2) | ~(BIT(FIRST_FREE_REAL_TIME) - 1))

/* interrupts reports whether a signal has a handler that makes calls fail. */
static bool interrupts(int signal)
{
	struct { /* the kernel's struct sigaction */
		void (*handler)(int);
		unsigned long flags;
		void (*restorer)(void);
		vb_signals mask;
	} action = {.handler = SIG_DFL};
	SYSCALL(rt_sigaction, signal, NULL, &action, sizeof action.mask);
	return action.handler != SIG_DFL && action.handler != SIG_IGN && !(action.flags & SA_RESTART);
}

vb_signals vb_block_signals(void)
{
	/* These are blocked only if they have to be, so that they can end or stop a call that is stuck. */
	static const int from_users[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP};
	vb_signals wanted = ROUTINE;
	for (size_t i = 0; i < sizeof from_users / sizeof *from_users; i++)
		if (interrupts(from_users[i]))
			wanted |= BIT(from_users[i]);

	vb_signals before = 0;
	SYSCALL(rt_sigprocmask, SIG_BLOCK, &wanted, &before, sizeof before);
	return wanted & ~before;
}

void vb_unblock_signals(vb_signals blocked)
{
	if (blocked)
		SYSCALL(rt_sigprocmask, SIG_UNBLOCK, &blocked, NULL, sizeof blocked);
}
