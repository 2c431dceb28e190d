/* Has hidden.c record stacks: in a call, in a signal handler, and in a handler for a fault. */
#include <signal.h>

#include "record.h"

void handler(int signal);
void call_back(void (*function)(void));

static void callback(void)
{
	handler(0); /* in callback */
	KEEP();
}

/* Its first instruction faults, so the address before that is not its own. */
static CALLED void store(volatile int *pointer)
{
	*pointer = 1; /* in store */
}

int *volatile nowhere;

int main(void)
{
	signal(SIGUSR1, handler);
	signal(SIGSEGV, handler);
	call_back(callback); /* calls back */
	kill(getpid(), SIGUSR1); /* sends a signal */
	store(nowhere); /* faults */
	return 0;
}
