/* Giving the core away while polls find nothing.
 *
 * RDMA programs poll, as each has a core to itself on a cluster. Here there may be more of them than
 * cores, and one that polls keeps the core from the very peer, or engine, that it is waiting for. */
#pragma once

#include "libc.h"

/* A thread's polls since it last made progress, or gave its core away. */
struct vb_idle {
	const void *first; /* the queue that it found empty first, or NULL */
	unsigned polls;
	bool came_round; /* it has been back to that queue, and so has looked at all of its queues */
};

extern VB_THREAD_LOCAL struct vb_idle vb_idle;

/* vb_made_progress says that the thread has found or posted something. */
static inline void vb_made_progress(void)
{
	vb_idle.first = NULL;
}

/* vb_pause goes in each round of a short wait. It yields only on a core that the thread shares with others
 * that yield too. Any other thread would keep that core for milliseconds. */
void vb_pause(void);

/* vb_found_nothing says that the thread has polled a queue in vain. It may yield. */
void vb_found_nothing(const void *queue);
