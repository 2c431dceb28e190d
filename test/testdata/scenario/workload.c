/* Work whose results must not depend on the path that it takes. */
#include <sched.h>

#include "rig.h"

static void print_completions(struct end *e, int count)
{
	while (count--) {
		struct ibv_wc wc = await_completion(e);
		printf("%lu status %d op %d len %u imm %u qp %u src %u flags %u pkey %u slid %u sl %u bits %u\n", wc.wr_id, wc.status, wc.opcode,
		       wc.byte_len, wc.imm_data, wc.qp_num, wc.src_qp, wc.wc_flags, wc.pkey_index, wc.slid, wc.sl, wc.dlid_path_bits);
	}
}

static void print_state(struct end *e)
{
	struct ibv_qp_attr attr;
	uint64_t hash = 0;
	CHECK(ibv_query_qp(e->qp, &attr, IBV_QP_SQ_PSN | IBV_QP_RQ_PSN, &(struct ibv_qp_init_attr){0}) == 0);
	for (size_t i = 0; i < BUFFER_SIZE; i++)
		hash = hash * 31 + e->buffer[i];
	printf("state %d, PSNs %u and %u, memory %lx\n", attr.qp_state, attr.sq_psn, attr.rq_psn, hash);
}

/* split cuts a length into three elements at random places in a buffer. */
static void split(struct end *e, uint32_t length, struct ibv_sge sges[3])
{
	for (size_t i = 0; i < 3; i++) {
		uint32_t n = i == 2 || random() % 2 ? length : (uint32_t)random() % (length + 1);
		sges[i] = (struct ibv_sge){(uintptr_t)e->buffer + i * (BUFFER_SIZE / 3) + random() % 4096, n, e->mr->lkey};
		length -= n;
	}
}

static void random_request(struct end *a, struct end *b, uint64_t id)
{
	static const uint32_t longest[] = {1, 64, 1025, 5000, 70000, 600000};
	uint32_t length = (uint32_t)random() % longest[random() % 6];
	struct ibv_sge from[3], to[3];
	struct ibv_send_wr *bad, wr = {
		.wr_id = id, .sg_list = from, .num_sge = 3, .imm_data = (uint32_t)random(), .send_flags = IBV_SEND_SIGNALED,
		.opcode = random() % (a->qp->qp_type == IBV_QPT_RC ? 5 : 4), .wr.rdma = {a->peer.buffer + random() % 4096, a->peer.rkey},
	};
	if (a->qp->qp_type == IBV_QPT_RC && id % 10 == 5) {
		wr.opcode = id % 20 == 5 ? IBV_WR_ATOMIC_FETCH_AND_ADD : IBV_WR_ATOMIC_CMP_AND_SWP;
		wr.wr.atomic = (__typeof__(wr.wr.atomic)){a->peer.buffer, id % 3 ? id : *(uint64_t *)b->buffer, id, a->peer.rkey};
		length = 8;
	} else if (length <= 64 && wr.opcode != IBV_WR_RDMA_READ && random() % 2) {
		wr.send_flags |= IBV_SEND_INLINE;
	}
	bool received = wr.opcode >= IBV_WR_RDMA_WRITE_WITH_IMM && wr.opcode <= IBV_WR_SEND_WITH_IMM;
	if (received && random() % 2)
		wr.send_flags &= ~IBV_SEND_SIGNALED;
	split(a, length, from);
	split(b, length + random() % 2, to);
	struct ibv_recv_wr *bad_recv, recv = {.wr_id = id, .sg_list = to, .num_sge = 3};
	CHECK(!received || ibv_post_recv(b->qp, &recv, &bad_recv) == 0);
	CHECK(ibv_post_send(a->qp, &wr, &bad) == 0);
	print_completions(b, received);
	print_completions(a, !!(wr.send_flags & IBV_SEND_SIGNALED));
}

/* random_list posts writes of which few are signalled. */
static void random_list(struct end *a)
{
	struct ibv_sge sges[50];
	struct ibv_send_wr *bad, wrs[50];
	int count = 1 + (int)(random() % 50), signalled = 0;
	for (int i = 0; i < count; i++) {
		sges[i] = (struct ibv_sge){(uintptr_t)a->buffer + random() % 9999, (uint32_t)random() % (random() % 2 ? 64 : 3000), a->mr->lkey};
		wrs[i] = (struct ibv_send_wr){
			.wr_id = (uint64_t)i, .next = i + 1 < count ? &wrs[i + 1] : NULL, .sg_list = &sges[i], .num_sge = 1, .opcode = IBV_WR_RDMA_WRITE,
			.send_flags = sges[i].length < 32 ? IBV_SEND_INLINE : 0, .wr.rdma = {a->peer.buffer + random() % 9999, a->peer.rkey},
		};
		if (i + 1 == count || random() % 20 == 0)
			wrs[i].send_flags |= IBV_SEND_SIGNALED, signalled++;
	}
	CHECK(ibv_post_send(a->qp, wrs, &bad) == 0);
	print_completions(a, signalled);
}

static void random_datagrams(void)
{
	struct end a = open_end("hca0", IBV_QPT_UD), b = open_end("hca1", IBV_QPT_UD);
	connect_pair(&a, &b);
	for (uint32_t round = 0; round < 4; round++) {
		struct ibv_ah *ah = ibv_create_ah(a.pd, &(struct ibv_ah_attr){.dlid = a.peer.lid, .sl = (uint8_t)round, .port_num = 1});
		for (uint32_t id = 0; id < 100; id++) {
			uint32_t length = (uint32_t)random() % 4097, first = id % 3 ? 40 : 20 + id;
			struct ibv_sge from = {(uintptr_t)a.buffer, length, a.mr->lkey};
			struct ibv_sge to[] = {{(uintptr_t)b.buffer + id, first, b.mr->lkey}, {(uintptr_t)b.buffer + 5000 * id + 500, 5000, b.mr->lkey}};
			struct ibv_recv_wr *bad_recv, recv = {.wr_id = id, .sg_list = to, .num_sge = 2};
			struct ibv_send_wr *bad, wr = {
				.wr_id = id, .sg_list = &from, .num_sge = 1, .opcode = IBV_WR_SEND + id % 2, .send_flags = IBV_SEND_SIGNALED, .imm_data = id,
				.wr.ud = {ah, a.peer.qpn, QKEY},
			};
			memset(a.buffer, (int)id, length);
			CHECK(ibv_post_recv(b.qp, &recv, &bad_recv) == 0 && ibv_post_send(a.qp, &wr, &bad) == 0);
			print_completions(&b, 1);
			print_completions(&a, 1);
		}
		CHECK(ibv_destroy_ah(ah) == 0);
	}
	print_state(&a);
	print_state(&b);
}

SCENARIO(print_a_mixed_workload)
{
	srandom(1);
	random_datagrams();
	for (enum ibv_qp_type type = IBV_QPT_RC; type <= IBV_QPT_UC; type++) {
		struct end a = open_end("hca0", type), b = open_end("hca1", type);
		connect_pair(&a, &b);
		for (size_t i = 0; i < BUFFER_SIZE; i++)
			a.buffer[i] = (unsigned char)random();
		for (uint64_t id = 0; id < 1000; id++)
			random() % 2 ? random_request(&a, &b, id) : random_request(&b, &a, id);
		for (int i = 0; i < 20; i++)
			random_list(&a);
		CHECK(post_send(&a, IBV_WR_RDMA_WRITE, 0, BUFFER_SIZE - 1, 2) == 0);
		print_completions(&a, 1);
		print_state(&a);
		print_state(&b);
	}
}

enum { THREADS = 4, EACH = 5000 };

struct poster {
	struct end end;
	uint32_t number;
};

static atomic_int credits;

static void *post_many(void *arg)
{
	struct poster *p = arg;
	for (uint32_t i = 0; i < EACH; i++) {
		while (atomic_fetch_sub(&credits, 1) <= 0) {
			credits++;
			sched_yield();
		}
		struct ibv_send_wr *bad, wr = {.opcode = IBV_WR_SEND_WITH_IMM, .imm_data = p->number * EACH + i};
		while (ibv_post_send(p->end.qp, &wr, &bad) == ENOMEM)
			sched_yield();
	}
	return NULL;
}

/* Two threads post to each of two QPs, which share an SRQ and a CQ, while keys come and go. */
SCENARIO(threads_share_queues)
{
	struct end a = open_end("hca0", IBV_QPT_RC), b = open_end("hca1", IBV_QPT_RC);
	CHECK(b.srq = ibv_create_srq(b.pd, &(struct ibv_srq_init_attr){.attr = {DEPTH, 1, 0}}));
	struct poster posters[THREADS];
	pthread_t threads[THREADS];
	for (credits = 0; credits < DEPTH / 2; credits++)
		post_receive(&b, 0, 0, 0);
	credits += 8; /* so that receives sometimes run out */
	for (uint32_t i = 0; i < THREADS; i++) {
		if (i % 2 == 0) {
			a = add_qp(a, IBV_QPT_RC);
			b = add_qp(b, IBV_QPT_RC);
			connect_pair(&a, &b);
		}
		posters[i] = (struct poster){a, i};
		CHECK(pthread_create(&threads[i], NULL, post_many, &posters[i]) == 0);
	}
	uint32_t next[THREADS] = {0};
	for (int i = 0; i < THREADS * EACH; i++) {
		struct ibv_wc wc = await_completion(&b);
		CHECK(wc.status == IBV_WC_SUCCESS && wc.imm_data % EACH == next[wc.imm_data / EACH]++);
		post_receive(&b, 0, 0, 0);
		credits++;
		if (i % 50 == 0)
			CHECK(ibv_dereg_mr(ibv_reg_mr(b.pd, b.buffer, 1, 0)) == 0);
	}
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
}
