/* Signals, and calls that wait. */
#include <fcntl.h>
#include <sched.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "rig.h"

/* A thread that waits for an asynchronous event, or for a completion event. */
struct waiter {
	struct end *end;
	bool async;
	pthread_t thread;
	_Atomic pid_t id;
	int error; /* the errno of its call, or 0 */
};

static void *wait_for_event(void *arg)
{
	struct waiter *w = arg;
	struct ibv_async_event event;
	struct ibv_cq *cq;
	void *cookie;
	w->id = gettid();
	int result;
	if (w->async)
		result = ibv_get_async_event(w->end->context, &event);
	else
		result = ibv_get_cq_event(w->end->channel, &cq, &cookie);
	w->error = result == 0 ? 0 : errno;
	return NULL;
}

/* start_waiter returns once the thread is blocked in its read. */
static void start_waiter(struct waiter *w)
{
	w->id = 0;
	CHECK(pthread_create(&w->thread, NULL, wait_for_event, w) == 0);
	await_system_call(&w->id, SYS_read);
}

SCENARIO(event_reads_yield_restart_and_cancel)
{
	for (int async = 0; async <= 1; async++) {
		struct end e = open_end("hca1", IBV_QPT_RC);
		struct waiter w = {.end = &e, .async = async};
		void *result;
		connect_to(&e, address_of(&e));

		count_signal(SIGUSR1, 0);
		start_waiter(&w);
		CHECK(pthread_kill(w.thread, SIGUSR1) == 0);
		CHECK(pthread_join(w.thread, NULL) == 0);
		CHECK(w.error == EINTR);

		start_waiter(&w);
		CHECK(pthread_cancel(w.thread) == 0);
		CHECK(pthread_join(w.thread, &result) == 0);
		CHECK(result == PTHREAD_CANCELED);

		count_signal(SIGUSR1, SA_RESTART);
		start_waiter(&w);
		signals_counted = 0;
		CHECK(pthread_kill(w.thread, SIGUSR1) == 0);
		while (signals_counted == 0)
			sched_yield();
		await_system_call(&w.id, SYS_read);
		e.peer.rkey++; /* so that the write raises both kinds of event */
		CHECK(ibv_req_notify_cq(e.cq, 0) == 0);
		CHECK(post_send(&e, IBV_WR_RDMA_WRITE, 0, 0, 1) == 0);
		CHECK(pthread_join(w.thread, NULL) == 0);
		CHECK(w.error == 0);

		CHECK(fcntl(async ? e.context->async_fd : e.channel->fd, F_SETFL, O_NONBLOCK) == 0);
		wait_for_event(&w);
		CHECK(w.error == EAGAIN);
	}
}

/* start_signals sends a stream of signals whose handler lacks SA_RESTART. */
static void start_signals(void)
{
	count_signal(SIGALRM, 0);
	start_interval_timer(200);
}

SCENARIO(verbs_survive_an_interval_timer)
{
	start_signals();
	for (int i = 0; i < 100; i++) {
		struct end e = open_end("hca0", IBV_QPT_RC);
		connect_to(&e, address_of(&e));
		exchange(&e, &e);
		close_end(&e);
	}
	CHECK(signals_counted > 0);
}

SCENARIO(opening_a_fifo_is_still_interrupted)
{
	CHECK(mkfifo("infiniband.fifo", 0600) == 0);
	start_signals();
	CHECK(open("infiniband.fifo", O_RDONLY) < 0 && errno == EINTR);
	CHECK(!fopen("infiniband.fifo", "r") && errno == EINTR);
	for (int i = 0; i < 2000; i++) { /* these never wait */
		FILE *file = fopen("/dev/null", "r");
		CHECK(file);
		CHECK(fclose(file) == 0);
	}
}
