/* Scenarios for a host whose hca1 has the limits that limits_test.go gives it. Its hca0 has none. */
#include "rig.h"

#include <arpa/inet.h>
#include <rdma/rdma_cma.h>

#define MAX_INLINE 70 /* which no query reports */

static struct ibv_device_attr limits_of(const struct end *e)
{
	struct ibv_device_attr d;
	CHECK(ibv_query_device(e->context, &d) == 0);
	return d;
}

SCENARIO(sizes_past_low_limits_are_refused)
{
	struct end e = open_end("hca1", IBV_QPT_RC);
	struct ibv_device_attr d = limits_of(&e);

	CHECK(!ibv_create_cq(e.context, d.max_cqe + 1, NULL, NULL, 0) && errno == EINVAL);
	CHECK(ibv_resize_cq(e.cq, d.max_cqe + 1) == EINVAL);
	CHECK(ibv_resize_cq(e.cq, d.max_cqe) == 0 && e.cq->cqe == d.max_cqe);

	struct ibv_srq_init_attr srq = {.attr = {.max_wr = d.max_srq_wr + 1, .max_sge = 1}};
	CHECK(!ibv_create_srq(e.pd, &srq) && errno == EINVAL);
	srq.attr = (struct ibv_srq_attr){.max_wr = 1, .max_sge = d.max_srq_sge + 1};
	CHECK(!ibv_create_srq(e.pd, &srq) && errno == EINVAL);
	srq.attr = (struct ibv_srq_attr){.max_wr = d.max_srq_wr, .max_sge = d.max_srq_sge};
	CHECK(ibv_create_srq(e.pd, &srq));
	CHECK((int)srq.attr.max_wr == d.max_srq_wr && (int)srq.attr.max_sge == d.max_srq_sge);

	const struct ibv_qp_cap most = {
		.max_send_wr = d.max_qp_wr,
		.max_recv_wr = d.max_qp_wr,
		.max_send_sge = d.max_sge,
		.max_recv_sge = d.max_sge,
		.max_inline_data = MAX_INLINE,
	};
	struct ibv_qp_init_attr qp = {
		.send_cq = e.cq,
		.recv_cq = e.cq,
		.qp_type = IBV_QPT_RC,
		.cap = most,
	};
	uint32_t *fields[] = {
		&qp.cap.max_send_wr,  &qp.cap.max_recv_wr,     &qp.cap.max_send_sge,
		&qp.cap.max_recv_sge, &qp.cap.max_inline_data,
	};
	for (size_t i = 0; i < LENGTH_OF(fields); i++) {
		*fields[i] += 1;
		CHECK(!ibv_create_qp(e.pd, &qp) && errno == EINVAL);
		qp.cap = most;
	}
	CHECK(ibv_create_qp(e.pd, &qp));
	CHECK(memcmp(&qp.cap, &most, sizeof most) == 0);
}

/* post_pieces posts a signalled write of count SGEs of a length each, and returns its errno. */
static int post_pieces(struct end *e, int count, uint32_t length, unsigned flags)
{
	struct ibv_sge sges[count];
	for (int i = 0; i < count; i++)
		sges[i] = sge_of(e, i * length, length);
	struct ibv_send_wr wr = {
		.sg_list = sges,
		.num_sge = count,
		.opcode = IBV_WR_RDMA_WRITE,
		.send_flags = IBV_SEND_SIGNALED | flags,
		.wr.rdma = {.remote_addr = e->peer.buffer, .rkey = e->peer.rkey},
	};
	struct ibv_send_wr *bad;
	return abs(ibv_post_send(e->qp, &wr, &bad)); /* some providers negate it */
}

SCENARIO(requests_past_low_limits_are_refused)
{
	struct end large = open_end("hca0", IBV_QPT_RC);
	struct end small = open_end("hca1", IBV_QPT_RC);
	int max_sge = limits_of(&small).max_sge;
	struct ibv_qp_init_attr attr = {
		.send_cq = small.cq,
		.recv_cq = small.cq,
		.qp_type = IBV_QPT_RC,
		.cap = {.max_send_wr = 1, .max_send_sge = max_sge, .max_inline_data = MAX_INLINE},
	};
	small.qp = ibv_create_qp(small.pd, &attr);
	CHECK(small.qp);
	connect_pair(&large, &small);

	/* The later rounds are on the direct path, if the fabric has one. */
	for (int round = 1; round <= 50; round++) {
		CHECK(post_pieces(&small, max_sge + 1, 1, 0) == EINVAL);
		CHECK(post_pieces(&small, 1, MAX_INLINE + 1, IBV_SEND_INLINE) == EINVAL);
		CHECK(post_pieces(&small, max_sge, 1, 0) == 0);
		CHECK(await_completion(&small).status == IBV_WC_SUCCESS);
		memset(small.buffer, round, MAX_INLINE);
		CHECK(post_pieces(&small, 1, MAX_INLINE, IBV_SEND_INLINE) == 0);
		CHECK(await_completion(&small).status == IBV_WC_SUCCESS);
		CHECK(all_bytes_are(large.buffer, MAX_INLINE, round));
	}
}

/* CHECK_ROOM checks that create succeeds so many times, and then fails with ENOMEM. */
#define CHECK_ROOM(times, create) \
	do { \
		for (int made = 0; made < (times); made++) \
			CHECK(create); \
		CHECK(!(create) && errno == ENOMEM); \
	} while (0)

SCENARIO(objects_past_low_limits_are_refused)
{
	struct end e = open_end("hca1", IBV_QPT_RC); /* it has a PD, an MR, a CQ and a QP */
	struct ibv_device_attr d = limits_of(&e);
	struct ibv_qp_init_attr qp = {.send_cq = e.cq, .recv_cq = e.cq, .qp_type = IBV_QPT_UD};
	struct ibv_srq_init_attr srq = {.attr = {.max_wr = 1, .max_sge = 1}};
	struct ibv_ah_attr path = path_to(&e, address_of(&e));
	CHECK_ROOM(d.max_pd - 1, ibv_alloc_pd(e.context));
	CHECK_ROOM(d.max_mr - 1, ibv_reg_mr(e.pd, e.buffer, 1, 0));
	CHECK_ROOM(d.max_cq - 1, ibv_create_cq(e.context, 1, NULL, NULL, 0));
	CHECK_ROOM(d.max_qp - 1, ibv_create_qp(e.pd, &qp));
	CHECK_ROOM(d.max_srq, ibv_create_srq(e.pd, &srq));
	CHECK_ROOM(d.max_ah, ibv_create_ah(e.pd, &path));
	CHECK(ibv_destroy_qp(e.qp) == 0);
	CHECK_ROOM(1, ibv_create_qp(e.pd, &qp));
}

SCENARIO(features_that_are_off_are_refused)
{
	struct end large, small;
	open_busy_pair(&large, &small, IBV_QPT_RC, 50);
	struct ibv_device_attr_ex d;
	CHECK(ibv_query_device_ex(small.context, NULL, &d) == 0);
	CHECK(d.orig_attr.atomic_cap == IBV_ATOMIC_NONE);
	CHECK(d.odp_caps.general_caps == 0 && d.odp_caps.per_transport_caps.rc_odp_caps == 0);
	CHECK(!(d.orig_attr.device_cap_flags & IBV_DEVICE_MEM_WINDOW));

	CHECK(!ibv_alloc_mw(small.pd, IBV_MW_TYPE_1) && errno == EOPNOTSUPP);
	CHECK(!ibv_reg_mr(small.pd, small.buffer, 1, IBV_ACCESS_ON_DEMAND) && errno == EOPNOTSUPP);
	CHECK(ibv_reg_mr(large.pd, large.buffer, 1, IBV_ACCESS_ON_DEMAND));

	CHECK(increment(&large, 0, 8) == IBV_WC_REM_INV_REQ_ERR);
	open_busy_pair(&large, &small, IBV_QPT_RC, 50);
	CHECK(increment(&small, 0, 8) == IBV_WC_LOC_QP_OP_ERR);
}

/* connect_asking returns the errno of an rdma_connect from $OWN to $PEER, where nobody listens. */
static int connect_asking(uint8_t responder_resources, uint8_t initiator_depth)
{
	struct sockaddr_in own = {.sin_family = AF_INET};
	struct sockaddr_in peer = {.sin_family = AF_INET, .sin_port = htons(7)};
	CHECK(inet_pton(AF_INET, getenv("OWN"), &own.sin_addr) == 1);
	CHECK(inet_pton(AF_INET, getenv("PEER"), &peer.sin_addr) == 1);
	struct rdma_cm_id *id;
	CHECK(rdma_create_id(NULL, &id, NULL, RDMA_PS_TCP) == 0);
	CHECK(rdma_resolve_addr(id, (struct sockaddr *)&own, (struct sockaddr *)&peer, 10000) == 0);
	CHECK(rdma_resolve_route(id, 10000) == 0);
	struct rdma_conn_param param = {
		.responder_resources = responder_resources,
		.initiator_depth = initiator_depth,
		.qp_num = 1234,
	};
	CHECK(rdma_connect(id, &param) == -1);
	return errno;
}

SCENARIO(rdma_cm_keeps_to_low_limits)
{
	struct end e = open_end("hca1", IBV_QPT_RC);
	struct ibv_device_attr d = limits_of(&e);
	CHECK(connect_asking(d.max_qp_rd_atom + 1, 1) == EINVAL);
	CHECK(connect_asking(1, d.max_qp_init_rd_atom + 1) == EINVAL);
	CHECK(connect_asking(d.max_qp_rd_atom, d.max_qp_init_rd_atom) == ECONNREFUSED);
}

SCENARIO(a_path_mtu_above_a_links_loses_large_packets)
{
	struct end large = open_end("hca0", IBV_QPT_RC);
	struct end small = open_end("hca1", IBV_QPT_RC);
	large.mtu = IBV_MTU_4096;
	small.mtu = IBV_MTU_4096;
	connect_pair(&large, &small);
	/* These are enough to earn a grant, if there were one to be had. */
	for (int i = 0; i < 50; i++)
		CHECK(post_and_wait(&large, IBV_WR_RDMA_WRITE, 0, 1024) == IBV_WC_SUCCESS);
	memset(large.buffer, 1, 1025);
	CHECK(post_and_wait(&large, IBV_WR_RDMA_WRITE, 0, 1025) == IBV_WC_RETRY_EXC_ERR);
	CHECK(all_bytes_are(small.buffer, 1025, 0));
}
