/* Making, using and destroying objects. */
#include <poll.h>

#include "rig.h"

SCENARIO(parents_in_use_are_busy)
{
	struct end e = open_end("hca1", IBV_QPT_UD);
	union ibv_gid group = {.raw = {0xff, 0x12}};
	CHECK(ibv_dealloc_pd(e.pd) == EBUSY && ibv_destroy_cq(e.cq) == EBUSY);
	CHECK(ibv_attach_mcast(e.qp, &group, 0xc000) == 0 && ibv_destroy_qp(e.qp) == EBUSY);
	CHECK(ibv_detach_mcast(e.qp, &group, 0xc000) == 0);
	close_end(&e);
}

/* libibverbs waits for ever unless a destroy reports exactly the events that were read. */
SCENARIO(destroy_reports_the_events_delivered)
{
	struct end a = open_end("hca0", IBV_QPT_RC), b = open_end("hca1", IBV_QPT_RC), other = a;
	CHECK(other.cq = ibv_create_cq(a.context, 1, NULL, a.channel, 0));
	other = add_qp(other, IBV_QPT_RC);
	connect_pair(&a, &b);
	connect_to(&other, address_of(&other));
	for (int i = 0; i < 10000; i++) { /* more than a pipe holds */
		struct end *e = i == 9000 ? &other : &a;
		CHECK(ibv_req_notify_cq(e->cq, 0) == 0 && post_send(e, IBV_WR_RDMA_WRITE, 0, 0, 1) == 0);
		CHECK(await_completion(e).status == IBV_WC_SUCCESS);
	}
	struct ibv_cq *cq;
	void *cookie;
	CHECK(ibv_get_cq_event(a.channel, &cq, &cookie) == 0 && cq == a.cq);
	ibv_ack_cq_events(cq, 1);
	CHECK(ibv_destroy_qp(a.qp) == 0 && ibv_destroy_cq(a.cq) == 0);
	CHECK(ibv_get_cq_event(a.channel, &cq, &cookie) == 0 && cq == other.cq);
	ibv_ack_cq_events(cq, 1);

	/* An overrun raises an event for the CQ and one for the QP. Only the first is read. */
	CHECK(post_send(&other, IBV_WR_RDMA_WRITE, 0, 0, 1) == 0 && post_send(&other, IBV_WR_RDMA_WRITE, 0, 0, 1) == 0);
	CHECK(await_async_event(&other) == IBV_EVENT_CQ_ERR && state_of(&other) == IBV_QPS_ERR);
	CHECK(ibv_destroy_qp(other.qp) == 0 && ibv_destroy_cq(other.cq) == 0);
	struct pollfd fds[] = {{a.channel->fd, POLLIN, 0}, {a.context->async_fd, POLLIN, 0}};
	CHECK(poll(fds, 2, 0) == 0);
}

SCENARIO(wrong_lids_exceed_the_retries)
{
	struct end a = open_end("hca0", IBV_QPT_RC), b = open_end("hca1", IBV_QPT_RC);
	struct ibv_gid_entry gid;
	CHECK(ibv_query_gid_ex(a.context, 1, 0, &gid, 0) == 0 && gid.gid_type == IBV_GID_TYPE_IB);
	CHECK(memcmp(gid.gid.raw, "\xfe\x80\0\0\0\0\0\0", 8) == 0 && gid.gid.global.interface_id != 0);
	connect_to(&b, address_of(&a));
	for (uint16_t lid = 0; lid <= 999; lid += 999) {
		struct address wrong = address_of(&b);
		wrong.lid = lid;
		move_to(&a, IBV_QPS_RESET);
		connect_to(&a, wrong);
		CHECK(post_send(&a, IBV_WR_RDMA_WRITE, 0, 0, 1) == 0 && await_completion(&a).status == IBV_WC_RETRY_EXC_ERR);
	}
}

SCENARIO(adapters_cannot_be_mixed)
{
	struct end a = open_end("hca0", IBV_QPT_RC), b = open_end("hca1", IBV_QPT_RC);
	CHECK(a.qp->qp_num != b.qp->qp_num && a.mr->lkey != b.mr->lkey && a.pd->handle != b.pd->handle);
	struct ibv_qp_init_attr attr = {.send_cq = b.cq, .recv_cq = b.cq, .qp_type = IBV_QPT_RC};
	CHECK(!ibv_create_qp(a.pd, &attr) && errno == EINVAL);
	CHECK(!ibv_create_cq(a.context, 1, NULL, b.channel, 0) && errno == EBADF);
	connect_pair(&a, &b);
	exchange(&a, &b);
	a.mr = b.mr;
	CHECK(post_send(&a, IBV_WR_RDMA_WRITE, 0, 0, 1) == 0 && await_completion(&a).status == IBV_WC_LOC_PROT_ERR);
}

SCENARIO(limits_are_enforced)
{
	struct end e = open_end("hca0", IBV_QPT_RC);
	struct ibv_device_attr d;
	CHECK(ibv_query_device(e.context, &d) == 0);
	CHECK(!ibv_create_cq(e.context, d.max_cqe + 1, NULL, NULL, 0) && errno == EINVAL);
	CHECK(ibv_create_cq(e.context, d.max_cqe, NULL, NULL, 0));
	struct ibv_qp_cap most = {d.max_qp_wr, d.max_qp_wr, d.max_sge, d.max_sge, 512};
	struct ibv_qp_init_attr attr = {.send_cq = e.cq, .recv_cq = e.cq, .qp_type = IBV_QPT_RC, .cap = most};
	uint32_t *fields[] = {&attr.cap.max_send_wr, &attr.cap.max_recv_wr, &attr.cap.max_send_sge, &attr.cap.max_recv_sge, &attr.cap.max_inline_data};
	for (size_t i = 0; i < 5; i++) {
		++*fields[i];
		CHECK(!ibv_create_qp(e.pd, &attr) && errno == EINVAL);
		attr.cap = most;
	}
	CHECK(ibv_create_qp(e.pd, &attr));
	attr.cap = (struct ibv_qp_cap){1, 1, 1, 1, 0};
	int qps = 2;
	while (ibv_create_qp(e.pd, &attr))
		qps++;
	CHECK(errno == ENOMEM && qps == d.max_qp);
	attr.qp_type = IBV_QPT_RAW_PACKET;
	struct end other = open_end("hca1", IBV_QPT_RC);
	attr.send_cq = attr.recv_cq = other.cq;
	CHECK(!ibv_create_qp(other.pd, &attr) && errno == EOPNOTSUPP);
}

SCENARIO(doorbells_refuse_the_wrong_state)
{
	for (enum ibv_qp_type type = IBV_QPT_RC; type <= IBV_QPT_UC; type++) {
		struct end a = open_end("hca0", type), b = open_end("hca1", type);
		CHECK(post_send(&a, IBV_WR_SEND, 1, 0, 1) == EINVAL);
		connect_pair(&a, &b);
		exchange(&a, &b); /* and not the refused request */
	}
}

SCENARIO(late_receives_are_flushed)
{
	struct end e = open_end("hca0", IBV_QPT_RC);
	connect_to(&e, address_of(&e));
	move_to(&e, IBV_QPS_ERR);
	post_receive(&e, 5, 0, 1);
	struct ibv_wc wc = await_completion(&e);
	CHECK(wc.status == IBV_WC_WR_FLUSH_ERR && wc.wr_id == 5 && wc.qp_num == e.qp->qp_num);
}

SCENARIO(queues_resize_with_their_entries)
{
	struct end a = open_end("hca0", IBV_QPT_RC), b = open_end("hca1", IBV_QPT_RC);
	CHECK(b.srq = ibv_create_srq(b.pd, &(struct ibv_srq_init_attr){.attr = {7, 1, 0}}));
	b = add_qp(b, IBV_QPT_RC);
	connect_pair(&a, &b);
	for (uint64_t id = 0; id < 20; id++) {
		post_receive(&b, id, 0, 8);
		if (id < 4)
			CHECK(post_send(&a, IBV_WR_SEND, id, 0, 8) == 0 && await_completion(&a).status == IBV_WC_SUCCESS);
		if (id == 8)
			CHECK(ibv_modify_srq(b.srq, &(struct ibv_srq_attr){.max_wr = 100, .srq_limit = 5}, IBV_SRQ_MAX_WR | IBV_SRQ_LIMIT) == 0);
	}
	CHECK(ibv_resize_cq(b.cq, 3) == EINVAL && ibv_resize_cq(b.cq, 5000) == 0 && b.cq->cqe >= 5000);
	struct pollfd event = {b.context->async_fd, POLLIN, 0};
	for (uint64_t id = 4; id < 20; id++) {
		CHECK(post_send(&a, IBV_WR_SEND, id, 0, 8) == 0 && await_completion(&a).status == IBV_WC_SUCCESS);
		CHECK(poll(&event, 1, 0) == (19 - id < 5));
	}
	CHECK(await_async_event(&b) == IBV_EVENT_SRQ_LIMIT_REACHED);
	for (uint64_t id = 0; id < 20; id++)
		CHECK(await_completion(&b).wr_id == id);
}

/* rdma-core 44 gets both of these wrong in the request. */
SCENARIO(extended_posts_are_read_as_meant)
{
	struct end a = open_end("hca0", IBV_QPT_RC), b = open_end("hca1", IBV_QPT_RC);
	CHECK(a.qp = ibv_create_qp_ex(a.context, &(struct ibv_qp_init_attr_ex){
		.send_cq = a.cq, .recv_cq = a.cq, .qp_type = IBV_QPT_RC, .cap = {4, 4, 4, 4, 64}, .sq_sig_all = 1, .pd = a.pd,
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS, .send_ops_flags = IBV_QP_EX_WITH_SEND}));
	connect_pair(&a, &b);
	struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(a.qp);
	memcpy(a.buffer, "one, two", 8);
	for (int round = 0; round < 2; round++) {
		memset(b.buffer, 0, 64);
		post_receive(&b, 0, 0, 32);
		post_receive(&b, 0, 32, 32);
		ibv_wr_start(qp);
		ibv_wr_send(qp);
		ibv_wr_set_sge_list(qp, 2, (struct ibv_sge[]){{(uintptr_t)a.buffer, 5, a.mr->lkey}, {(uintptr_t)a.buffer + 5, 3, a.mr->lkey}});
		ibv_wr_send(qp);
		ibv_wr_set_inline_data(qp, "inline", 6);
		CHECK(ibv_wr_complete(qp) == 0 && await_completion(&b).byte_len == 8 && await_completion(&b).byte_len == 6);
		CHECK(strcmp((char *)b.buffer, "one, two") == 0 && strcmp((char *)b.buffer + 32, "inline") == 0);
	}
}
