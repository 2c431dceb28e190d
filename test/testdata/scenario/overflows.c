/* Wrong programs that count on more room than they have asked for, and their corrections. They are for a
 * sanitized fabric, and each checks that the bug has come out. */
#include "rig.h"

static struct end a;
static struct end b;

static void connect_ends(void)
{
	a = open_end("hca0", IBV_QPT_RC);
	b = open_end("hca1", IBV_QPT_RC);
	connect_pair(&a, &b);
}

/* post_writes posts a list of empty writes, of which only the last may be signalled. It returns how many
 * have been taken. */
static int post_writes(int count, enum ibv_send_flags last_flags)
{
	struct ibv_send_wr list[count];
	for (int i = 0; i < count; i++)
		list[i] = (struct ibv_send_wr){.opcode = IBV_WR_RDMA_WRITE, .next = &list[i + 1]};
	list[count - 1].next = NULL;
	list[count - 1].send_flags = last_flags;
	struct ibv_send_wr *bad;
	int error = ibv_post_send(a.qp, list, &bad);
	CHECK(error == 0 || error == ENOMEM);
	return error ? (int)(bad - list) : count;
}

SCENARIO(never_signal)
{
	connect_ends();
	CHECK(post_writes(DEPTH - 2, 0) == DEPTH - 2);
	CHECK(state_of(&a) == IBV_QPS_RTS); /* by now they have been carried out */
	CHECK(post_writes(5, 0) == 2);
}

SCENARIO(never_poll)
{
	connect_ends();
	CHECK(ibv_req_notify_cq(a.cq, 0) == 0);
	CHECK(post_writes(DEPTH, IBV_SEND_SIGNALED) == DEPTH);
	await_cq_event(&a);
	CHECK(post_writes(1, 0) == 0);
	await_completion(&a);
	CHECK(post_writes(DEPTH, 0) == DEPTH);
}

static int post_batch(struct ibv_qp_ex *qp, int count)
{
	ibv_wr_start(qp);
	for (int i = 0; i < count; i++) {
		post_receive(&b, 0, 0, 8);
		ibv_wr_send(qp);
		ibv_wr_set_sge(qp, a.mr->lkey, (uintptr_t)a.buffer, 8);
	}
	return ibv_wr_complete(qp);
}

SCENARIO(overflow_an_extended_qp)
{
	a = open_end("hca0", IBV_QPT_RC);
	b = open_end("hca1", IBV_QPT_RC);
	struct ibv_qp_ex *qp = use_extended_qp(&a); /* with 4 places */
	connect_pair(&a, &b);
	CHECK(post_batch(qp, 3) == 0);
	CHECK(post_batch(qp, 2) == ENOMEM);
	CHECK(post_batch(qp, 1) == 0);
}

SCENARIO(signal_one_request_in_a_queueful)
{
	connect_ends();
	for (int i = 0; i < 20; i++) {
		CHECK(post_writes(DEPTH, IBV_SEND_SIGNALED) == DEPTH);
		CHECK(await_completion(&a).status == IBV_WC_SUCCESS);
	}
}

/* write_in_turn keeps a quarter of the queue's places, and takes any thread's completions for its own. */
static void *write_in_turn(void *unused)
{
	for (int i = 0; i < 100; i++) {
		CHECK(post_writes(DEPTH / 4, IBV_SEND_SIGNALED) == DEPTH / 4);
		CHECK(await_completion(&a).status == IBV_WC_SUCCESS);
	}
	return unused;
}

SCENARIO(threads_share_a_full_queue)
{
	pthread_t threads[4];
	connect_ends();
	for (size_t i = 0; i < LENGTH_OF(threads); i++)
		CHECK(pthread_create(&threads[i], NULL, write_in_turn, NULL) == 0);
	for (size_t i = 0; i < LENGTH_OF(threads); i++)
		pthread_join(threads[i], NULL);
}

SCENARIO(overrun_a_cq_with_receives)
{
	enum { CQ_DEPTH = 4 }; /* which a ring would round up to 7 */
	a = open_end("hca0", IBV_QPT_RC);
	b = open_end("hca1", IBV_QPT_RC);
	b.cq = ibv_create_cq(b.context, CQ_DEPTH, NULL, NULL, 0);
	CHECK(b.cq && b.cq->cqe == CQ_DEPTH);
	add_srq(&b, DEPTH);
	b = add_qp(b, IBV_QPT_RC);
	connect_pair(&a, &b);
	for (int i = 0; i <= CQ_DEPTH; i++) {
		post_receive(&b, 0, 0, 8);
		CHECK((post_and_wait(&a, IBV_WR_SEND, 0, 8) == IBV_WC_SUCCESS) == (i < CQ_DEPTH));
	}
	CHECK(await_async_event(&b) == IBV_EVENT_CQ_ERR);
}

/* post_atomics returns the status of the last of four atomics, whose responder has room for so many. */
static enum ibv_wc_status post_atomics(uint8_t room)
{
	connect_ends();
	move_to(&b, IBV_QPS_SQD);
	struct ibv_qp_attr attr = {.qp_state = IBV_QPS_SQD, .max_dest_rd_atomic = room};
	CHECK(ibv_modify_qp(b.qp, &attr, IBV_QP_STATE | IBV_QP_MAX_DEST_RD_ATOMIC) == 0);
	struct ibv_sge old_value = sge_of(&a, 0, 8);
	struct ibv_send_wr atomic = increment_request(&a, 0, &old_value);
	struct ibv_send_wr *bad;
	for (int i = 0; i < 4; i++)
		CHECK(ibv_post_send(a.qp, &atomic, &bad) == 0);
	return post_and_wait(&a, IBV_WR_RDMA_WRITE, 8, 8);
}

SCENARIO(exceed_the_responders_resources)
{
	CHECK(post_atomics(3) == IBV_WC_REM_INV_REQ_ERR);
	CHECK(b.buffer[0] == 3);
}

SCENARIO(fill_the_responders_resources)
{
	CHECK(post_atomics(4) == IBV_WC_SUCCESS);
	CHECK(b.buffer[0] == 4);
}

SCENARIO(read_undefined_fields)
{
	connect_ends();
	post_receive(&b, 1, 0, 8);
	post_receive(&b, 2, 0, 8);
	CHECK(post_send(&a, IBV_WR_SEND, 3, 0, 8) == 0);
	struct ibv_wc sent = await_completion(&a);
	CHECK(sent.wr_id == 3 && sent.opcode == IBV_WC_SEND && sent.byte_len != 8);
	struct ibv_wc got = await_completion(&b);
	CHECK(got.wr_id == 1 && got.opcode == IBV_WC_RECV && got.byte_len == 8 && got.wc_flags == 0);
	CHECK(got.src_qp != a.qp->qp_num && got.slid != b.peer.lid && got.imm_data != 0);

	move_to(&b, IBV_QPS_ERR);
	got = await_completion(&b);
	CHECK(got.wr_id == 2 && got.status == IBV_WC_WR_FLUSH_ERR && got.qp_num == b.qp->qp_num);
	CHECK(!(got.opcode & IBV_WC_RECV));
	CHECK(post_send(&b, IBV_WR_SEND, 4, 0, 8) == 0);
	sent = await_completion(&b);
	CHECK(sent.wr_id == 4 && sent.opcode & IBV_WC_RECV);
}

SCENARIO(register_up_to_a_limit)
{
	enum { LIMIT = 1 << 20 }; /* beside the buffer of an end */
	a = open_end("hca0", IBV_QPT_RC);
	struct ibv_pd *second_pd = ibv_alloc_pd(open_adapter("hca1"));
	struct ibv_mr *half = ibv_reg_mr(a.pd, a.buffer, LIMIT / 2, 0);
	CHECK(half);
	/* The same pages count again, also on another adapter, and a part of a page as a whole one. */
	CHECK(!ibv_reg_mr(second_pd, a.buffer + 1, LIMIT / 2, 0) && errno == ENOMEM);
	CHECK(ibv_reg_mr(second_pd, a.buffer, LIMIT / 2, 0));
	CHECK(!ibv_reg_mr(a.pd, a.buffer, 1, 0) && errno == ENOMEM);
	CHECK(ibv_reg_mr(a.pd, a.buffer, BUFFER_SIZE, IBV_ACCESS_ON_DEMAND));
	CHECK(ibv_dereg_mr(half) == 0);
	CHECK(ibv_reg_mr(a.pd, a.buffer, LIMIT / 2, 0));
}
