/* reuse: writes a greeting over a QP that is connected to itself.
 *
 * This program has a bug on purpose, which `verbena run --sanitize` finds. It leaves its objects to exit.
 */
#include <assert.h>
#include <infiniband/verbs.h>
#include <stdio.h>
#include <string.h>

enum { PORT = 1, ACCESS = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE };

static struct {
	char out[16], in[16];
} buffers = {.out = "hello"};

static void move_qp(struct ibv_qp *qp, struct ibv_qp_attr attr, int mask)
{
	int error = ibv_modify_qp(qp, &attr, IBV_QP_STATE | mask);
	assert(!error);
}

static struct ibv_qp *loopback_qp(struct ibv_pd *pd, struct ibv_cq *cq)
{
	struct ibv_port_attr port;
	int error = ibv_query_port(pd->context, PORT, &port);
	struct ibv_qp_init_attr init = {.qp_type = IBV_QPT_UC, .send_cq = cq, .recv_cq = cq, .sq_sig_all = 1};
	init.cap = (struct ibv_qp_cap){.max_send_wr = 1, .max_send_sge = 1};
	struct ibv_qp *qp = ibv_create_qp(pd, &init);
	assert(qp && !error);

	struct ibv_qp_attr attr = {.qp_state = IBV_QPS_INIT, .port_num = PORT, .qp_access_flags = ACCESS};
	move_qp(qp, attr, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
	attr = (struct ibv_qp_attr){.qp_state = IBV_QPS_RTR, .dest_qp_num = qp->qp_num, .path_mtu = IBV_MTU_1024};
	attr.ah_attr = (struct ibv_ah_attr){.dlid = port.lid, .port_num = PORT};
	move_qp(qp, attr, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN);
	move_qp(qp, (struct ibv_qp_attr){.qp_state = IBV_QPS_RTS}, IBV_QP_SQ_PSN);
	return qp;
}

static void greet(struct ibv_qp *qp, const struct ibv_mr *mr)
{
	struct ibv_sge sge = {.addr = (uintptr_t)buffers.out, .length = sizeof buffers.out, .lkey = mr->lkey};
	struct ibv_send_wr request = {.wr_id = 1, .opcode = IBV_WR_RDMA_WRITE, .sg_list = &sge, .num_sge = 1};
	request.wr.rdma.remote_addr = (uintptr_t)buffers.in;
	request.wr.rdma.rkey = mr->rkey;
	struct ibv_send_wr *refused;
	int error = ibv_post_send(qp, &request, &refused);
	assert(!error);
}

int main(void)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	assert(devices && devices[0]);
	struct ibv_context *context = ibv_open_device(devices[0]);
	assert(context);
	struct ibv_pd *pd = ibv_alloc_pd(context);
	struct ibv_cq *cq = ibv_create_cq(context, 1, NULL, NULL, 0);
	assert(pd && cq);
	struct ibv_mr *mr = ibv_reg_mr(pd, &buffers, sizeof buffers, ACCESS);
	assert(mr);

	greet(loopback_qp(pd, cq), mr);
	strcpy(buffers.out, "goodbye"); /* too soon */

	struct ibv_wc completion;
	while (ibv_poll_cq(cq, 1, &completion) == 0)
		continue;
	printf("received \"%s\"\n", buffers.in);
	return completion.status != IBV_WC_SUCCESS;
}
