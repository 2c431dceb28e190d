/* The usual mistakes, each of which `verbena why` must explain. */
#include "rig.h"

/* The requester and the responder of the current mistake. */
static struct end a;
static struct end b;

static void open_new_ends(void)
{
	a = open_end("hca0", IBV_QPT_RC);
	b = open_end("hca1", IBV_QPT_RC);
}

static void connect_new_ends(void)
{
	open_new_ends();
	connect_pair(&a, &b);
}

static void connect_new_qps(enum ibv_qp_type type)
{
	a = add_qp(a, type);
	b = add_qp(b, type);
	connect_pair(&a, &b);
}

static enum ibv_wc_status write_status(uint32_t length)
{
	return post_and_wait(&a, IBV_WR_RDMA_WRITE, 0, length);
}

static void use_wrong_memory(void)
{
	/* A key that nobody has. */
	connect_new_ends();
	a.peer.rkey ^= BAD_KEY_BIT;
	CHECK(write_status(8) == IBV_WC_REM_ACCESS_ERR);

	/* A key of another adapter. */
	connect_new_ends();
	a.peer.rkey = a.mr->rkey;
	CHECK(write_status(8) == IBV_WC_REM_ACCESS_ERR);

	/* An address past the end of the region. */
	connect_new_ends();
	a.peer.buffer += BUFFER_SIZE;
	CHECK(write_status(8) == IBV_WC_REM_ACCESS_ERR);

	/* A region without access rights. */
	connect_new_ends();
	a.peer.rkey = ibv_reg_mr(b.pd, b.buffer, 8, 0)->rkey;
	CHECK(post_and_wait(&a, IBV_WR_RDMA_READ, 0, 8) == IBV_WC_REM_ACCESS_ERR);

	/* A local region in another PD. */
	connect_new_ends();
	a.mr = ibv_reg_mr(ibv_alloc_pd(a.context), a.buffer, 8, 0);
	CHECK(write_status(8) == IBV_WC_LOC_PROT_ERR);
}

static void connect_wrongly(void)
{
	/* The peer is still in RESET. */
	open_new_ends();
	connect_to(&a, address_of(&b));
	CHECK(write_status(8) == IBV_WC_RETRY_EXC_ERR);

	/* There is no QP of that number. */
	open_new_ends();
	struct address nobody = address_of(&b);
	nobody.qpn = 0x9999;
	connect_to(&a, nobody);
	CHECK(write_status(8) == IBV_WC_RETRY_EXC_ERR);

	/* The ends disagree on the PSN, on the MTU, or on the partition. */
	open_new_ends();
	a.psn = 1000;
	connect_pair(&a, &b);
	CHECK(write_status(8) == IBV_WC_RETRY_EXC_ERR);

	open_new_ends();
	a.mtu = IBV_MTU_2048;
	connect_pair(&a, &b);
	CHECK(write_status(5000) == IBV_WC_REM_INV_REQ_ERR);

	open_new_ends();
	a.pkey_index = 1;
	connect_pair(&a, &b);
	CHECK(write_status(8) == IBV_WC_RETRY_EXC_ERR);
}

static void misuse_verbs(void)
{
	const int without_access_flags = IBV_QP_STATE | IBV_QP_PORT | IBV_QP_PKEY_INDEX;
	struct ibv_qp_attr init = {.qp_state = IBV_QPS_INIT, .port_num = 1};
	CHECK(ibv_modify_qp(a.qp, &init, without_access_flags) == EINVAL);
	CHECK(ibv_destroy_cq(a.cq) == EBUSY);
}

/* The sender of a datagram succeeds, whatever becomes of it. */
static void send_datagram(uint32_t qkey)
{
	struct ibv_ah_attr path = path_to(&a, a.peer);
	struct ibv_send_wr wr = {
		.opcode = IBV_WR_SEND,
		.send_flags = IBV_SEND_SIGNALED,
		.wr.ud.ah = ibv_create_ah(a.pd, &path),
		.wr.ud.remote_qpn = a.peer.qpn,
		.wr.ud.remote_qkey = qkey,
	};
	struct ibv_send_wr *bad;
	CHECK(ibv_post_send(a.qp, &wr, &bad) == 0);
	CHECK(await_completion(&a).status == IBV_WC_SUCCESS);
}

static void lose_datagrams(void)
{
	connect_new_qps(IBV_QPT_UD);
	send_datagram(QKEY + 1);
	send_datagram(QKEY); /* for which no receive is posted */
}

static void overrun_a_cq(void)
{
	a.cq = ibv_create_cq(a.context, 1, NULL, NULL, 0);
	CHECK(a.cq);
	connect_new_qps(IBV_QPT_RC);
	for (int i = 0; i < 4; i++)
		post_send(&a, IBV_WR_RDMA_WRITE, 1, 0, 8);
	CHECK(await_async_event(&a) == IBV_EVENT_CQ_ERR);
}

static void write_over_a_link_that_is_down(void)
{
	connect_new_ends();
	CHECK(system("verbena link down node1/hca1") == 0);
	CHECK(write_status(8) == IBV_WC_RETRY_EXC_ERR);
}

SCENARIO(make_every_mistake)
{
	use_wrong_memory();
	connect_wrongly();
	open_new_ends();
	misuse_verbs();
	lose_datagrams();
	overrun_a_cq();
	write_over_a_link_that_is_down();
}
