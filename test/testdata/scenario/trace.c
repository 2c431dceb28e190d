/* See trace.h. */
#include "trace.h"

#include <sys/ptrace.h>

void become_traced(void)
{
	CHECK(ptrace(PTRACE_TRACEME, 0, NULL, NULL) == 0);
}

struct partner start_traced(struct end *e, void (*run)(struct end *e, int socket))
{
	keep_to_one_core(); /* which makes single-stepping much quicker */
	struct partner p = start_partner(e, run);
	CHECK(waitpid(p.pid, NULL, 0) == p.pid);
	return p;
}

/* resume lets a traced sender run, and returns the signal that stops it next. */
static int resume(struct partner p, enum __ptrace_request how)
{
	int status;
	CHECK(ptrace(how, p.pid, NULL, NULL) == 0);
	CHECK(waitpid(p.pid, &status, 0) == p.pid);
	CHECK(WIFSTOPPED(status));
	return WSTOPSIG(status);
}

static unsigned finished_in_a_row;

bool step_into_post(struct partner p, unsigned instructions)
{
	for (unsigned i = 0; i < instructions; i++) {
		if (resume(p, PTRACE_SINGLESTEP) == AFTER_POST) {
			finished_in_a_row++;
			return false;
		}
	}
	finished_in_a_row = 0;
	return true;
}

bool has_stepped_past_the_end(void)
{
	enum { ENOUGH = 6 };
	return finished_in_a_row >= ENOUGH;
}

void run_to_next_post(struct partner p, bool in_post)
{
	if (in_post)
		CHECK(resume(p, PTRACE_CONT) == AFTER_POST);
	CHECK(resume(p, PTRACE_CONT) == BEFORE_POST);
}

void kill_partner(struct partner p)
{
	kill(p.pid, SIGKILL);
	finish_partner(p, SIGKILL);
}

unsigned stride(void)
{
	return number_from_environment("STRIDE", 1);
}
