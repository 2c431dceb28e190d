/* Work whose results must not depend on the path that it takes. */
#include <sched.h>

#include "rig.h"

static uint32_t random_below(uint32_t limit)
{
	return (uint32_t)random() % limit;
}

static bool coin_flip(void)
{
	return random_below(2);
}

static void print_completion(struct end *e)
{
	struct ibv_wc wc = await_completion(e);
	printf("%lu status %d op %d len %u imm %u ", wc.wr_id, wc.status, wc.opcode, wc.byte_len,
	       wc.imm_data);
	printf("qp %u src %u flags %u ", wc.qp_num, wc.src_qp, wc.wc_flags);
	printf("pkey %u slid %u sl %u bits %u\n", wc.pkey_index, wc.slid, wc.sl, wc.dlid_path_bits);
}

static void print_state(struct end *e)
{
	struct ibv_qp_attr attr;
	struct ibv_qp_init_attr init;
	CHECK(ibv_query_qp(e->qp, &attr, IBV_QP_SQ_PSN | IBV_QP_RQ_PSN, &init) == 0);
	uint64_t hash = 0;
	for (size_t i = 0; i < BUFFER_SIZE; i++)
		hash = hash * 31 + e->buffer[i];
	printf("state %d, PSNs %u and %u, memory %lx\n", attr.qp_state, attr.sq_psn, attr.rq_psn, hash);
}

enum { ELEMENTS = 3 };

/* scatter cuts a length into elements, each at a random place in its own third of the buffer. */
static void scatter(struct end *e, uint32_t length, struct ibv_sge sges[ELEMENTS])
{
	for (size_t i = 0; i < ELEMENTS; i++) {
		bool takes_the_rest = i == ELEMENTS - 1 || coin_flip();
		uint32_t part = takes_the_rest ? length : random_below(length + 1);
		sges[i] = sge_of(e, i * (BUFFER_SIZE / ELEMENTS) + random_below(4096), part);
		length -= part;
	}
}

static uint32_t random_length(void)
{
	static const uint32_t limits[] = {1, 64, 1025, 5000, 70000, 600000};
	return random_below(limits[random_below(LENGTH_OF(limits))]);
}

static enum ibv_wr_opcode random_opcode(enum ibv_qp_type type)
{
	static const enum ibv_wr_opcode opcodes[] = {
		IBV_WR_RDMA_WRITE,    IBV_WR_RDMA_WRITE_WITH_IMM, IBV_WR_SEND,
		IBV_WR_SEND_WITH_IMM, IBV_WR_RDMA_READ, /* only on RC */
	};
	size_t choices = type == IBV_QPT_RC ? LENGTH_OF(opcodes) : LENGTH_OF(opcodes) - 1;
	return opcodes[random_below(choices)];
}

static bool takes_a_receive(enum ibv_wr_opcode opcode)
{
	return opcode == IBV_WR_RDMA_WRITE_WITH_IMM || opcode == IBV_WR_SEND ||
	       opcode == IBV_WR_SEND_WITH_IMM;
}

/* make_atomic turns a request into an atomic on the start of b's buffer. A third of the compares
 * match. */
static void make_atomic(struct ibv_send_wr *wr, const struct end *a, const struct end *b)
{
	uint64_t id = wr->wr_id;
	wr->opcode = id % 20 == 5 ? IBV_WR_ATOMIC_FETCH_AND_ADD : IBV_WR_ATOMIC_CMP_AND_SWP;
	wr->wr.atomic.remote_addr = a->peer.buffer;
	wr->wr.atomic.compare_add = id % 3 ? id : *(uint64_t *)b->buffer;
	wr->wr.atomic.swap = id;
	wr->wr.atomic.rkey = a->peer.rkey;
}

/* random_request carries out one request from a to b, and prints its completions. */
static void random_request(struct end *a, struct end *b, uint64_t id)
{
	uint32_t length = random_length();
	struct ibv_sge from[ELEMENTS];
	struct ibv_send_wr wr = {
		.wr_id = id,
		.opcode = random_opcode(a->qp->qp_type),
		.sg_list = from,
		.num_sge = ELEMENTS,
		.imm_data = (uint32_t)random(),
		.wr.rdma = {.remote_addr = a->peer.buffer + random_below(4096), .rkey = a->peer.rkey},
	};
	if (a->qp->qp_type == IBV_QPT_RC && id % 10 == 5) {
		make_atomic(&wr, a, b);
		length = 8;
	} else if (length <= 64 && wr.opcode != IBV_WR_RDMA_READ && coin_flip()) {
		wr.send_flags |= IBV_SEND_INLINE;
	}
	/* Each request has at least one completion to wait for. */
	bool signalled = !takes_a_receive(wr.opcode) || coin_flip();
	if (signalled)
		wr.send_flags |= IBV_SEND_SIGNALED;
	scatter(a, length, from);

	if (takes_a_receive(wr.opcode)) {
		struct ibv_sge to[ELEMENTS];
		scatter(b, length + random_below(2), to);
		struct ibv_recv_wr receive = {.wr_id = id, .sg_list = to, .num_sge = ELEMENTS};
		struct ibv_recv_wr *bad;
		CHECK(ibv_post_recv(b->qp, &receive, &bad) == 0);
	}
	struct ibv_send_wr *bad;
	CHECK(ibv_post_send(a->qp, &wr, &bad) == 0);
	if (takes_a_receive(wr.opcode))
		print_completion(b);
	if (signalled)
		print_completion(a);
}

/* random_list posts a list of writes, which may overlap, and of which few are signalled. */
static void random_list(struct end *a)
{
	enum { MAX_WRITES = 50, AREA = 9999 };
	struct ibv_sge sges[MAX_WRITES];
	struct ibv_send_wr wrs[MAX_WRITES];
	uint32_t count = 1 + random_below(MAX_WRITES);
	int signalled = 0;
	for (uint32_t i = 0; i < count; i++) {
		bool last = i + 1 == count;
		uint32_t length = random_below(coin_flip() ? 64 : 3000);
		sges[i] = sge_of(a, random_below(AREA), length);
		wrs[i] = (struct ibv_send_wr){
			.wr_id = i,
			.next = last ? NULL : &wrs[i + 1],
			.opcode = IBV_WR_RDMA_WRITE,
			.sg_list = &sges[i],
			.num_sge = 1,
			.send_flags = length < 32 ? IBV_SEND_INLINE : 0,
			.wr.rdma.remote_addr = a->peer.buffer + random_below(AREA),
			.wr.rdma.rkey = a->peer.rkey,
		};
		if (last || random_below(20) == 0) {
			wrs[i].send_flags |= IBV_SEND_SIGNALED;
			signalled++;
		}
	}
	struct ibv_send_wr *bad;
	CHECK(ibv_post_send(a->qp, wrs, &bad) == 0);
	for (int i = 0; i < signalled; i++)
		print_completion(a);
}

/* random_datagram has a receive of two elements. The first mostly holds just the room for a GRH. */
static void random_datagram(struct end *a, struct end *b, struct ibv_ah *ah, uint32_t id)
{
	enum { MTU = 4096, GRH_SIZE = 40, SLOT = 5000 };
	struct ibv_sge to[] = {
		sge_of(b, id, id % 3 ? GRH_SIZE : 20 + id),
		sge_of(b, SLOT * id + 500, SLOT),
	};
	struct ibv_recv_wr receive = {.wr_id = id, .sg_list = to, .num_sge = LENGTH_OF(to)};
	struct ibv_recv_wr *bad_receive;
	CHECK(ibv_post_recv(b->qp, &receive, &bad_receive) == 0);

	struct ibv_sge from = sge_of(a, 0, random_below(MTU + 1));
	memset(a->buffer, (int)id, from.length);
	struct ibv_send_wr wr = {
		.wr_id = id,
		.opcode = id % 2 ? IBV_WR_SEND_WITH_IMM : IBV_WR_SEND,
		.sg_list = &from,
		.num_sge = 1,
		.send_flags = IBV_SEND_SIGNALED,
		.imm_data = id,
		.wr.ud = {.ah = ah, .remote_qpn = a->peer.qpn, .remote_qkey = QKEY},
	};
	struct ibv_send_wr *bad;
	CHECK(ibv_post_send(a->qp, &wr, &bad) == 0);
	print_completion(b);
	print_completion(a);
}

static void datagram_workload(void)
{
	struct end a = open_end("hca0", IBV_QPT_UD);
	struct end b = open_end("hca1", IBV_QPT_UD);
	connect_pair(&a, &b);
	for (uint8_t service_level = 0; service_level < 4; service_level++) {
		struct ibv_ah_attr path = path_to(&a, a.peer);
		path.sl = service_level;
		struct ibv_ah *ah = ibv_create_ah(a.pd, &path);
		for (uint32_t id = 0; id < 100; id++)
			random_datagram(&a, &b, ah, id);
		CHECK(ibv_destroy_ah(ah) == 0);
	}
	print_state(&a);
	print_state(&b);
}

static void connected_workload(enum ibv_qp_type type)
{
	struct end a = open_end("hca0", type);
	struct end b = open_end("hca1", type);
	connect_pair(&a, &b);
	for (size_t i = 0; i < BUFFER_SIZE; i++)
		a.buffer[i] = (unsigned char)random();
	for (uint64_t id = 0; id < 1000; id++) {
		if (coin_flip())
			random_request(&a, &b, id);
		else
			random_request(&b, &a, id);
	}
	for (int i = 0; i < 20; i++)
		random_list(&a);

	/* The last request fails, since it runs past the end of the buffer. */
	CHECK(post_send(&a, IBV_WR_RDMA_WRITE, 0, BUFFER_SIZE - 1, 2) == 0);
	print_completion(&a);
	print_state(&a);
	print_state(&b);
}

SCENARIO(print_a_mixed_workload)
{
	srandom(1);
	datagram_workload();
	connected_workload(IBV_QPT_RC);
	connected_workload(IBV_QPT_UC);
}

enum { THREADS = 4, SENDS_OF_EACH = 5000 };

struct sender {
	struct end end;
	uint32_t number;
	pthread_t thread;
};

/* How many more messages the senders may have outstanding. */
static atomic_int credits;

static void take_credit(void)
{
	while (atomic_fetch_sub(&credits, 1) <= 0) {
		credits++;
		sched_yield();
	}
}

/* send_many numbers its messages in their immediate data, from number * SENDS_OF_EACH on. */
static void *send_many(void *arg)
{
	struct sender *s = arg;
	for (uint32_t i = 0; i < SENDS_OF_EACH; i++) {
		take_credit();
		struct ibv_send_wr wr = {
			.opcode = IBV_WR_SEND_WITH_IMM,
			.imm_data = s->number * SENDS_OF_EACH + i,
		};
		struct ibv_send_wr *bad;
		while (ibv_post_send(s->end.qp, &wr, &bad) == ENOMEM)
			sched_yield();
	}
	return NULL;
}

/* Two threads post to each of two QPs, whose peers share an SRQ and a CQ, while keys come and go.
 * Each thread's messages arrive in order. */
SCENARIO(threads_share_queues)
{
	enum { RECEIVES = DEPTH / 2 };
	struct end a = open_end("hca0", IBV_QPT_RC);
	struct end b = open_end("hca1", IBV_QPT_RC);
	add_srq(&b, DEPTH);
	for (int i = 0; i < RECEIVES; i++)
		post_receive(&b, 0, 0, 0);
	credits = RECEIVES + 8; /* so that the receives sometimes run out */

	struct sender senders[THREADS];
	for (uint32_t i = 0; i < THREADS; i++) {
		if (i % 2 == 0) {
			a = add_qp(a, IBV_QPT_RC);
			b = add_qp(b, IBV_QPT_RC);
			connect_pair(&a, &b);
		}
		senders[i] = (struct sender){.end = a, .number = i};
		CHECK(pthread_create(&senders[i].thread, NULL, send_many, &senders[i]) == 0);
	}

	uint32_t received[THREADS] = {0};
	for (int i = 0; i < THREADS * SENDS_OF_EACH; i++) {
		struct ibv_wc wc = await_completion(&b);
		CHECK(wc.status == IBV_WC_SUCCESS);
		uint32_t sender = wc.imm_data / SENDS_OF_EACH;
		CHECK(wc.imm_data % SENDS_OF_EACH == received[sender]);
		received[sender]++;
		post_receive(&b, 0, 0, 0);
		credits++;
		if (i % 50 == 0)
			CHECK(ibv_dereg_mr(ibv_reg_mr(b.pd, b.buffer, 1, 0)) == 0);
	}
	for (int i = 0; i < THREADS; i++)
		pthread_join(senders[i].thread, NULL);
}
