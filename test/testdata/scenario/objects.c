/* Making, using and destroying objects. */
#include "rig.h"

SCENARIO(parents_in_use_are_busy)
{
	struct end e = open_end("hca1", IBV_QPT_UD);
	union ibv_gid group = {.raw = {0xff, 0x12}};
	CHECK(ibv_dealloc_pd(e.pd) == EBUSY);
	CHECK(ibv_destroy_cq(e.cq) == EBUSY);
	CHECK(ibv_attach_mcast(e.qp, &group, 0xc000) == 0);
	CHECK(ibv_destroy_qp(e.qp) == EBUSY);
	CHECK(ibv_detach_mcast(e.qp, &group, 0xc000) == 0);
	close_end(&e);
}

/* libibverbs waits for ever unless a destroy reports exactly the events that were read. */
SCENARIO(destroy_reports_the_events_delivered)
{
	struct end a = open_end("hca0", IBV_QPT_RC);
	struct end b = open_end("hca1", IBV_QPT_RC);
	struct end other = a;
	other.cq = ibv_create_cq(a.context, 1, NULL, a.channel, 0);
	CHECK(other.cq);
	other = add_qp(other, IBV_QPT_RC);
	connect_pair(&a, &b);
	connect_to(&other, address_of(&other));

	/* These are more events than a pipe holds. Destroying a CQ drops its unread ones. */
	for (int i = 0; i < 10000; i++) {
		struct end *e = i == 9000 ? &other : &a;
		CHECK(ibv_req_notify_cq(e->cq, 0) == 0);
		CHECK(post_send(e, IBV_WR_RDMA_WRITE, 0, 0, 1) == 0);
		CHECK(await_completion(e).status == IBV_WC_SUCCESS);
	}
	CHECK(await_cq_event(&a) == a.cq);
	CHECK(ibv_destroy_qp(a.qp) == 0);
	CHECK(ibv_destroy_cq(a.cq) == 0);
	CHECK(await_cq_event(&a) == other.cq);

	/* An overrun raises an event for the CQ and one for the QP. Only the first is read. */
	CHECK(post_send(&other, IBV_WR_RDMA_WRITE, 0, 0, 1) == 0);
	CHECK(post_send(&other, IBV_WR_RDMA_WRITE, 0, 0, 1) == 0);
	CHECK(await_async_event(&other) == IBV_EVENT_CQ_ERR);
	CHECK(state_of(&other) == IBV_QPS_ERR);
	CHECK(ibv_destroy_qp(other.qp) == 0);
	CHECK(ibv_destroy_cq(other.cq) == 0);
	CHECK(!is_readable(a.channel->fd));
	CHECK(!is_readable(a.context->async_fd));
}

SCENARIO(wrong_lids_exceed_the_retries)
{
	struct end a = open_end("hca0", IBV_QPT_RC);
	struct end b = open_end("hca1", IBV_QPT_RC);
	struct ibv_gid_entry gid;
	CHECK(ibv_query_gid_ex(a.context, 1, 0, &gid, 0) == 0);
	CHECK(gid.gid_type == IBV_GID_TYPE_IB);
	CHECK(memcmp(gid.gid.raw, "\xfe\x80\0\0\0\0\0\0", 8) == 0);
	CHECK(gid.gid.global.interface_id != 0);
	connect_to(&b, address_of(&a));
	const uint16_t wrong_lids[] = {0, 999};
	for (size_t i = 0; i < LENGTH_OF(wrong_lids); i++) {
		struct address wrong = address_of(&b);
		wrong.lid = wrong_lids[i];
		move_to(&a, IBV_QPS_RESET);
		connect_to(&a, wrong);
		CHECK(post_and_wait(&a, IBV_WR_RDMA_WRITE, 0, 1) == IBV_WC_RETRY_EXC_ERR);
	}
}

SCENARIO(adapters_cannot_be_mixed)
{
	struct end a = open_end("hca0", IBV_QPT_RC);
	struct end b = open_end("hca1", IBV_QPT_RC);
	CHECK(a.qp->qp_num != b.qp->qp_num && a.mr->lkey != b.mr->lkey);
	CHECK(a.pd->handle != b.pd->handle);
	struct ibv_qp_init_attr attr = {.send_cq = b.cq, .recv_cq = b.cq, .qp_type = IBV_QPT_RC};
	CHECK(!ibv_create_qp(a.pd, &attr) && errno == EINVAL);
	CHECK(!ibv_create_cq(a.context, 1, NULL, b.channel, 0) && errno == EBADF);
	connect_pair(&a, &b);
	exchange(&a, &b);
	a.mr = b.mr;
	CHECK(post_and_wait(&a, IBV_WR_RDMA_WRITE, 0, 1) == IBV_WC_LOC_PROT_ERR);
}

SCENARIO(limits_are_enforced)
{
	struct end e = open_end("hca0", IBV_QPT_RC);
	struct ibv_device_attr d;
	CHECK(ibv_query_device(e.context, &d) == 0);
	CHECK(!ibv_create_cq(e.context, d.max_cqe + 1, NULL, NULL, 0) && errno == EINVAL);
	CHECK(ibv_create_cq(e.context, d.max_cqe, NULL, NULL, 0));
	struct ibv_qp_cap most = {
		.max_send_wr = d.max_qp_wr,
		.max_recv_wr = d.max_qp_wr,
		.max_send_sge = d.max_sge,
		.max_recv_sge = d.max_sge,
		.max_inline_data = 512,
	};
	struct ibv_qp_init_attr attr = {
		.send_cq = e.cq,
		.recv_cq = e.cq,
		.qp_type = IBV_QPT_RC,
		.cap = most,
	};
	uint32_t *fields[] = {
		&attr.cap.max_send_wr,	&attr.cap.max_recv_wr,	   &attr.cap.max_send_sge,
		&attr.cap.max_recv_sge, &attr.cap.max_inline_data,
	};
	for (size_t i = 0; i < LENGTH_OF(fields); i++) {
		*fields[i] += 1;
		CHECK(!ibv_create_qp(e.pd, &attr) && errno == EINVAL);
		attr.cap = most;
	}
	CHECK(ibv_create_qp(e.pd, &attr));

	attr.cap = (struct ibv_qp_cap){
		.max_send_wr = 1,
		.max_recv_wr = 1,
		.max_send_sge = 1,
		.max_recv_sge = 1,
	};
	int qps = 2; /* the end's own, and the largest one */
	while (ibv_create_qp(e.pd, &attr))
		qps++;
	CHECK(errno == ENOMEM && qps == d.max_qp);

	attr.qp_type = IBV_QPT_RAW_PACKET;
	struct end other = open_end("hca1", IBV_QPT_RC);
	attr.send_cq = other.cq;
	attr.recv_cq = other.cq;
	CHECK(!ibv_create_qp(other.pd, &attr) && errno == EOPNOTSUPP);
}

SCENARIO(doorbells_refuse_the_wrong_state)
{
	for (enum ibv_qp_type type = IBV_QPT_RC; type <= IBV_QPT_UC; type++) {
		struct end a = open_end("hca0", type);
		struct end b = open_end("hca1", type);
		CHECK(post_send(&a, IBV_WR_SEND, 1, 0, 1) == EINVAL);
		connect_pair(&a, &b);
		exchange(&a, &b); /* which would notice the refused request, had it stayed queued */
	}
}

SCENARIO(late_receives_are_flushed)
{
	struct end e = open_end("hca0", IBV_QPT_RC);
	connect_to(&e, address_of(&e));
	move_to(&e, IBV_QPS_ERR);
	post_receive(&e, 5, 0, 1);
	struct ibv_wc wc = await_completion(&e);
	CHECK(wc.status == IBV_WC_WR_FLUSH_ERR && wc.wr_id == 5);
	CHECK(wc.qp_num == e.qp->qp_num);
}

SCENARIO(queues_resize_with_their_entries)
{
	enum { MESSAGES = 20, SENT_EARLY = 4, SRQ_LIMIT = 5 };
	struct end a = open_end("hca0", IBV_QPT_RC);
	struct end b = open_end("hca1", IBV_QPT_RC);
	add_srq(&b, 7);
	b = add_qp(b, IBV_QPT_RC);
	connect_pair(&a, &b);

	/* The SRQ grows once its ring has wrapped round. */
	struct ibv_srq_attr larger = {.max_wr = 100, .srq_limit = SRQ_LIMIT};
	for (uint64_t id = 0; id < MESSAGES; id++) {
		post_receive(&b, id, 0, 8);
		if (id < SENT_EARLY)
			CHECK(post_and_wait(&a, IBV_WR_SEND, 0, 8) == IBV_WC_SUCCESS);
		if (id == 8)
			CHECK(ibv_modify_srq(b.srq, &larger, IBV_SRQ_MAX_WR | IBV_SRQ_LIMIT) == 0);
	}
	/* The CQ cannot become too small for the completions that it holds. */
	CHECK(ibv_resize_cq(b.cq, SENT_EARLY - 1) == EINVAL);
	CHECK(ibv_resize_cq(b.cq, 5000) == 0);
	CHECK(b.cq->cqe >= 5000);

	for (int sent = SENT_EARLY + 1; sent <= MESSAGES; sent++) {
		CHECK(post_and_wait(&a, IBV_WR_SEND, 0, 8) == IBV_WC_SUCCESS);
		bool below_limit = MESSAGES - sent < SRQ_LIMIT;
		CHECK(is_readable(b.context->async_fd) == below_limit);
	}
	CHECK(await_async_event(&b) == IBV_EVENT_SRQ_LIMIT_REACHED);
	for (uint64_t id = 0; id < MESSAGES; id++)
		CHECK(await_completion(&b).wr_id == id);
}

/* The rxe provider of rdma-core 44 fills in both of these requests wrongly: a list of elements,
 * and inline data. */
SCENARIO(extended_posts_are_read_as_meant)
{
	struct end a = open_end("hca0", IBV_QPT_RC);
	struct end b = open_end("hca1", IBV_QPT_RC);
	struct ibv_qp_ex *qp = use_extended_qp(&a);
	connect_pair(&a, &b);
	memcpy(a.buffer, "one, two", 8);
	for (int round = 0; round < 2; round++) {
		memset(b.buffer, 0, 64);
		post_receive(&b, 0, 0, 32);
		post_receive(&b, 0, 32, 32);
		ibv_wr_start(qp);
		ibv_wr_send(qp);
		ibv_wr_set_sge_list(qp, 2, (struct ibv_sge[]){sge_of(&a, 0, 5), sge_of(&a, 5, 3)});
		ibv_wr_send(qp);
		ibv_wr_set_inline_data(qp, "inline", 6);
		CHECK(ibv_wr_complete(qp) == 0);
		CHECK(await_completion(&b).byte_len == 8);
		CHECK(await_completion(&b).byte_len == 6);
		CHECK(strcmp((char *)b.buffer, "one, two") == 0);
		CHECK(strcmp((char *)b.buffer + 32, "inline") == 0);
	}
}
