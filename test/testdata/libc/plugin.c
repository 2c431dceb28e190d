/* A library whose constructor must run with its loader's signal mask. */
#include "check.h"

__attribute__((constructor)) static void start(void)
{
	CHECK(!is_blocked(SIGALRM));
}
