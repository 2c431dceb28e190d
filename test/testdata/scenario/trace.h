/* Single-stepping a sender into ibv_post_send, to stop or kill it at a chosen instruction. */
#pragma once

#include "rig.h"

/* A traced sender raises these signals on either side of its post, and so stops there. */
enum { BEFORE_POST = SIGUSR1, AFTER_POST = SIGUSR2 };

/* become_traced makes a partner a traced sender. */
void become_traced(void);
/* start_traced starts a partner that calls become_traced, and waits until it is before its first post. */
struct partner start_traced(struct end *e, void (*run)(struct end *e, int socket));
/* step_into_post runs some instructions of a post, and reports whether it is still unfinished. */
bool step_into_post(struct partner p, unsigned instructions);
/* has_stepped_past_the_end reports whether step_into_post has finished several posts in a row. One
 * proves nothing: on a slow machine the watchdog may have revoked its grant, which cuts it short. */
bool has_stepped_past_the_end(void);
/* run_to_next_post finishes the sender's post if it is in one, and runs it until it is before the next. */
void run_to_next_post(struct partner p, bool in_post);
void kill_partner(struct partner p);

/* stride returns how many instructions lie between the ones to try, which is the variable STRIDE. */
unsigned stride(void);
