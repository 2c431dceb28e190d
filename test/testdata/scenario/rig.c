#include "rig.h"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/socket.h>

static struct scenario {
	const char *name;
	void (*run)(void);
	struct scenario *next;
} *scenarios;

void add_scenario(const char *name, void (*run)(void))
{
	struct scenario *s = malloc(sizeof *s);
	CHECK(s);
	*s = (struct scenario){name, run, scenarios};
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

struct end open_end(const char *adapter, enum ibv_qp_type type)
{
	struct end e = {.timeout = 10, .mtu = IBV_MTU_1024, .psn = 0xfffff0};
	struct ibv_device **all = ibv_get_device_list(NULL);
	CHECK(all);
	for (struct ibv_device **d = all; *d; d++)
		if (strcmp(ibv_get_device_name(*d), adapter) == 0)
			e.context = ibv_open_device(*d);
	ibv_free_device_list(all);
	CHECK(e.context);
	e.buffer = mmap(NULL, BUFFER_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	CHECK(e.channel = ibv_create_comp_channel(e.context));
	CHECK(e.pd = ibv_alloc_pd(e.context));
	CHECK(e.mr = ibv_reg_mr(e.pd, e.buffer, BUFFER_SIZE, ALL_RIGHTS));
	CHECK(e.cq = ibv_create_cq(e.context, 4 * DEPTH, NULL, e.channel, 0));
	return add_qp(e, type);
}

struct end add_qp(struct end e, enum ibv_qp_type type)
{
	struct ibv_qp_init_attr attr = {.send_cq = e.cq, .recv_cq = e.cq, .srq = e.srq, .qp_type = type, .cap = {DEPTH, DEPTH, 4, 4, 64}};
	CHECK(e.qp = ibv_create_qp(e.pd, &attr));
	return e;
}

void close_end(struct end *e)
{
	CHECK(ibv_destroy_qp(e->qp) == 0 && ibv_destroy_cq(e->cq) == 0 && ibv_dereg_mr(e->mr) == 0);
	CHECK(ibv_dealloc_pd(e->pd) == 0 && ibv_destroy_comp_channel(e->channel) == 0 && ibv_close_device(e->context) == 0);
	munmap(e->buffer, BUFFER_SIZE);
}

struct address address_of(const struct end *e)
{
	struct ibv_port_attr port;
	CHECK(ibv_query_port(e->context, 1, &port) == 0);
	return (struct address){port.lid, e->qp->qp_num, e->mr->rkey, (uintptr_t)e->buffer};
}

void connect_to(struct end *e, struct address peer)
{
	struct ibv_qp_attr a = {
		.port_num = 1, .pkey_index = e->pkey_index, .qp_access_flags = ALL_RIGHTS, .qkey = QKEY, .path_mtu = e->mtu,
		.ah_attr = {.dlid = peer.lid, .port_num = 1}, .dest_qp_num = peer.qpn, .rq_psn = e->psn, .sq_psn = e->psn,
		.max_rd_atomic = 4, .max_dest_rd_atomic = 4, .min_rnr_timer = 1, .timeout = e->timeout, .retry_cnt = 7, .rnr_retry = 7,
	};
	int masks[] = {IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY, 0, IBV_QP_SQ_PSN};
	if (e->qp->qp_type != IBV_QPT_UD) {
		masks[0] ^= IBV_QP_QKEY | IBV_QP_ACCESS_FLAGS;
		masks[1] |= IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
	}
	if (e->qp->qp_type == IBV_QPT_RC) {
		masks[1] |= IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
		masks[2] |= IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
	}
	for (a.qp_state = IBV_QPS_INIT; a.qp_state <= IBV_QPS_RTS; a.qp_state++)
		CHECK(ibv_modify_qp(e->qp, &a, IBV_QP_STATE | masks[a.qp_state - IBV_QPS_INIT]) == 0);
	e->peer = peer;
}

void connect_pair(struct end *a, struct end *b)
{
	connect_to(a, address_of(b));
	connect_to(b, address_of(a));
}

void move_to(struct end *e, enum ibv_qp_state state)
{
	CHECK(ibv_modify_qp(e->qp, &(struct ibv_qp_attr){.qp_state = state}, IBV_QP_STATE) == 0);
}

enum ibv_qp_state state_of(const struct end *e)
{
	struct ibv_qp_attr attr;
	CHECK(ibv_query_qp(e->qp, &attr, IBV_QP_STATE, &(struct ibv_qp_init_attr){0}) == 0);
	return attr.qp_state;
}

int post_send(struct end *e, enum ibv_wr_opcode opcode, uint64_t id, size_t offset, uint32_t length)
{
	struct ibv_sge sge = {(uintptr_t)e->buffer + offset, length, e->mr->lkey};
	struct ibv_send_wr *bad, wr = {
		.wr_id = id, .sg_list = &sge, .num_sge = 1, .opcode = opcode, .send_flags = IBV_SEND_SIGNALED,
		.imm_data = (uint32_t)id, .wr.rdma = {e->peer.buffer + offset, e->peer.rkey},
	};
	return ibv_post_send(e->qp, &wr, &bad);
}

void post_receive(struct end *e, uint64_t id, size_t offset, uint32_t length)
{
	struct ibv_sge sge = {(uintptr_t)e->buffer + offset, length, e->mr->lkey};
	struct ibv_recv_wr *bad, wr = {.wr_id = id, .sg_list = &sge, .num_sge = 1};
	CHECK((e->srq ? ibv_post_srq_recv(e->srq, &wr, &bad) : ibv_post_recv(e->qp, &wr, &bad)) == 0);
}

struct ibv_wc await_completion(struct end *e)
{
	struct ibv_wc wc;
	while (ibv_poll_cq(e->cq, 1, &wc) == 0)
		sched_yield();
	return wc;
}

void exchange(struct end *a, struct end *b)
{
	post_receive(b, 77, BUFFER_SIZE - 8, 8);
	CHECK(post_send(a, IBV_WR_SEND, 78, BUFFER_SIZE - 8, 8) == 0);
	struct ibv_wc received = await_completion(b), sent = await_completion(a);
	CHECK(received.status == IBV_WC_SUCCESS && received.wr_id == 77 && sent.status == IBV_WC_SUCCESS && sent.wr_id == 78);
}

enum ibv_event_type await_async_event(struct end *e)
{
	struct ibv_async_event event;
	CHECK(ibv_get_async_event(e->context, &event) == 0);
	ibv_ack_async_event(&event);
	return event.event_type;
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

static void connect_to_other(struct end *e, int socket)
{
	struct address own = address_of(e), peer;
	CHECK(write(socket, &own, sizeof own) == sizeof own && read(socket, &peer, sizeof peer) == sizeof peer);
	connect_to(e, peer);
	notify_other(socket);
	await_other(socket);
}

struct partner start_partner(struct end *e, void (*run)(struct end *e, int socket))
{
	int sockets[2];
	CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0);
	pid_t pid = fork();
	close(sockets[pid == 0]);
	if (pid == 0) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		struct end own = open_end("hca1", IBV_QPT_RC);
		connect_to_other(&own, sockets[0]);
		run(&own, sockets[0]);
		_exit(0);
	}
	connect_to_other(e, sockets[1]);
	return (struct partner){pid, sockets[1]};
}

void finish_partner(struct partner p, int want_status)
{
	int status;
	CHECK(waitpid(p.pid, &status, 0) == p.pid && status == want_status);
	close(p.socket);
}
