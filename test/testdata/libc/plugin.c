/* A library whose constructor must run with its loader's signal mask. */
#include "blocked.h"

__attribute__((constructor)) static void start(void)
{
	CHECK(!is_blocked(SIGALRM));
}
