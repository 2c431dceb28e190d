/* rdma_cm. PEER is the address of another host's port, and OWN that of this host's hca1. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>
#include <rdma/rdma_cma.h>
#include <sched.h>
#include <sys/syscall.h>
#include <time.h>

#include "rig.h"

enum { PORT = 7471, TIMEOUT_MS = 2000, NO_LISTENER = 8, BY_CONSUMER = 28 };

static struct sockaddr *address(const char *text)
{
	static struct sockaddr_in a;
	a = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(PORT)};
	CHECK(text && inet_pton(AF_INET, text, &a.sin_addr) == 1);
	return (struct sockaddr *)&a;
}

/* next returns an event, with a copy of the start of its private data. */
static struct rdma_cm_event next(struct rdma_event_channel *channel)
{
	static char private[16];
	struct rdma_cm_event *event, copy;
	CHECK(rdma_get_cm_event(channel, &event) == 0);
	copy = *event;
	if (copy.param.conn.private_data_len)
		copy.param.conn.private_data = memcpy(private, copy.param.conn.private_data, sizeof private);
	CHECK(rdma_ack_cm_event(event) == 0);
	return copy;
}

static struct rdma_cm_event want(struct rdma_event_channel *channel, enum rdma_cm_event_type type)
{
	struct rdma_cm_event event = next(channel);
	if (event.event != type)
		fprintf(stderr, "%s with status %d\n", rdma_event_str(event.event), event.status);
	CHECK(event.event == type);
	return event;
}

static struct rdma_cm_id *new_id(struct rdma_event_channel *channel)
{
	struct rdma_cm_id *id;
	CHECK(channel && rdma_create_id(channel, &id, NULL, RDMA_PS_TCP) == 0);
	return id;
}

/* A process uses one adapter for its QPs, and so one CQ. */
static bool give_qp(struct rdma_cm_id *id)
{
	static struct ibv_cq *cq;
	if (!cq || cq->context != id->verbs)
		cq = ibv_create_cq(id->verbs, 1, NULL, NULL, 0);
	return cq && rdma_create_qp(id, NULL, &(struct ibv_qp_init_attr){.send_cq = cq, .recv_cq = cq, .cap = {1, 1, 1, 1, 0}, .qp_type = IBV_QPT_RC}) == 0;
}

static void end_id(struct rdma_cm_id *id)
{
	if (id->qp)
		rdma_destroy_qp(id);
	CHECK(rdma_destroy_id(id) == 0);
}

static struct rdma_cm_id *listen_on(const char *text, int backlog)
{
	struct rdma_cm_id *id = new_id(rdma_create_event_channel());
	CHECK(rdma_bind_addr(id, address(text)) == 0 && rdma_listen(id, backlog) == 0);
	return id;
}

/* dial goes as far as the request. No other event may be due on the channel. */
static struct rdma_cm_id *dial(struct rdma_event_channel *channel, const char *to)
{
	struct rdma_cm_id *id = new_id(channel);
	CHECK(rdma_resolve_addr(id, NULL, address(to), TIMEOUT_MS) == 0);
	want(channel, RDMA_CM_EVENT_ADDR_RESOLVED);
	CHECK(rdma_resolve_route(id, TIMEOUT_MS) == 0);
	want(channel, RDMA_CM_EVENT_ROUTE_RESOLVED);
	CHECK(give_qp(id));
	CHECK(rdma_connect(id, &(struct rdma_conn_param){.private_data = "hello", .private_data_len = 6}) == 0);
	return id;
}

static struct rdma_cm_id *accept_one(struct rdma_event_channel *channel)
{
	struct rdma_cm_event event = want(channel, RDMA_CM_EVENT_CONNECT_REQUEST);
	CHECK(give_qp(event.id) && !strcmp(event.param.conn.private_data, "hello") && rdma_accept(event.id, NULL) == 0);
	return event.id;
}

static bool is_quiet(struct rdma_event_channel *channel)
{
	return poll(&(struct pollfd){channel->fd, POLLIN, 0}, 1, 0) == 0;
}

SCENARIO(cm_fails_as_linux_does)
{
	struct rdma_event_channel *channel = rdma_create_event_channel();
	struct rdma_cm_id *id = new_id(channel), *listener;
	struct rdma_cm_event event, *none;
	CHECK(rdma_bind_addr(id, address(getenv("PEER"))) < 0 && errno == EADDRNOTAVAIL);
	CHECK(rdma_resolve_addr(id, NULL, address("127.99.99.99"), TIMEOUT_MS) == 0 && want(channel, RDMA_CM_EVENT_ADDR_ERROR).status < 0);
	dial(channel, getenv("PEER"));
	CHECK(want(channel, RDMA_CM_EVENT_REJECTED).status == NO_LISTENER);

	listener = listen_on(getenv("OWN"), 0);
	CHECK(rdma_bind_addr(new_id(channel), address(getenv("OWN"))) < 0 && errno == EADDRINUSE);
	dial(channel, getenv("OWN"));
	CHECK(rdma_reject(want(listener->channel, RDMA_CM_EVENT_CONNECT_REQUEST).id, "no", 3) == 0);
	event = want(channel, RDMA_CM_EVENT_REJECTED);
	CHECK(event.status == BY_CONSUMER && !strcmp(event.param.conn.private_data, "no"));

	/* A request that nobody has read ends with its listener. */
	dial(channel, getenv("OWN"));
	CHECK(rdma_destroy_id(listener) == 0 && want(channel, RDMA_CM_EVENT_REJECTED).status == BY_CONSUMER);
	CHECK(fcntl(channel->fd, F_SETFL, O_NONBLOCK) == 0 && rdma_get_cm_event(channel, &none) < 0 && errno == EAGAIN);
}

SCENARIO(cm_destroying_a_connected_qp_ends_its_connection_once)
{
	struct rdma_cm_id *listener = listen_on("0.0.0.0", 0), *near = dial(rdma_create_event_channel(), getenv("OWN"));
	struct rdma_cm_id *far = accept_one(listener->channel);
	want(near->channel, RDMA_CM_EVENT_ESTABLISHED);
	want(far->channel, RDMA_CM_EVENT_ESTABLISHED);
	CHECK(!strcmp(ibv_get_device_name(far->verbs->device), "hca1"));
	rdma_destroy_qp(far);
	want(near->channel, RDMA_CM_EVENT_DISCONNECTED);
	CHECK(rdma_disconnect(near) == 0 && rdma_disconnect(near) == 0);
	want(far->channel, RDMA_CM_EVENT_DISCONNECTED);
	want(far->channel, RDMA_CM_EVENT_TIMEWAIT_EXIT);
	want(near->channel, RDMA_CM_EVENT_TIMEWAIT_EXIT);
	end_id(far);
	CHECK(is_quiet(near->channel) && is_quiet(listener->channel));
}

SCENARIO(cm_a_killed_peer_disconnects)
{
	struct rdma_cm_id *listener = listen_on("0.0.0.0", 0);
	pid_t child = fork();
	if (child == 0)
		execlp("scenario", "scenario", "cm_connect_and_die", NULL);
	accept_one(listener->channel);
	want(listener->channel, RDMA_CM_EVENT_ESTABLISHED);
	want(listener->channel, RDMA_CM_EVENT_DISCONNECTED);
	CHECK(wait(NULL) == child);
}

SCENARIO(cm_connect_and_die)
{
	want(dial(rdma_create_event_channel(), getenv("OWN"))->channel, RDMA_CM_EVENT_ESTABLISHED);
	raise(SIGKILL);
}

static struct {
	struct rdma_event_channel *channel;
	pthread_t thread;
	_Atomic pid_t id;
	atomic_int signals, error;
} waiter;

static void *wait_for_event(void *arg)
{
	struct rdma_cm_event *event;
	waiter.id = gettid();
	waiter.error = rdma_get_cm_event(waiter.channel, &event) ? errno : 0;
	return arg;
}

static void count(int number)
{
	(void)number;
	waiter.signals++;
}

static void start_waiter(int flags)
{
	waiter.id = waiter.signals = 0;
	CHECK(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = count, .sa_flags = flags}, NULL) == 0);
	CHECK(pthread_create(&waiter.thread, NULL, wait_for_event, NULL) == 0);
	await_system_call(&waiter.id, SYS_write);
	/* Calls are served in turn, so after this one the waiter's has been received. */
	end_id(new_id(waiter.channel));
}

SCENARIO(cm_event_reads_yield_restart_and_cancel)
{
	void *result;
	waiter.channel = rdma_create_event_channel();
	start_waiter(0);
	CHECK(pthread_kill(waiter.thread, SIGUSR1) == 0 && pthread_join(waiter.thread, NULL) == 0 && waiter.error == EINTR);
	start_waiter(0);
	CHECK(pthread_cancel(waiter.thread) == 0 && pthread_join(waiter.thread, &result) == 0 && result == PTHREAD_CANCELED);
	start_waiter(SA_RESTART);
	CHECK(pthread_kill(waiter.thread, SIGUSR1) == 0);
	while (!waiter.signals)
		sched_yield();
	CHECK(rdma_resolve_addr(new_id(waiter.channel), NULL, address(getenv("PEER")), TIMEOUT_MS) == 0);
	CHECK(pthread_join(waiter.thread, NULL) == 0 && waiter.error == 0);
}

/* cm_serve accepts and ends connections until it is killed. */
SCENARIO(cm_serve)
{
	struct rdma_event_channel *channel = listen_on("0.0.0.0", 0)->channel;
	for (;;) {
		struct rdma_cm_event event = next(channel);
		/* Accepting fails if the client has died meanwhile. */
		if (event.event == RDMA_CM_EVENT_CONNECT_REQUEST ? !give_qp(event.id) || rdma_accept(event.id, NULL) : event.event != RDMA_CM_EVENT_ESTABLISHED)
			end_id(event.id);
	}
}

static double now(void)
{
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return (double)t.tv_sec + (double)t.tv_nsec / 1e9;
}

/* cm_cycle makes and ends COUNT connections to cm_serve, AT_ONCE at a time, and prints the rate. */
SCENARIO(cm_cycle)
{
	int total = atoi(getenv("COUNT")), at_once = atoi(getenv("AT_ONCE"));
	struct rdma_cm_id **ids = calloc((size_t)at_once, sizeof *ids);
	struct rdma_event_channel *channel = rdma_create_event_channel();
	double start = now();
	for (int done = 0; done < total; done += at_once) {
		for (int i = 0; i < at_once; i++) {
			ids[i] = dial(channel, getenv("PEER"));
			want(channel, RDMA_CM_EVENT_ESTABLISHED);
		}
		for (int i = 0; i < at_once; i++) {
			CHECK(rdma_disconnect(ids[i]) == 0);
			want(channel, RDMA_CM_EVENT_DISCONNECTED);
			end_id(ids[i]);
		}
	}
	printf("%.0f cycles a second\n", total / (now() - start));
}
