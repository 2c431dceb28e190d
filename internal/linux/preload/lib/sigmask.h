/* Blocking signals during the functions of libc that make caught calls themselves.
 *
 * A signal that comes before the engine has received a caught call makes it fail with EINTR,
 * unless its handler has SA_RESTART. Inside libc such a call cannot be made again, and libc may
 * take its failure for a missing file and remember that. So the signal has to wait. Nothing is
 * blocked while the program's own code runs, since that may wait for a signal, jump away, or start
 * a thread or a process that would inherit the mask. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "libc.h"
#include "real.h"

/* A set of signals, as the kernel has it. */
typedef uint64_t vb_signals;

/* vb_block_signals blocks those that could fail a call, and returns those that were not blocked before. */
vb_signals vb_block_signals(void);

/* vb_unblock_signals unblocks them again, and leaves errno alone. */
void vb_unblock_signals(vb_signals blocked);

/* MASKED_IF defines a hook that blocks signals around the real function, if a condition holds. */
#define MASKED_IF(condition, type, name, parameters, arguments) \
	HOOK(type, name, parameters) \
	{ \
		vb_signals blocked = (condition) ? vb_block_signals() : 0; \
		type result = REAL(name) arguments; \
		vb_unblock_signals(blocked); \
		return result; \
	}

/* MASKED always blocks them, and so does MASKED_VOID for a function without a result. */
#define MASKED(type, name, parameters, arguments) MASKED_IF(true, type, name, parameters, arguments)

#define MASKED_VOID(name, parameters, arguments) \
	HOOK(void, name, parameters) \
	{ \
		vb_signals blocked = vb_block_signals(); \
		REAL(name) arguments; \
		vb_unblock_signals(blocked); \
	}
