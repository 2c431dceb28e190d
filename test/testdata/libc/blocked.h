#pragma once

#include <signal.h>
#include <stdbool.h>

#include "../check.h"

/* is_blocked reports whether the calling thread has a signal blocked. */
static inline bool is_blocked(int number)
{
	sigset_t mask;
	CHECK(sigprocmask(SIG_BLOCK, NULL, &mask) == 0);
	return sigismember(&mask, number);
}
