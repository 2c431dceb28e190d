/* The usual mistakes, each of which `verbena why` must explain. */
#include "rig.h"

static struct end a, b;

static void fresh(void)
{
	a = open_end("hca0", IBV_QPT_RC);
	b = open_end("hca1", IBV_QPT_RC);
}

static void fails(enum ibv_wr_opcode opcode, size_t offset, uint32_t length, enum ibv_wc_status status)
{
	CHECK(post_send(&a, opcode, 1, offset, length) == 0 && await_completion(&a).status == status);
}

static void wrong_memory(void)
{
	fresh(), connect_pair(&a, &b), a.peer.rkey ^= 0x400000;
	fails(IBV_WR_RDMA_WRITE, 0, 8, IBV_WC_REM_ACCESS_ERR);
	fresh(), connect_pair(&a, &b), a.peer.rkey = a.mr->rkey;
	fails(IBV_WR_RDMA_WRITE, 0, 8, IBV_WC_REM_ACCESS_ERR);
	fresh(), connect_pair(&a, &b), a.peer.buffer += BUFFER_SIZE;
	fails(IBV_WR_RDMA_WRITE, 0, 8, IBV_WC_REM_ACCESS_ERR);
	fresh(), connect_pair(&a, &b), a.peer.rkey = ibv_reg_mr(b.pd, b.buffer, 8, 0)->rkey;
	fails(IBV_WR_RDMA_READ, 0, 8, IBV_WC_REM_ACCESS_ERR);
	fresh(), connect_pair(&a, &b), a.mr = ibv_reg_mr(ibv_alloc_pd(a.context), a.buffer, 8, 0);
	fails(IBV_WR_RDMA_WRITE, 0, 8, IBV_WC_LOC_PROT_ERR);
}

static void wrong_peers(void)
{
	fresh(), connect_to(&a, address_of(&b));
	fails(IBV_WR_RDMA_WRITE, 0, 8, IBV_WC_RETRY_EXC_ERR);
	fresh(), connect_to(&a, (struct address){.lid = address_of(&b).lid, .qpn = 0x9999});
	fails(IBV_WR_RDMA_WRITE, 0, 8, IBV_WC_RETRY_EXC_ERR);
	fresh(), a.psn = 1000, connect_pair(&a, &b);
	fails(IBV_WR_RDMA_WRITE, 0, 8, IBV_WC_RETRY_EXC_ERR);
	fresh(), a.mtu = IBV_MTU_2048, connect_pair(&a, &b);
	fails(IBV_WR_RDMA_WRITE, 0, 5000, IBV_WC_REM_INV_REQ_ERR);
	fresh(), a.pkey_index = 1, connect_pair(&a, &b);
	fails(IBV_WR_RDMA_WRITE, 0, 8, IBV_WC_RETRY_EXC_ERR);
}

static void datagram(uint32_t qkey)
{
	struct ibv_ah *ah = ibv_create_ah(a.pd, &(struct ibv_ah_attr){.dlid = a.peer.lid, .port_num = 1});
	struct ibv_send_wr *bad, wr = {.opcode = IBV_WR_SEND, .send_flags = IBV_SEND_SIGNALED, .wr.ud = {ah, a.peer.qpn, qkey}};
	CHECK(ibv_post_send(a.qp, &wr, &bad) == 0 && await_completion(&a).status == IBV_WC_SUCCESS);
}

SCENARIO(make_every_mistake)
{
	wrong_memory();
	wrong_peers();

	fresh();
	CHECK(ibv_modify_qp(a.qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_INIT, .port_num = 1}, IBV_QP_STATE | IBV_QP_PORT | IBV_QP_PKEY_INDEX) == EINVAL);
	CHECK(ibv_destroy_cq(a.cq) == EBUSY);
	a = add_qp(a, IBV_QPT_UD), b = add_qp(b, IBV_QPT_UD), connect_pair(&a, &b);
	datagram(QKEY + 1);
	datagram(QKEY);

	CHECK(a.cq = ibv_create_cq(a.context, 1, NULL, NULL, 0));
	a = add_qp(a, IBV_QPT_RC), b = add_qp(b, IBV_QPT_RC), connect_pair(&a, &b);
	for (int i = 0; i < 4; i++)
		post_send(&a, IBV_WR_RDMA_WRITE, 1, 0, 8);
	CHECK(await_async_event(&a) == IBV_EVENT_CQ_ERR);

	fresh(), connect_pair(&a, &b);
	CHECK(system("verbena link down node1/hca1") == 0);
	fails(IBV_WR_RDMA_WRITE, 0, 8, IBV_WC_RETRY_EXC_ERR);
}
