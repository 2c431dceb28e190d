/* Does what RDMA programs do, through the machine's libibverbs, for `verbena doctor`. It prints a
 * line for each step that has worked, and the reason for a failure to standard error. */
#include <dlfcn.h>
#include <errno.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "verbs.h"

/* The exit status that says that there is no libibverbs, as package probe has it. */
#define NO_LIBRARY 3

#define PORT 1
#define BUFFER_SIZE (64 << 10)
#define RIGHTS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ)

static void *libibverbs;

__attribute__((noreturn, format(printf, 1, 2))) static void fail(const char *format, ...)
{
	va_list values;
	va_start(values, format);
	vfprintf(stderr, format, values);
	va_end(values);
	exit(1);
}

static void *find_function(const char *name)
{
	void *function = dlsym(libibverbs, name);
	if (!function)
		fail("%s", dlerror());
	return function;
}

static void *check_object(const char *function, void *object)
{
	if (!object)
		fail("%s: %m", function);
	return object;
}

static void check_status(const char *function, int error)
{
	if (error)
		fail("%s: %s", function, strerror(error));
}

/* CALL calls a function of libibverbs. MAKE is for those that return an object, and DO for
 * those that return an error. */
#define CALL(function, ...) ((__typeof__(function) *)find_function(#function))(__VA_ARGS__)
#define MAKE(function, ...) check_object(#function, CALL(function, __VA_ARGS__))
#define DO(function, ...) check_status(#function, CALL(function, __VA_ARGS__))

/* One end of the connection. */
struct end {
	struct ibv_context *context;
	struct ibv_cq *cq;
	struct ibv_mr *mr;
	struct ibv_qp *qp;
	struct ibv_port_attr port;
	unsigned char buffer[BUFFER_SIZE];
};

static void create_qp(struct end *e)
{
	struct ibv_pd *pd = MAKE(ibv_alloc_pd, e->context);
	e->mr = MAKE(ibv_reg_mr, pd, e->buffer, sizeof e->buffer, RIGHTS);
	e->cq = MAKE(ibv_create_cq, e->context, 4, NULL, NULL, 0);
	struct ibv_qp_init_attr init = {
		.send_cq = e->cq,
		.recv_cq = e->cq,
		.cap = {.max_send_wr = 2, .max_recv_wr = 2, .max_send_sge = 1, .max_recv_sge = 1},
		.qp_type = IBV_QPT_RC,
		.sq_sig_all = 1,
	};
	e->qp = MAKE(ibv_create_qp, pd, &init);
	DO(ibv_query_port, e->context, PORT, &e->port);
}

static void connect_to(const struct end *e, const struct end *peer)
{
	struct ibv_qp_attr attr = {
		.port_num = PORT, .qp_access_flags = RIGHTS, .path_mtu = IBV_MTU_1024,
		.ah_attr = {.dlid = peer->port.lid, .port_num = PORT}, .dest_qp_num = peer->qp->qp_num,
		.max_rd_atomic = 1, .max_dest_rd_atomic = 1, .min_rnr_timer = 12, .timeout = 14, .retry_cnt = 7,
	};
	attr.qp_state = IBV_QPS_INIT;
	DO(ibv_modify_qp, e->qp, &attr, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
	attr.qp_state = IBV_QPS_RTR;
	DO(ibv_modify_qp, e->qp, &attr,
	   IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
		   IBV_QP_MIN_RNR_TIMER);
	attr.qp_state = IBV_QPS_RTS;
	DO(ibv_modify_qp, e->qp, &attr,
	   IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
		   IBV_QP_MAX_QP_RD_ATOMIC);
}

static void await_completion(const struct end *e)
{
	enum { TIMEOUT_S = 10 };
	time_t deadline = time(NULL) + TIMEOUT_S;
	struct ibv_wc wc;
	while (e->context->poll_cq(e->cq, 1, &wc) < 1) {
		if (time(NULL) > deadline)
			fail("a request has not completed in %d s", TIMEOUT_S);
		sched_yield();
	}
	if (wc.status != 0)
		fail("a request has completed with \"%s\"", CALL(ibv_wc_status_str, wc.status));
}

static struct ibv_sge span(const struct end *e, uint32_t length)
{
	return (struct ibv_sge){.addr = (uintptr_t)e->buffer, .length = length, .lkey = e->mr->lkey};
}

/* transfer fills the two buffers differently, and has one request make them alike. */
static void transfer(struct end *e, struct end *peer, enum ibv_wr_opcode opcode, uint32_t length)
{
	struct end *source = opcode == IBV_WR_RDMA_READ ? peer : e;
	struct end *target = opcode == IBV_WR_RDMA_READ ? e : peer;
	for (uint32_t i = 0; i < length; i++) {
		source->buffer[i] = (unsigned char)random();
		target->buffer[i] = (unsigned char)~source->buffer[i];
	}
	if (opcode == IBV_WR_SEND) {
		struct ibv_sge room = span(peer, length);
		struct ibv_recv_wr receive = {.sg_list = &room, .num_sge = 1};
		struct ibv_recv_wr *bad;
		check_status("ibv_post_recv", peer->context->post_recv(peer->qp, &receive, &bad));
	}
	struct ibv_sge data = span(e, length);
	struct ibv_send_wr request = {
		.sg_list = &data, .num_sge = 1, .opcode = opcode,
		.remote_addr = (uintptr_t)peer->buffer, .rkey = peer->mr->rkey,
	};
	struct ibv_send_wr *bad;
	check_status("ibv_post_send", e->context->post_send(e->qp, &request, &bad));
	await_completion(e);
	if (opcode == IBV_WR_SEND)
		await_completion(peer);
	if (memcmp(source->buffer, target->buffer, length) != 0)
		fail("%u bytes have not arrived as they were sent", length);
}

/* The first requests go through the engine, which then grants the direct path if there is one. */
static void move_data(struct end *a, struct end *b)
{
	for (uint32_t length = 1; length <= BUFFER_SIZE; length *= 16) {
		transfer(a, b, IBV_WR_SEND, length);
		transfer(a, b, IBV_WR_RDMA_WRITE, length);
		transfer(a, b, IBV_WR_RDMA_READ, length);
	}
}

int main(int argc, char **argv)
{
	if (argc > 1 && strcmp(argv[1], "--exit") == 0) /* the caller only wants to know that it starts */
		return 0;
	setlinebuf(stdout);
	libibverbs = dlopen("libibverbs.so.1", RTLD_NOW);
	if (!libibverbs)
		return NO_LIBRARY;

	int count;
	struct ibv_device **devices = MAKE(ibv_get_device_list, &count);
	if (count < 2)
		fail("libibverbs lists %d of the 2 adapters", count);
	Dl_info library;
	dladdr(find_function("ibv_get_device_list"), &library);
	printf("%s and %s, through %s\n", CALL(ibv_get_device_name, devices[0]), CALL(ibv_get_device_name, devices[1]),
	       library.dli_fname);

	static struct end a, b;
	a.context = MAKE(ibv_open_device, devices[0]);
	b.context = MAKE(ibv_open_device, devices[1]);
	puts("both adapters");

	create_qp(&a);
	create_qp(&b);
	connect_to(&a, &b);
	connect_to(&b, &a);
	printf("RC, from LID %u to LID %u\n", a.port.lid, b.port.lid);

	move_data(&a, &b);
	puts("sends, writes and reads of up to 64 KiB");
}
