/* rdma_cm. PEER is the address of another host's port, and OWN that of this host's hca1. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <rdma/rdma_cma.h>
#include <sched.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>

#include "rig.h"

enum { PORT = 7471, TIMEOUT_MS = 2000 };
/* The reasons in a CM REJ. */
enum { NO_LISTENER = 8, BY_CONSUMER = 28 };

/* address returns PORT at an IPv4 address. The next call overwrites the result. */
static struct sockaddr *address(const char *text)
{
	static struct sockaddr_in a;
	a = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(PORT)};
	CHECK(text);
	CHECK(inet_pton(AF_INET, text, &a.sin_addr) == 1);
	return (struct sockaddr *)&a;
}

/* next_event returns an event, with a copy of the start of its private data. */
static struct rdma_cm_event next_event(struct rdma_event_channel *channel)
{
	static char private[16];
	struct rdma_cm_event *event;
	struct rdma_cm_event copy;
	CHECK(rdma_get_cm_event(channel, &event) == 0);
	copy = *event;
	if (copy.param.conn.private_data_len)
		copy.param.conn.private_data = memcpy(private, copy.param.conn.private_data,
						      sizeof private);
	CHECK(rdma_ack_cm_event(event) == 0);
	return copy;
}

/* want_event returns the next event, which must be of the given type. */
static struct rdma_cm_event want_event(struct rdma_event_channel *channel, enum rdma_cm_event_type type)
{
	struct rdma_cm_event event = next_event(channel);
	if (event.event != type)
		fprintf(stderr, "%s with status %d\n", rdma_event_str(event.event), event.status);
	CHECK(event.event == type);
	return event;
}

static struct rdma_cm_id *new_id(struct rdma_event_channel *channel)
{
	struct rdma_cm_id *id;
	CHECK(channel);
	CHECK(rdma_create_id(channel, &id, NULL, RDMA_PS_TCP) == 0);
	return id;
}

/* create_qp reports whether it has given an id a QP. The QPs of an adapter share one CQ. */
static bool create_qp(struct rdma_cm_id *id)
{
	static struct ibv_cq *cq;
	if (!cq || cq->context != id->verbs)
		cq = ibv_create_cq(id->verbs, 1, NULL, NULL, 0);
	if (!cq)
		return false;
	struct ibv_qp_init_attr attr = {
		.qp_type = IBV_QPT_RC,
		.send_cq = cq,
		.recv_cq = cq,
		.cap = {.max_send_wr = 1, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1},
	};
	return rdma_create_qp(id, NULL, &attr) == 0;
}

static void destroy_id(struct rdma_cm_id *id)
{
	if (id->qp)
		rdma_destroy_qp(id);
	CHECK(rdma_destroy_id(id) == 0);
}

static struct rdma_cm_id *listen_on(const char *text, int backlog)
{
	struct rdma_cm_id *id = new_id(rdma_create_event_channel());
	CHECK(rdma_bind_addr(id, address(text)) == 0);
	CHECK(rdma_listen(id, backlog) == 0);
	return id;
}

/* start_connecting returns once the request is sent. No other event may be due on the channel. */
static struct rdma_cm_id *start_connecting(struct rdma_event_channel *channel, const char *to)
{
	struct rdma_cm_id *id = new_id(channel);
	CHECK(rdma_resolve_addr(id, NULL, address(to), TIMEOUT_MS) == 0);
	want_event(channel, RDMA_CM_EVENT_ADDR_RESOLVED);
	CHECK(rdma_resolve_route(id, TIMEOUT_MS) == 0);
	want_event(channel, RDMA_CM_EVENT_ROUTE_RESOLVED);
	CHECK(create_qp(id));
	struct rdma_conn_param param = {
		.private_data = "hello",
		.private_data_len = sizeof "hello",
	};
	CHECK(rdma_connect(id, &param) == 0);
	return id;
}

static struct rdma_cm_id *accept_one(struct rdma_event_channel *channel)
{
	struct rdma_cm_event event = want_event(channel, RDMA_CM_EVENT_CONNECT_REQUEST);
	CHECK(create_qp(event.id));
	CHECK(strcmp(event.param.conn.private_data, "hello") == 0);
	CHECK(rdma_accept(event.id, NULL) == 0);
	return event.id;
}

SCENARIO(cm_fails_as_linux_does)
{
	struct rdma_event_channel *channel = rdma_create_event_channel();
	struct rdma_cm_id *id = new_id(channel);
	struct rdma_cm_id *listener;
	struct rdma_cm_event event;
	struct rdma_cm_event *none;
	CHECK(rdma_bind_addr(id, address(getenv("PEER"))) < 0 && errno == EADDRNOTAVAIL);
	CHECK(rdma_resolve_addr(id, NULL, address("127.99.99.99"), TIMEOUT_MS) == 0);
	CHECK(want_event(channel, RDMA_CM_EVENT_ADDR_ERROR).status < 0);
	start_connecting(channel, getenv("PEER"));
	CHECK(want_event(channel, RDMA_CM_EVENT_REJECTED).status == NO_LISTENER);

	listener = listen_on(getenv("OWN"), 0);
	CHECK(rdma_bind_addr(new_id(channel), address(getenv("OWN"))) < 0 && errno == EADDRINUSE);
	start_connecting(channel, getenv("OWN"));
	event = want_event(listener->channel, RDMA_CM_EVENT_CONNECT_REQUEST);
	CHECK(rdma_reject(event.id, "no", sizeof "no") == 0);
	event = want_event(channel, RDMA_CM_EVENT_REJECTED);
	CHECK(event.status == BY_CONSUMER);
	CHECK(strcmp(event.param.conn.private_data, "no") == 0);

	/* A request that nobody has read ends with its listener. */
	start_connecting(channel, getenv("OWN"));
	CHECK(rdma_destroy_id(listener) == 0);
	CHECK(want_event(channel, RDMA_CM_EVENT_REJECTED).status == BY_CONSUMER);
	CHECK(fcntl(channel->fd, F_SETFL, O_NONBLOCK) == 0);
	CHECK(rdma_get_cm_event(channel, &none) < 0 && errno == EAGAIN);
}

SCENARIO(cm_destroying_a_connected_qp_ends_its_connection_once)
{
	struct rdma_cm_id *listener = listen_on("0.0.0.0", 0);
	struct rdma_cm_id *near = start_connecting(rdma_create_event_channel(), getenv("OWN"));
	struct rdma_cm_id *far = accept_one(listener->channel);
	want_event(near->channel, RDMA_CM_EVENT_ESTABLISHED);
	want_event(far->channel, RDMA_CM_EVENT_ESTABLISHED);
	CHECK(strcmp(ibv_get_device_name(far->verbs->device), "hca1") == 0);
	rdma_destroy_qp(far);
	want_event(near->channel, RDMA_CM_EVENT_DISCONNECTED);
	CHECK(rdma_disconnect(near) == 0);
	CHECK(rdma_disconnect(near) == 0);
	want_event(far->channel, RDMA_CM_EVENT_DISCONNECTED);
	want_event(far->channel, RDMA_CM_EVENT_TIMEWAIT_EXIT);
	want_event(near->channel, RDMA_CM_EVENT_TIMEWAIT_EXIT);
	destroy_id(far);
	CHECK(!is_readable(near->channel->fd));
	CHECK(!is_readable(listener->channel->fd));
}

SCENARIO(cm_a_killed_peer_disconnects)
{
	struct rdma_cm_id *listener = listen_on("0.0.0.0", 0);
	pid_t child = fork();
	if (child == 0)
		execlp("scenario", "scenario", "cm_connect_and_die", NULL);
	accept_one(listener->channel);
	want_event(listener->channel, RDMA_CM_EVENT_ESTABLISHED);
	want_event(listener->channel, RDMA_CM_EVENT_DISCONNECTED);
	CHECK(wait(NULL) == child);
}

SCENARIO(cm_connect_and_die)
{
	struct rdma_cm_id *id = start_connecting(rdma_create_event_channel(), getenv("OWN"));
	want_event(id->channel, RDMA_CM_EVENT_ESTABLISHED);
	raise(SIGKILL);
}

/* A thread that waits for an event. error is the errno of its call, or 0. */
static struct {
	struct rdma_event_channel *channel;
	pthread_t thread;
	_Atomic pid_t id;
	atomic_int error;
} waiter;

static void *wait_for_event(void *arg)
{
	struct rdma_cm_event *event;
	waiter.id = gettid();
	waiter.error = rdma_get_cm_event(waiter.channel, &event) ? errno : 0;
	return arg;
}

/* start_waiter returns once the thread waits. flags are those of the handler of SIGUSR1. */
static void start_waiter(int flags)
{
	waiter.id = 0;
	signals_counted = 0;
	count_signal(SIGUSR1, flags);
	CHECK(pthread_create(&waiter.thread, NULL, wait_for_event, NULL) == 0);
	await_system_call(&waiter.id, SYS_write); /* librdmacm asks for an event with a write */
	/* Calls are served in turn, so after this one the waiter's has been received. */
	destroy_id(new_id(waiter.channel));
}

SCENARIO(cm_event_reads_yield_restart_and_cancel)
{
	void *result;
	waiter.channel = rdma_create_event_channel();
	start_waiter(0);
	CHECK(pthread_kill(waiter.thread, SIGUSR1) == 0);
	CHECK(pthread_join(waiter.thread, NULL) == 0);
	CHECK(waiter.error == EINTR);

	start_waiter(0);
	CHECK(pthread_cancel(waiter.thread) == 0);
	CHECK(pthread_join(waiter.thread, &result) == 0);
	CHECK(result == PTHREAD_CANCELED);

	start_waiter(SA_RESTART);
	CHECK(pthread_kill(waiter.thread, SIGUSR1) == 0);
	while (signals_counted == 0)
		sched_yield();
	struct rdma_cm_id *id = new_id(waiter.channel);
	CHECK(rdma_resolve_addr(id, NULL, address(getenv("PEER")), TIMEOUT_MS) == 0);
	CHECK(pthread_join(waiter.thread, NULL) == 0);
	CHECK(waiter.error == 0);
}

/* cm_serve accepts and ends connections until it is killed. */
SCENARIO(cm_serve)
{
	struct rdma_event_channel *channel = listen_on("0.0.0.0", 0)->channel;
	for (;;) {
		struct rdma_cm_event event = next_event(channel);
		if (event.event == RDMA_CM_EVENT_CONNECT_REQUEST) {
			/* Accepting fails if the client has died meanwhile. */
			if (!create_qp(event.id) || rdma_accept(event.id, NULL) != 0)
				destroy_id(event.id);
		} else if (event.event != RDMA_CM_EVENT_ESTABLISHED) {
			destroy_id(event.id);
		}
	}
}

static double seconds_now(void)
{
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return (double)t.tv_sec + (double)t.tv_nsec / 1e9;
}

/* cm_cycle makes and ends COUNT connections to cm_serve, AT_ONCE at a time, and prints the rate. */
SCENARIO(cm_cycle)
{
	int total = atoi(getenv("COUNT"));
	int at_once = atoi(getenv("AT_ONCE"));
	struct rdma_cm_id **ids = calloc((size_t)at_once, sizeof *ids);
	struct rdma_event_channel *channel = rdma_create_event_channel();
	double start = seconds_now();
	for (int done = 0; done < total; done += at_once) {
		for (int i = 0; i < at_once; i++) {
			ids[i] = start_connecting(channel, getenv("PEER"));
			want_event(channel, RDMA_CM_EVENT_ESTABLISHED);
		}
		for (int i = 0; i < at_once; i++) {
			CHECK(rdma_disconnect(ids[i]) == 0);
			want_event(channel, RDMA_CM_EVENT_DISCONNECTED);
			destroy_id(ids[i]);
		}
	}
	printf("%.0f cycles a second\n", total / (seconds_now() - start));
}

/* tcp_serve is cm_serve for TCP. Its reply stands for the CM's REP. */
static void tcp_serve(int listener)
{
	for (;;) {
		char request[sizeof "hello"];
		int fd = accept(listener, NULL, NULL);
		CHECK(fd >= 0);
		CHECK(recv(fd, request, sizeof request, MSG_WAITALL) == sizeof request);
		CHECK(write(fd, "y", 1) == 1);
		CHECK(read(fd, request, sizeof request) == 0);
		CHECK(close(fd) == 0);
	}
}

/* tcp_connect_and_end waits for the server twice, as cm_cycle does: to be accepted, and to have ended. */
static void tcp_connect_and_end(const struct sockaddr_in *server)
{
	char reply;
	int fd = socket(AF_INET, SOCK_STREAM, 0);
	CHECK(fd >= 0);
	CHECK(connect(fd, (const struct sockaddr *)server, sizeof *server) == 0);
	CHECK(write(fd, "hello", sizeof "hello") == sizeof "hello");
	CHECK(read(fd, &reply, 1) == 1);
	CHECK(shutdown(fd, SHUT_WR) == 0);
	CHECK(read(fd, &reply, 1) == 0);
	CHECK(close(fd) == 0);
}

/* tcp_cycle is cm_cycle with TCP on loopback, one connection at a time. It starts its own server. */
SCENARIO(tcp_cycle)
{
	int total = atoi(getenv("COUNT"));
	struct sockaddr_in server = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
	socklen_t size = sizeof server;
	int listener = socket(AF_INET, SOCK_STREAM, 0);
	CHECK(bind(listener, (struct sockaddr *)&server, size) == 0);
	CHECK(getsockname(listener, (struct sockaddr *)&server, &size) == 0);
	CHECK(listen(listener, 1) == 0);
	pid_t child = fork();
	CHECK(child >= 0);
	if (child == 0)
		tcp_serve(listener);

	double start = seconds_now();
	for (int done = 0; done < total; done++)
		tcp_connect_and_end(&server);
	printf("%.0f cycles a second\n", total / (seconds_now() - start));
	CHECK(kill(child, SIGKILL) == 0);
	CHECK(wait(NULL) == child);
}
