/* Every call that `verbena fail` can name. */
#include <arpa/inet.h>
#include <infiniband/umad.h>
#include <infiniband/umad_types.h>
#include <rdma/rdma_cma.h>

#include "rig.h"

/* TRY makes a call. If that fails, it prints the name and the errno, and repeats the call, which
 * must then succeed. */
#define TRY(name, succeeds) \
	do { \
		if (!(succeeds)) { \
			printf("%s %s\n", name, strerrorname_np(errno)); \
			CHECK(succeeds); \
		} \
	} while (0)

static void verbs_calls(struct ibv_device *device)
{
	static char buffer[64];
	union ibv_gid group = {.raw = {0xff, 0x12, [15] = 1}};
	struct ibv_context *c;
	struct ibv_pd *pd;
	struct ibv_mr *mr;
	struct ibv_mw *mw;
	struct ibv_ah *ah;
	struct ibv_comp_channel *channel;
	struct ibv_cq *cq;
	struct ibv_srq *srq;
	struct ibv_qp *qp;
	struct ibv_ah_attr path = {.dlid = 1, .port_num = 1};
	struct ibv_srq_init_attr srq_attr = {.attr = {.max_wr = 8, .max_sge = 1}};
	struct ibv_qp_attr init = {.qp_state = IBV_QPS_INIT, .port_num = 1};
	const int init_mask = IBV_QP_STATE | IBV_QP_PORT | IBV_QP_PKEY_INDEX | IBV_QP_QKEY;

	TRY("open_device", c = ibv_open_device(device));
	TRY("query_device", ibv_query_device(c, &(struct ibv_device_attr){0}) == 0);
	TRY("query_port", ibv_query_port(c, 1, &(struct ibv_port_attr){0}) == 0);
	TRY("query_gid", ibv_query_gid_ex(c, 1, 0, &(struct ibv_gid_entry){0}, 0) == 0);
	TRY("alloc_pd", pd = ibv_alloc_pd(c));
	TRY("reg_mr", mr = ibv_reg_mr(pd, buffer, sizeof buffer, ALL_RIGHTS));
	TRY("alloc_mw", mw = ibv_alloc_mw(pd, IBV_MW_TYPE_1));
	TRY("create_ah", ah = ibv_create_ah(pd, &path));
	TRY("create_comp_channel", channel = ibv_create_comp_channel(c));
	TRY("create_cq", cq = ibv_create_cq(c, 1, NULL, channel, 0));
	TRY("resize_cq", ibv_resize_cq(cq, 100) == 0);
	TRY("req_notify_cq", ibv_req_notify_cq(cq, 0) == 0);
	TRY("create_srq", srq = ibv_create_srq(pd, &srq_attr));
	TRY("modify_srq",
	    ibv_modify_srq(srq, &(struct ibv_srq_attr){.srq_limit = 1}, IBV_SRQ_LIMIT) == 0);
	TRY("query_srq", ibv_query_srq(srq, &(struct ibv_srq_attr){0}) == 0);

	struct ibv_qp_init_attr qp_attr = {
		.qp_type = IBV_QPT_UD,
		.send_cq = cq,
		.recv_cq = cq,
		.srq = srq,
	};
	TRY("create_qp", qp = ibv_create_qp(pd, &qp_attr));
	TRY("modify_qp", ibv_modify_qp(qp, &init, init_mask) == 0);
	TRY("query_qp", ibv_query_qp(qp, &init, IBV_QP_STATE, &(struct ibv_qp_init_attr){0}) == 0);
	TRY("attach_mcast", ibv_attach_mcast(qp, &group, 0xc001) == 0);
	TRY("detach_mcast", ibv_detach_mcast(qp, &group, 0xc001) == 0);

	TRY("destroy_qp", ibv_destroy_qp(qp) == 0);
	TRY("destroy_srq", ibv_destroy_srq(srq) == 0);
	TRY("destroy_cq", ibv_destroy_cq(cq) == 0);
	TRY("destroy_ah", ibv_destroy_ah(ah) == 0);
	TRY("dealloc_mw", ibv_dealloc_mw(mw) == 0);
	TRY("dereg_mr", ibv_dereg_mr(mr) == 0);
	TRY("dealloc_pd", ibv_dealloc_pd(pd) == 0);
	CHECK(ibv_destroy_comp_channel(channel) == 0);
	CHECK(ibv_close_device(c) == 0);
}

static void data_path_calls(void)
{
	struct end a = open_end("hca0", IBV_QPT_RC);
	connect_to(&a, address_of(&a));
	struct ibv_recv_wr receive = {0}, *bad_receive;
	struct ibv_send_wr send = {.opcode = IBV_WR_SEND}, *bad_send;
	struct ibv_wc wc;
	int polled;
	TRY("post_recv", (errno = ibv_post_recv(a.qp, &receive, &bad_receive)) == 0);
	TRY("post_send", (errno = ibv_post_send(a.qp, &send, &bad_send)) == 0);
	TRY("poll_cq", (errno = -(polled = ibv_poll_cq(a.cq, 1, &wc))) <= 0);
	if (polled == 0)
		wc = await_completion(&a);
	CHECK(wc.status == IBV_WC_SUCCESS && ibv_poll_cq(a.cq, 1, &wc) == 0); /* each was posted once */
	close_end(&a);
}

static void umad_calls(void)
{
	static char buffer[1024];
	int fd = umad_open_port("hca0", 1);
	int agent;
	*(struct umad_hdr *)umad_get_mad(buffer) = (struct umad_hdr){
		.base_version = 1,
		.mgmt_class = UMAD_CLASS_SUBN_LID_ROUTED,
		.class_version = 1,
		.method = UMAD_METHOD_GET,
		.tid = 1,
	};
	umad_set_addr(buffer, 1, 0, 0, 0);
	TRY("umad_register", (agent = umad_register(fd, UMAD_CLASS_SUBN_LID_ROUTED, 1, 0, NULL)) >= 0);
	TRY("umad_send", umad_send(fd, agent, buffer, 256, 100, 0) == 0);
	CHECK(umad_unregister(fd, agent) == 0);
	CHECK(umad_close_port(fd) == 0);
}

/* await_cm_event skips events until one has the wanted type, and returns the id of that one. */
static struct rdma_cm_id *await_cm_event(struct rdma_event_channel *channel,
					 enum rdma_cm_event_type type)
{
	for (;;) {
		struct rdma_cm_event *event;
		CHECK(rdma_get_cm_event(channel, &event) == 0);
		struct rdma_cm_id *id = event->id;
		bool wanted = event->event == type;
		CHECK(rdma_ack_cm_event(event) == 0);
		if (wanted)
			return id;
	}
}

enum { TIMEOUT_MS = 1000 };

/* connection_calls connects to the listener at an address, which accepts or rejects that. The ids
 * have no QPs, so they name QP numbers: qp_num, and the one after it. */
static void connection_calls(struct rdma_event_channel *channel, struct sockaddr *address,
			     uint32_t qp_num, bool accept)
{
	struct rdma_cm_id *client;
	CHECK(rdma_create_id(channel, &client, NULL, RDMA_PS_TCP) == 0);
	TRY("resolve_addr", rdma_resolve_addr(client, NULL, address, TIMEOUT_MS) == 0);
	await_cm_event(channel, RDMA_CM_EVENT_ADDR_RESOLVED);
	TRY("resolve_route", rdma_resolve_route(client, TIMEOUT_MS) == 0);
	await_cm_event(channel, RDMA_CM_EVENT_ROUTE_RESOLVED);
	TRY("connect", rdma_connect(client, &(struct rdma_conn_param){.qp_num = qp_num}) == 0);

	struct rdma_cm_id *server = await_cm_event(channel, RDMA_CM_EVENT_CONNECT_REQUEST);
	if (accept) {
		struct rdma_conn_param param = {.qp_num = qp_num + 1};
		TRY("accept", rdma_accept(server, &param) == 0);
		CHECK(rdma_establish(await_cm_event(channel, RDMA_CM_EVENT_CONNECT_RESPONSE)) == 0);
		TRY("disconnect", rdma_disconnect(client) == 0);
	} else {
		TRY("reject", rdma_reject(server, NULL, 0) == 0);
	}
	CHECK(rdma_destroy_id(server) == 0);
	CHECK(rdma_destroy_id(client) == 0);
}

static void multicast_calls(struct rdma_event_channel *channel, struct sockaddr *own)
{
	struct sockaddr_in group = {
		.sin_family = AF_INET,
		.sin_addr.s_addr = inet_addr("239.1.1.1"),
	};
	struct rdma_cm_id *id;
	CHECK(rdma_create_id(channel, &id, NULL, RDMA_PS_UDP) == 0);
	CHECK(rdma_resolve_addr(id, NULL, own, TIMEOUT_MS) == 0);
	await_cm_event(channel, RDMA_CM_EVENT_ADDR_RESOLVED);
	TRY("join_multicast", rdma_join_multicast(id, (struct sockaddr *)&group, NULL) == 0);
	CHECK(rdma_destroy_id(await_cm_event(channel, RDMA_CM_EVENT_MULTICAST_JOIN)) == 0);
}

static void cm_calls(void)
{
	struct sockaddr_in loopback = {
		.sin_family = AF_INET,
		.sin_port = htons(7471),
		.sin_addr.s_addr = htonl(INADDR_LOOPBACK),
	};
	struct sockaddr *own = (struct sockaddr *)&loopback;
	struct rdma_event_channel *channel = rdma_create_event_channel();
	struct rdma_cm_id *listener;
	TRY("create_id", rdma_create_id(channel, &listener, NULL, RDMA_PS_TCP) == 0);
	TRY("bind_addr", rdma_bind_addr(listener, own) == 0);
	TRY("listen", rdma_listen(listener, 1) == 0);

	/* The QP numbers of an earlier run may still be in the time-wait state. */
	uint32_t unused_qp_num = (uint32_t)getpid() * 4;
	connection_calls(channel, own, unused_qp_num + 1, false);
	connection_calls(channel, own, unused_qp_num + 2, true);
	CHECK(rdma_destroy_id(listener) == 0);

	multicast_calls(channel, own);
	rdma_destroy_event_channel(channel);
}

SCENARIO(make_every_call)
{
	verbs_calls(ibv_get_device_list(NULL)[0]);
	data_path_calls();
	umad_calls();
	cm_calls();
}
