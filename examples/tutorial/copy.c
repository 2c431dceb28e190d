/* copy FROM TO: copies a message between two of this host's adapters with an RDMA write.
 *
 * This program has two bugs on purpose. docs/tutorial.md finds and fixes them.
 */
#include <errno.h>
#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

enum { MAX_ADAPTERS = 64, PORT = 1, BUFFER_SIZE = 64 };
enum { ACCESS = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE };

/* An open adapter, with the objects that its endpoints share. */
struct adapter {
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_cq *cq;
	uint16_t lid;
};

/* One end of a reliable connection, with its buffer. */
struct endpoint {
	struct adapter *adapter;
	struct ibv_mr *mr;
	struct ibv_qp *qp;
	char buffer[BUFFER_SIZE];
};

static struct adapter adapters[MAX_ADAPTERS];
static int adapter_count;

/* fail reports a call that has failed, and returns false. */
static bool fail(const char *call, int error)
{
	fprintf(stderr, "copy: %s: %s\n", call, strerror(error));
	return false;
}

/* open_adapter leaves whatever it has created for close_adapters, even if it fails. */
static bool open_adapter(struct adapter *adapter, struct ibv_device *device)
{
	adapter->context = ibv_open_device(device);
	if (!adapter->context)
		return fail("ibv_open_device", errno);
	adapter->pd = ibv_alloc_pd(adapter->context);
	if (!adapter->pd)
		return fail("ibv_alloc_pd", errno);
	adapter->cq = ibv_create_cq(adapter->context, 1, NULL, NULL, 0);
	if (!adapter->cq)
		return fail("ibv_create_cq", errno);

	struct ibv_port_attr port;
	int error = ibv_query_port(adapter->context, PORT, &port);
	if (error)
		return fail("ibv_query_port", error);
	adapter->lid = port.lid;
	return true;
}

static bool open_adapters(void)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	if (!devices)
		return fail("ibv_get_device_list", errno);
	bool ok = true;
	for (int i = 0; ok && devices[i] && i < MAX_ADAPTERS; i++) {
		adapter_count++;
		ok = open_adapter(&adapters[i], devices[i]);
	}
	ibv_free_device_list(devices);
	return ok;
}

static void close_adapters(void)
{
	for (int i = 0; i < adapter_count; i++) {
		if (adapters[i].cq)
			ibv_destroy_cq(adapters[i].cq);
		if (adapters[i].pd)
			ibv_dealloc_pd(adapters[i].pd);
		if (adapters[i].context)
			ibv_close_device(adapters[i].context);
	}
}

static struct adapter *find_adapter(const char *name)
{
	for (int i = 0; i < adapter_count; i++)
		if (strcmp(ibv_get_device_name(adapters[i].context->device), name) == 0)
			return &adapters[i];
	return NULL;
}

/* create_endpoint should leave nothing behind if it fails. */
static bool create_endpoint(struct endpoint *end, const char *adapter_name)
{
	struct adapter *adapter = find_adapter(adapter_name);
	if (!adapter)
		return fail(adapter_name, ENODEV);
	end->adapter = adapter;

	end->mr = ibv_reg_mr(adapters->pd, end->buffer, BUFFER_SIZE, ACCESS);
	if (!end->mr)
		return fail("ibv_reg_mr", errno);

	struct ibv_qp_init_attr attr = {
		.qp_type = IBV_QPT_RC,
		.send_cq = adapter->cq,
		.recv_cq = adapter->cq,
		.cap = {.max_send_wr = 1, .max_send_sge = 1},
	};
	end->qp = ibv_create_qp(adapter->pd, &attr);
	if (!end->qp) {
		fail("ibv_create_qp", errno);
		return false;
	}
	return true;
}

static void destroy_endpoint(struct endpoint *end)
{
	ibv_destroy_qp(end->qp);
	ibv_dereg_mr(end->mr);
}

static bool move_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, enum ibv_qp_state state, int mask)
{
	attr->qp_state = state;
	int error = ibv_modify_qp(qp, attr, IBV_QP_STATE | mask);
	if (error)
		return fail("ibv_modify_qp", error);
	return true;
}

/* connect_to takes an endpoint's QP through INIT and RTR to RTS. */
static bool connect_to(struct endpoint *end, const struct endpoint *peer)
{
	const int init_mask = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
	const int rtr_mask = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
			     IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
	const int rts_mask = IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
			     IBV_QP_MAX_QP_RD_ATOMIC;
	struct ibv_qp_attr attr = {
		.port_num = PORT,
		.qp_access_flags = ACCESS,
		.ah_attr = {.dlid = peer->adapter->lid, .port_num = PORT},
		.dest_qp_num = peer->qp->qp_num,
		.path_mtu = IBV_MTU_1024,
		.timeout = 14,
		.retry_cnt = 7,
	};
	return move_qp(end->qp, &attr, IBV_QPS_INIT, init_mask) &&
	       move_qp(end->qp, &attr, IBV_QPS_RTR, rtr_mask) &&
	       move_qp(end->qp, &attr, IBV_QPS_RTS, rts_mask);
}

/* write_buffer copies one endpoint's buffer into the other's, and waits for the completion. */
static bool write_buffer(struct endpoint *from, struct endpoint *to)
{
	struct ibv_sge sge = {
		.addr = (uintptr_t)from->buffer,
		.length = BUFFER_SIZE,
		.lkey = from->mr->lkey,
	};
	struct ibv_send_wr request = {
		.opcode = IBV_WR_RDMA_WRITE,
		.send_flags = IBV_SEND_SIGNALED,
		.sg_list = &sge,
		.num_sge = 1,
		.wr.rdma = {.remote_addr = (uintptr_t)to->buffer, .rkey = to->mr->rkey},
	};
	struct ibv_send_wr *refused;
	int error = ibv_post_send(from->qp, &request, &refused);
	if (error)
		return fail("ibv_post_send", error);

	struct ibv_wc completion;
	int polled;
	do
		polled = ibv_poll_cq(from->adapter->cq, 1, &completion);
	while (polled == 0);
	if (polled < 0)
		return fail("ibv_poll_cq", EIO);
	if (completion.status != IBV_WC_SUCCESS) {
		fprintf(stderr, "copy: the write failed: %s\n", ibv_wc_status_str(completion.status));
		return false;
	}
	return true;
}

static bool copy(const char *from_name, const char *to_name)
{
	struct endpoint from = {.buffer = "hello, fabric"};
	struct endpoint to = {0};
	if (!create_endpoint(&from, from_name))
		return false;
	if (!create_endpoint(&to, to_name)) {
		destroy_endpoint(&from);
		return false;
	}

	bool ok = connect_to(&from, &to) && connect_to(&to, &from) && write_buffer(&from, &to);
	if (ok)
		printf("%s received \"%s\"\n", to_name, to.buffer);
	destroy_endpoint(&to);
	destroy_endpoint(&from);
	return ok;
}

int main(int argc, char **argv)
{
	if (argc != 3) {
		fprintf(stderr, "usage: copy FROM TO, as in: copy hca0 hca1\n");
		return 2;
	}
	bool ok = open_adapters() && copy(argv[1], argv[2]);
	close_adapters();
	return ok ? 0 : 1;
}
