/* Signals, and calls that wait. */
#include <fcntl.h>
#include <sched.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>

#include "rig.h"

static atomic_int handled;

static void on_signal(int number)
{
	(void)number;
	handled++;
}

static void handle(int number, int flags)
{
	CHECK(sigaction(number, &(struct sigaction){.sa_handler = on_signal, .sa_flags = flags}, NULL) == 0);
}

struct waiter {
	struct end *end;
	bool async;
	pthread_t thread;
	_Atomic pid_t id;
	int error;
};

static void *wait_for_event(void *arg)
{
	struct waiter *w = arg;
	struct ibv_async_event event;
	struct ibv_cq *cq;
	void *cookie;
	w->id = gettid();
	w->error = (w->async ? ibv_get_async_event(w->end->context, &event) : ibv_get_cq_event(w->end->channel, &cq, &cookie)) ? errno : 0;
	return NULL;
}

void await_system_call(_Atomic pid_t *thread, long wanted)
{
	for (long call = -1; call != wanted; sched_yield()) {
		char path[64];
		snprintf(path, sizeof path, "/proc/self/task/%d/syscall", *thread);
		FILE *file = fopen(path, "r");
		if (file && fscanf(file, "%ld", &call) != 1)
			call = -1;
		if (file)
			fclose(file);
	}
}

static void start(struct waiter *w)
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

		handle(SIGUSR1, 0);
		start(&w);
		CHECK(pthread_kill(w.thread, SIGUSR1) == 0 && pthread_join(w.thread, NULL) == 0 && w.error == EINTR);

		start(&w);
		CHECK(pthread_cancel(w.thread) == 0 && pthread_join(w.thread, &result) == 0 && result == PTHREAD_CANCELED);

		handle(SIGUSR1, SA_RESTART);
		start(&w);
		handled = 0;
		CHECK(pthread_kill(w.thread, SIGUSR1) == 0);
		while (!handled)
			sched_yield();
		await_system_call(&w.id, SYS_read);
		e.peer.rkey++; /* raises both kinds of event */
		CHECK(ibv_req_notify_cq(e.cq, 0) == 0 && post_send(&e, IBV_WR_RDMA_WRITE, 0, 0, 1) == 0);
		CHECK(pthread_join(w.thread, NULL) == 0 && w.error == 0);

		CHECK(fcntl(async ? e.context->async_fd : e.channel->fd, F_SETFL, O_NONBLOCK) == 0);
		wait_for_event(&w);
		CHECK(w.error == EAGAIN);
	}
}

static void start_timer(void)
{
	handle(SIGALRM, 0);
	CHECK(setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL) == 0);
}

SCENARIO(verbs_survive_an_interval_timer)
{
	start_timer();
	for (int i = 0; i < 100; i++) {
		struct end e = open_end("hca0", IBV_QPT_RC);
		connect_to(&e, address_of(&e));
		exchange(&e, &e);
		close_end(&e);
	}
	CHECK(handled > 0);
}

SCENARIO(opening_a_fifo_is_still_interrupted)
{
	CHECK(mkfifo("infiniband.fifo", 0600) == 0);
	start_timer();
	CHECK(open("infiniband.fifo", O_RDONLY) < 0 && errno == EINTR);
	CHECK(!fopen("infiniband.fifo", "r") && errno == EINTR);
	for (int i = 0; i < 2000; i++) { /* these never wait */
		FILE *file = fopen("/dev/null", "r");
		CHECK(file && fclose(file) == 0);
	}
}
