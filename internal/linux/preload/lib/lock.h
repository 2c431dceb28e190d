/* A lock for the data path, where a holder is quick unless it has lost its core. */
#pragma once

#include "libc.h"

typedef _Atomic bool vb_spinlock;

/* vb_lock gives its core away if it has to wait for long, since the holder may need that core. */
static inline void vb_lock(vb_spinlock *lock)
{
	enum { SPINS_BEFORE_YIELD = 200 };
	while (atomic_exchange_explicit(lock, true, memory_order_acquire))
		for (unsigned spins = 0; atomic_load_explicit(lock, memory_order_relaxed); spins++)
			if (spins >= SPINS_BEFORE_YIELD)
				SYSCALL(sched_yield, 0);
}

static inline void vb_unlock(vb_spinlock *lock)
{
	atomic_store_explicit(lock, false, memory_order_release);
}
