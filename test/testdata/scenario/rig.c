#include "rig.h"

#include <poll.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/time.h>

struct scenario {
	const char *name;
	void (*run)(void);
	struct scenario *next;
};

static struct scenario *scenarios;

void add_scenario(const char *name, void (*run)(void))
{
	struct scenario *s = malloc(sizeof *s);
	CHECK(s);
	*s = (struct scenario){.name = name, .run = run, .next = scenarios};
	scenarios = s;
}

int main(int argc, char **argv)
{
	for (struct scenario *s = scenarios; argc == 2 && s; s = s->next) {
		if (strcmp(argv[1], s->name) == 0) {
			s->run();
			return 0;
		}
	}
	fprintf(stderr, "no such scenario\n");
	return 2;
}

unsigned number_from_environment(const char *name, unsigned otherwise)
{
	const char *text = getenv(name);
	return text ? (unsigned)atoi(text) : otherwise;
}

struct ibv_context *open_adapter(const char *name)
{
	struct ibv_context *context = NULL;
	struct ibv_device **all = ibv_get_device_list(NULL);
	CHECK(all);
	for (struct ibv_device **device = all; *device; device++)
		if (strcmp(ibv_get_device_name(*device), name) == 0)
			context = ibv_open_device(*device);
	ibv_free_device_list(all);
	CHECK(context);
	return context;
}

struct end open_end(const char *adapter, enum ibv_qp_type type)
{
	struct end e = {
		.context = open_adapter(adapter),
		.timeout = 10,
		.mtu = IBV_MTU_1024,
		.psn = 0xfffff0, /* so that it soon wraps round */
		.gid_index = number_from_environment("GID_INDEX", 3),
	};
	e.buffer = mmap(NULL, BUFFER_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	e.channel = ibv_create_comp_channel(e.context);
	CHECK(e.channel);
	e.pd = ibv_alloc_pd(e.context);
	CHECK(e.pd);
	e.mr = ibv_reg_mr(e.pd, e.buffer, BUFFER_SIZE, ALL_RIGHTS);
	CHECK(e.mr);
	e.cq = ibv_create_cq(e.context, 4 * DEPTH, NULL, e.channel, 0);
	CHECK(e.cq);
	return add_qp(e, type);
}

void add_srq(struct end *e, uint32_t depth)
{
	struct ibv_srq_init_attr attr = {.attr = {.max_wr = depth, .max_sge = 1}};
	e->srq = ibv_create_srq(e->pd, &attr);
	CHECK(e->srq);
}

struct end add_qp(struct end e, enum ibv_qp_type type)
{
	struct ibv_qp_init_attr attr = {
		.qp_type = type,
		.send_cq = e.cq,
		.recv_cq = e.cq,
		.srq = e.srq,
		.cap.max_send_wr = DEPTH,
		.cap.max_recv_wr = DEPTH,
		.cap.max_send_sge = 4,
		.cap.max_recv_sge = 4,
		.cap.max_inline_data = 64,
	};
	e.qp = ibv_create_qp(e.pd, &attr);
	CHECK(e.qp);
	return e;
}

struct ibv_qp_ex *use_extended_qp(struct end *e)
{
	struct ibv_qp_init_attr_ex attr = {
		.qp_type = IBV_QPT_RC,
		.send_cq = e->cq,
		.recv_cq = e->cq,
		.cap.max_send_wr = 4,
		.cap.max_recv_wr = 4,
		.cap.max_send_sge = 4,
		.cap.max_recv_sge = 4,
		.cap.max_inline_data = 64,
		.sq_sig_all = 1,
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
		.pd = e->pd,
		.send_ops_flags = IBV_QP_EX_WITH_SEND,
	};
	e->qp = ibv_create_qp_ex(e->context, &attr);
	CHECK(e->qp);
	return ibv_qp_to_qp_ex(e->qp);
}

void close_end(struct end *e)
{
	CHECK(ibv_destroy_qp(e->qp) == 0);
	CHECK(ibv_destroy_cq(e->cq) == 0);
	CHECK(ibv_dereg_mr(e->mr) == 0);
	CHECK(ibv_dealloc_pd(e->pd) == 0);
	CHECK(ibv_destroy_comp_channel(e->channel) == 0);
	CHECK(ibv_close_device(e->context) == 0);
	munmap(e->buffer, BUFFER_SIZE);
}

bool is_roce(const struct end *e)
{
	struct ibv_port_attr port;
	CHECK(ibv_query_port(e->context, 1, &port) == 0);
	return port.link_layer == IBV_LINK_LAYER_ETHERNET;
}

struct address address_of(const struct end *e)
{
	struct ibv_port_attr port;
	CHECK(ibv_query_port(e->context, 1, &port) == 0);
	struct address own = {
		.lid = port.lid,
		.qpn = e->qp->qp_num,
		.rkey = e->mr->rkey,
		.buffer = (uintptr_t)e->buffer,
	};
	if (port.link_layer == IBV_LINK_LAYER_ETHERNET)
		CHECK(ibv_query_gid(e->context, 1, e->gid_index, &own.gid) == 0);
	return own;
}

struct ibv_ah_attr path_to(const struct end *e, struct address peer)
{
	struct ibv_ah_attr path = {.dlid = peer.lid, .port_num = 1};
	if (peer.gid.global.interface_id != 0) {
		path.is_global = 1;
		path.grh.dgid = peer.gid;
		path.grh.sgid_index = e->gid_index;
		path.grh.hop_limit = 64;
	}
	return path;
}

void connect_to(struct end *e, struct address peer)
{
	struct ibv_qp_attr attr = {
		.port_num = 1,
		.pkey_index = e->pkey_index,
		.qp_access_flags = ALL_RIGHTS,
		.qkey = QKEY,
		.path_mtu = e->mtu,
		.ah_attr = path_to(e, peer),
		.dest_qp_num = peer.qpn,
		.rq_psn = e->psn,
		.sq_psn = e->psn,
		.max_rd_atomic = 4,
		.max_dest_rd_atomic = 4,
		.min_rnr_timer = 1,
		.timeout = e->timeout,
		.retry_cnt = 7,
		.rnr_retry = 7,
	};
	int to_init = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT;
	int to_rtr = IBV_QP_STATE;
	int to_rts = IBV_QP_STATE | IBV_QP_SQ_PSN;
	if (e->qp->qp_type == IBV_QPT_UD) {
		to_init |= IBV_QP_QKEY;
	} else {
		to_init |= IBV_QP_ACCESS_FLAGS;
		to_rtr |= IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
	}
	if (e->qp->qp_type == IBV_QPT_RC) {
		to_rtr |= IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
		to_rts |= IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
			  IBV_QP_MAX_QP_RD_ATOMIC;
	}

	attr.qp_state = IBV_QPS_INIT;
	CHECK(ibv_modify_qp(e->qp, &attr, to_init) == 0);
	attr.qp_state = IBV_QPS_RTR;
	CHECK(ibv_modify_qp(e->qp, &attr, to_rtr) == 0);
	attr.qp_state = IBV_QPS_RTS;
	CHECK(ibv_modify_qp(e->qp, &attr, to_rts) == 0);
	e->peer = peer;
}

void connect_pair(struct end *a, struct end *b)
{
	connect_to(a, address_of(b));
	connect_to(b, address_of(a));
}

void open_busy_pair(struct end *a, struct end *b, enum ibv_qp_type type, int messages)
{
	*a = open_end("hca0", type);
	*b = open_end("hca1", type);
	connect_pair(a, b);
	for (int i = 0; i < messages; i++)
		exchange(a, b);
}

void await_engine(struct end *e)
{
	CHECK(ibv_dealloc_pd(ibv_alloc_pd(e->context)) == 0);
}

void move_to(struct end *e, enum ibv_qp_state state)
{
	struct ibv_qp_attr attr = {.qp_state = state};
	CHECK(ibv_modify_qp(e->qp, &attr, IBV_QP_STATE) == 0);
}

enum ibv_qp_state state_of(const struct end *e)
{
	struct ibv_qp_attr attr;
	struct ibv_qp_init_attr init;
	CHECK(ibv_query_qp(e->qp, &attr, IBV_QP_STATE, &init) == 0);
	return attr.qp_state;
}

struct ibv_sge sge_of(const struct end *e, size_t offset, uint32_t length)
{
	return (struct ibv_sge){
		.addr = (uintptr_t)e->buffer + offset,
		.length = length,
		.lkey = e->mr->lkey,
	};
}

int post_send(struct end *e, enum ibv_wr_opcode opcode, uint64_t id, size_t offset, uint32_t length)
{
	struct ibv_sge sge = sge_of(e, offset, length);
	struct ibv_send_wr wr = {
		.wr_id = id,
		.sg_list = &sge,
		.num_sge = 1,
		.opcode = opcode,
		.send_flags = IBV_SEND_SIGNALED,
		.imm_data = (uint32_t)id,
		.wr.rdma = {.remote_addr = e->peer.buffer + offset, .rkey = e->peer.rkey},
	};
	struct ibv_send_wr *bad;
	return ibv_post_send(e->qp, &wr, &bad);
}

void post_receive(struct end *e, uint64_t id, size_t offset, uint32_t length)
{
	struct ibv_sge sge = sge_of(e, offset, length);
	struct ibv_recv_wr wr = {.wr_id = id, .sg_list = &sge, .num_sge = 1};
	struct ibv_recv_wr *bad;
	if (e->srq)
		CHECK(ibv_post_srq_recv(e->srq, &wr, &bad) == 0);
	else
		CHECK(ibv_post_recv(e->qp, &wr, &bad) == 0);
}

struct ibv_wc await_completion(struct end *e)
{
	struct ibv_wc wc;
	while (ibv_poll_cq(e->cq, 1, &wc) == 0)
		sched_yield();
	return wc;
}

enum ibv_wc_status post_and_wait(struct end *e, enum ibv_wr_opcode opcode, size_t offset,
				 uint32_t length)
{
	CHECK(post_send(e, opcode, 0, offset, length) == 0);
	return await_completion(e).status;
}

struct ibv_send_wr increment_request(const struct end *e, size_t counter_offset, struct ibv_sge *old_value)
{
	return (struct ibv_send_wr){
		.opcode = IBV_WR_ATOMIC_FETCH_AND_ADD,
		.sg_list = old_value,
		.num_sge = 1,
		.wr.atomic.remote_addr = e->peer.buffer + counter_offset,
		.wr.atomic.compare_add = 1,
		.wr.atomic.rkey = e->peer.rkey,
	};
}

enum ibv_wc_status increment(struct end *e, size_t counter_offset, size_t old_value_offset)
{
	struct ibv_sge old_value = sge_of(e, old_value_offset, 8);
	struct ibv_send_wr wr = increment_request(e, counter_offset, &old_value);
	struct ibv_send_wr *bad;
	wr.send_flags = IBV_SEND_SIGNALED;
	CHECK(ibv_post_send(e->qp, &wr, &bad) == 0);
	return await_completion(e).status;
}

void post_datagram(struct end *e, struct ibv_ah *path, uint32_t length)
{
	struct ibv_sge sge = sge_of(e, 0, length);
	struct ibv_send_wr wr = {
		.opcode = IBV_WR_SEND,
		.send_flags = IBV_SEND_SIGNALED,
		.sg_list = &sge,
		.num_sge = 1,
		.wr.ud = {.ah = path, .remote_qpn = e->peer.qpn, .remote_qkey = QKEY},
	};
	struct ibv_send_wr *bad;
	CHECK(ibv_post_send(e->qp, &wr, &bad) == 0);
}

void exchange(struct end *a, struct end *b)
{
	/* It keeps to the end of the buffers, and to ids that the scenarios do not use. */
	enum { LENGTH = 8, OFFSET = BUFFER_SIZE - LENGTH, RECEIVE_ID = 77, SEND_ID = 78 };
	post_receive(b, RECEIVE_ID, OFFSET, LENGTH);
	CHECK(post_send(a, IBV_WR_SEND, SEND_ID, OFFSET, LENGTH) == 0);
	struct ibv_wc received = await_completion(b);
	struct ibv_wc sent = await_completion(a);
	CHECK(received.status == IBV_WC_SUCCESS && received.wr_id == RECEIVE_ID);
	CHECK(sent.status == IBV_WC_SUCCESS && sent.wr_id == SEND_ID);
}

enum ibv_event_type await_async_event(struct end *e)
{
	struct ibv_async_event event;
	CHECK(ibv_get_async_event(e->context, &event) == 0);
	ibv_ack_async_event(&event);
	return event.event_type;
}

struct ibv_cq *await_cq_event(struct end *e)
{
	struct ibv_cq *cq;
	void *cq_context;
	CHECK(ibv_get_cq_event(e->channel, &cq, &cq_context) == 0);
	ibv_ack_cq_events(cq, 1);
	return cq;
}

bool is_readable(int fd)
{
	struct pollfd wanted = {.fd = fd, .events = POLLIN};
	int ready = poll(&wanted, 1, 0);
	CHECK(ready >= 0);
	return ready == 1;
}

bool all_bytes_are(const unsigned char *bytes, size_t count, unsigned char value)
{
	return bytes[0] == value && memcmp(bytes, bytes + 1, count - 1) == 0;
}

void keep_to_one_core(void)
{
	cpu_set_t one;
	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	CHECK(sched_setaffinity(0, sizeof one, &one) == 0);
}

atomic_int signals_counted;

static void on_signal(int number)
{
	(void)number;
	signals_counted++;
}

void count_signal(int number, int flags)
{
	struct sigaction action = {.sa_handler = on_signal, .sa_flags = flags};
	CHECK(sigaction(number, &action, NULL) == 0);
}

void start_interval_timer(suseconds_t microseconds)
{
	struct itimerval timer = {
		.it_interval.tv_usec = microseconds,
		.it_value.tv_usec = microseconds,
	};
	CHECK(setitimer(ITIMER_REAL, &timer, NULL) == 0);
}

/* system_call_of returns the number of the call that a thread is blocked in, or -1. */
static long system_call_of(pid_t thread)
{
	char path[64];
	snprintf(path, sizeof path, "/proc/self/task/%d/syscall", thread);
	FILE *file = fopen(path, "r");
	if (!file)
		return -1;
	long number;
	if (fscanf(file, "%ld", &number) != 1)
		number = -1;
	fclose(file);
	return number;
}

void await_system_call(_Atomic pid_t *thread, long wanted)
{
	while (system_call_of(*thread) != wanted)
		sched_yield();
}

void notify_other(int socket)
{
	CHECK(write(socket, "", 1) == 1);
}

void await_other(int socket)
{
	char byte;
	CHECK(read(socket, &byte, 1) == 1);
}

/* connect_to_other swaps addresses over a socket, and returns once both QPs are in RTS. */
static void connect_to_other(struct end *e, int socket)
{
	struct address own = address_of(e);
	struct address peer;
	CHECK(write(socket, &own, sizeof own) == sizeof own);
	CHECK(read(socket, &peer, sizeof peer) == sizeof peer);
	connect_to(e, peer);
	notify_other(socket);
	await_other(socket);
}

struct partner start_partner(struct end *e, void (*run)(struct end *e, int socket))
{
	enum { CHILD, PARENT };
	int sockets[2];
	CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0);
	pid_t pid = fork();
	if (pid == 0) {
		close(sockets[PARENT]);
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		struct end own = open_end("hca1", IBV_QPT_RC);
		connect_to_other(&own, sockets[CHILD]);
		run(&own, sockets[CHILD]);
		_exit(0);
	}
	close(sockets[CHILD]);
	connect_to_other(e, sockets[PARENT]);
	return (struct partner){.pid = pid, .socket = sockets[PARENT]};
}

void finish_partner(struct partner p, int want_status)
{
	int status;
	CHECK(waitpid(p.pid, &status, 0) == p.pid);
	CHECK(status == want_status);
	close(p.socket);
}

void write_until_refused(struct end *e, int socket)
{
	(void)socket;
	memset(e->buffer, 1, BUFFER_SIZE);
	uint32_t length = getpid() % 2 ? 64 : BUFFER_SIZE / 2;
	enum ibv_wc_status status;
	do
		status = post_and_wait(e, IBV_WR_RDMA_WRITE, 0, length);
	while (status == IBV_WC_SUCCESS);
	CHECK(status == IBV_WC_REM_ACCESS_ERR);
}

void await_writes(struct end *e)
{
	volatile unsigned char *first = e->buffer;
	for (int i = 0; i < 5; i++) {
		*first = 0;
		while (*first == 0)
			sched_yield();
	}
}
