/* Wrong programs that race with their adapter, and their corrections. They are for a sanitized fabric,
 * and each checks that the bug has come out. */
#include "rig.h"

enum { LENGTH = 4096, OLD = 1, NEW = 2 };

static struct end a;
static struct end b;

static void connect_ends(enum ibv_qp_type type)
{
	a = open_end("hca0", type);
	b = open_end("hca1", type);
	connect_pair(&a, &b);
	memset(a.buffer, OLD, LENGTH);
}

static struct ibv_ah *path_to_b(void)
{
	struct ibv_ah_attr attr = path_to(&a, a.peer);
	struct ibv_ah *path = ibv_create_ah(a.pd, &attr);
	CHECK(path);
	return path;
}

/* post_flagged sends the start of a's buffer to an offset in b's. */
static void post_flagged(enum ibv_wr_opcode opcode, size_t to, uint32_t length, enum ibv_send_flags flags)
{
	struct ibv_sge sge = sge_of(&a, 0, length);
	struct ibv_send_wr wr = {
		.opcode = opcode,
		.send_flags = flags,
		.sg_list = &sge,
		.num_sge = 1,
		.wr.rdma = {.remote_addr = a.peer.buffer + to, .rkey = a.peer.rkey},
	};
	struct ibv_send_wr *bad;
	CHECK(ibv_post_send(a.qp, &wr, &bad) == 0);
}

static void want_success(struct end *e)
{
	CHECK(await_completion(e).status == IBV_WC_SUCCESS);
}

/* A buffer that changes */

static void reuse_buffer(enum ibv_qp_type type, enum ibv_wr_opcode opcode)
{
	connect_ends(type);
	post_receive(&b, 0, 0, LENGTH);
	CHECK(post_send(&a, opcode, 0, 0, LENGTH) == 0);
	a.buffer[LENGTH - 1] = NEW;
	want_success(&a);
	CHECK(b.buffer[LENGTH - 1] == NEW);
}

SCENARIO(reuse_the_buffer_of_a_send)
{
	reuse_buffer(IBV_QPT_RC, IBV_WR_SEND);
}

SCENARIO(reuse_the_buffer_of_a_write)
{
	reuse_buffer(IBV_QPT_UC, IBV_WR_RDMA_WRITE_WITH_IMM);
}

SCENARIO(reuse_a_buffer_after_another_requests_completion)
{
	connect_ends(IBV_QPT_RC);
	CHECK(post_send(&a, IBV_WR_RDMA_WRITE, 0, 0, 64) == 0);
	CHECK(post_send(&a, IBV_WR_RDMA_WRITE, 1, 64, 64) == 0);
	want_success(&a);
	a.buffer[64] = NEW;
	want_success(&a);
	CHECK(b.buffer[64] == NEW);
}

SCENARIO(reuse_a_buffer_while_the_peer_is_not_ready)
{
	connect_ends(IBV_QPT_RC);
	CHECK(post_send(&a, IBV_WR_SEND, 0, 0, 64) == 0);
	CHECK(state_of(&a) == IBV_QPS_RTS); /* a query starts the request */
	a.buffer[0] = NEW;
	post_receive(&b, 0, 0, 64);
	want_success(&a);
	CHECK(b.buffer[0] == NEW);
}

SCENARIO(reuse_the_buffer_of_a_datagram)
{
	connect_ends(IBV_QPT_UD);
	post_datagram(&a, path_to_b(), 64);
	a.buffer[0] = NEW;
	want_success(&a);
}

SCENARIO(reuse_the_buffer_of_an_extended_post)
{
	a = open_end("hca0", IBV_QPT_RC);
	b = open_end("hca1", IBV_QPT_RC);
	struct ibv_qp_ex *qp = use_extended_qp(&a);
	connect_pair(&a, &b);
	post_receive(&b, 0, 0, LENGTH);
	ibv_wr_start(qp);
	ibv_wr_send(qp);
	ibv_wr_set_sge_list(qp, 2, (struct ibv_sge[]){sge_of(&a, 0, 8), sge_of(&a, 100, 8)});
	CHECK(ibv_wr_complete(qp) == 0);
	a.buffer[107] = NEW;
	want_success(&a);
	CHECK(b.buffer[15] == NEW);
}

SCENARIO(reuse_a_buffer_late_and_often)
{
	connect_ends(IBV_QPT_RC);
	for (int i = 0; i < 1000; i++)
		exchange(&a, &b);
	for (int i = 0; i < 3; i++) {
		CHECK(post_send(&a, IBV_WR_RDMA_WRITE, 0, 0, LENGTH) == 0);
		a.buffer[0]++;
		want_success(&a);
	}
}

SCENARIO(reuse_buffers_when_that_is_allowed)
{
	connect_ends(IBV_QPT_RC);
	post_flagged(IBV_WR_RDMA_WRITE, 0, 64, IBV_SEND_SIGNALED | IBV_SEND_INLINE);
	a.buffer[0] = NEW;
	want_success(&a);
	CHECK(b.buffer[0] == OLD);

	/* The peer has the bytes, so the adapter has read them. Nothing is polled until then. */
	post_flagged(IBV_WR_RDMA_WRITE, LENGTH, 1, 0);
	while (((volatile unsigned char *)b.buffer)[LENGTH] != NEW)
		sched_yield();
	a.buffer[0] = OLD;
	exchange(&a, &b);
}

/* Results that are used early */

SCENARIO(use_results_early)
{
	connect_ends(IBV_QPT_RC);
	memset(b.buffer, NEW, LENGTH);
	CHECK(post_send(&a, IBV_WR_RDMA_READ, 0, 0, 8) == 0);
	struct ibv_sge old_value = sge_of(&a, 8, 8);
	struct ibv_send_wr atomic = increment_request(&a, 8, &old_value);
	struct ibv_send_wr *bad;
	atomic.send_flags = IBV_SEND_SIGNALED;
	CHECK(ibv_post_send(a.qp, &atomic, &bad) == 0);
	struct ibv_wc wc;
	CHECK(ibv_poll_cq(a.cq, 1, &wc) == 0);
	CHECK(all_bytes_are(a.buffer, 16, OLD));
	want_success(&a);
	want_success(&a);
	CHECK(all_bytes_are(a.buffer, 16, NEW));
}

/* Fences */

static unsigned char forward_a_read(enum ibv_send_flags fence)
{
	connect_ends(IBV_QPT_RC);
	memset(b.buffer, NEW, LENGTH);
	post_flagged(IBV_WR_RDMA_READ, 0, LENGTH, 0);
	post_flagged(IBV_WR_RDMA_WRITE, LENGTH, LENGTH, IBV_SEND_SIGNALED | fence);
	want_success(&a);
	return b.buffer[LENGTH];
}

SCENARIO(forward_a_read_without_a_fence)
{
	CHECK(forward_a_read(0) == OLD);
}

SCENARIO(forward_a_read_with_a_fence)
{
	CHECK(forward_a_read(IBV_SEND_FENCE) == NEW);
}

SCENARIO(forward_an_atomic_without_a_fence)
{
	connect_ends(IBV_QPT_RC);
	struct ibv_sge old_value = sge_of(&a, 0, 8);
	struct ibv_send_wr atomic = increment_request(&a, 0, &old_value);
	struct ibv_send_wr *bad;
	CHECK(ibv_post_send(a.qp, &atomic, &bad) == 0);
	post_receive(&b, 0, LENGTH, 8);
	post_flagged(IBV_WR_SEND, 0, 8, IBV_SEND_SIGNALED);
	want_success(&a);
	CHECK(b.buffer[LENGTH] == OLD);
}

SCENARIO(overwrite_what_a_read_is_to_fetch)
{
	connect_ends(IBV_QPT_RC);
	CHECK(post_send(&a, IBV_WR_RDMA_READ, 0, LENGTH, 8) == 0);
	post_flagged(IBV_WR_RDMA_WRITE, LENGTH, 8, IBV_SEND_SIGNALED);
	want_success(&a);
	want_success(&a);
	CHECK(a.buffer[LENGTH] == OLD); /* which the write has stored */
}

/* Order */

SCENARIO(count_on_the_order_of_two_qps)
{
	connect_ends(IBV_QPT_RC);
	struct end second_a = add_qp(a, IBV_QPT_RC);
	struct end second_b = add_qp(b, IBV_QPT_RC);
	connect_pair(&second_a, &second_b);
	post_receive(&second_b, 0, LENGTH, 8);
	CHECK(post_send(&a, IBV_WR_RDMA_WRITE, 1, 0, LENGTH) == 0);
	CHECK(post_send(&second_a, IBV_WR_SEND, 2, 0, 8) == 0);
	CHECK(await_completion(&a).wr_id == 2);
	CHECK(await_completion(&a).wr_id == 1);
}

/* first_byte_beside_the_last returns what the start of a write's target holds once its end has come. */
static unsigned char first_byte_beside_the_last(enum ibv_access_flags ordering)
{
	connect_ends(IBV_QPT_RC);
	struct ibv_mr *target = ibv_reg_mr(b.pd, b.buffer, LENGTH, ALL_RIGHTS | ordering);
	CHECK(target);
	a.peer.rkey = target->rkey;
	CHECK(post_send(&a, IBV_WR_RDMA_WRITE, 0, 0, LENGTH) == 0);
	volatile unsigned char *bytes = b.buffer;
	while (bytes[LENGTH - 1] != OLD)
		sched_yield();
	unsigned char first = bytes[0];
	want_success(&a);
	CHECK(all_bytes_are(b.buffer, LENGTH, OLD));
	return first;
}

SCENARIO(poll_the_last_byte_of_a_write)
{
	CHECK(first_byte_beside_the_last(IBV_ACCESS_RELAXED_ORDERING) != OLD);
	CHECK(first_byte_beside_the_last(0) == OLD);
}

/* Objects that are destroyed under a request */

SCENARIO(deregister_a_source)
{
	connect_ends(IBV_QPT_RC);
	CHECK(post_send(&a, IBV_WR_RDMA_WRITE, 0, 0, LENGTH) == 0);
	CHECK(ibv_dereg_mr(a.mr) == 0);
	CHECK(await_completion(&a).status == IBV_WC_LOC_PROT_ERR);
}

SCENARIO(deregister_a_target)
{
	connect_ends(IBV_QPT_RC);
	CHECK(post_send(&a, IBV_WR_RDMA_READ, 0, 0, LENGTH) == 0);
	CHECK(ibv_dereg_mr(b.mr) == 0);
	CHECK(await_completion(&a).status == IBV_WC_REM_ACCESS_ERR);
}

SCENARIO(deregister_the_buffer_of_a_shared_receive)
{
	a = open_end("hca0", IBV_QPT_RC);
	b = open_end("hca1", IBV_QPT_RC);
	add_srq(&b, DEPTH);
	b = add_qp(b, IBV_QPT_RC);
	connect_pair(&a, &b);
	post_receive(&b, 0, 0, LENGTH);
	CHECK(ibv_dereg_mr(b.mr) == 0);
	CHECK(post_and_wait(&a, IBV_WR_SEND, 0, 8) == IBV_WC_REM_OP_ERR);
}

SCENARIO(destroy_an_address_handle)
{
	connect_ends(IBV_QPT_UD);
	struct ibv_ah *path = path_to_b();
	post_datagram(&a, path, 64);
	CHECK(ibv_destroy_ah(path) == 0);
	CHECK(await_completion(&a).status == IBV_WC_LOC_QP_OP_ERR);
}

SCENARIO(destroy_the_peer)
{
	connect_ends(IBV_QPT_RC);
	CHECK(post_send(&a, IBV_WR_RDMA_WRITE, 0, 0, LENGTH) == 0);
	CHECK(ibv_destroy_qp(b.qp) == 0);
	CHECK(await_completion(&a).status == IBV_WC_RETRY_EXC_ERR);
}

SCENARIO(abandon_requests_in_good_order)
{
	connect_ends(IBV_QPT_RC);
	post_receive(&b, 0, 0, LENGTH);
	CHECK(post_send(&a, IBV_WR_SEND, 0, 0, LENGTH) == 0);
	move_to(&a, IBV_QPS_ERR);
	CHECK(ibv_dereg_mr(a.mr) == 0);
	CHECK(await_completion(&a).status == IBV_WC_WR_FLUSH_ERR);
	CHECK(ibv_dereg_mr(b.mr) == 0);
	CHECK(ibv_destroy_qp(b.qp) == 0);
}

/* A forked child */

static void in_a_child(void (*use)(void))
{
	connect_ends(IBV_QPT_RC);
	pid_t child = fork();
	if (child == 0) {
		use();
		_exit(0);
	}
	finish_partner((struct partner){.pid = child, .socket = -1}, 0);
}

static void post_a_receive(void)
{
	post_receive(&b, 0, 0, 8);
}

static void poll_once(void)
{
	CHECK(ibv_poll_cq(a.cq, 1, &(struct ibv_wc){0}) == 0);
}

static void destroy_the_qp(void)
{
	CHECK(ibv_destroy_qp(a.qp) == 0);
}

SCENARIO(post_in_a_child)
{
	in_a_child(post_a_receive);
}

SCENARIO(poll_in_a_child)
{
	in_a_child(poll_once);
}

SCENARIO(destroy_in_a_child)
{
	in_a_child(destroy_the_qp);
}

static void use_new_ends(void)
{
	connect_ends(IBV_QPT_RC);
	exchange(&a, &b);
}

SCENARIO(open_again_in_a_child)
{
	in_a_child(use_new_ends);
}
