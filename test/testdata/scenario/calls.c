/* Every call that `verbena fail` can name. */
#include <arpa/inet.h>
#include <infiniband/umad.h>
#include <infiniband/umad_types.h>
#include <rdma/rdma_cma.h>

#include "rig.h"

/* TRY prints the name and errno of a call that fails, and makes it once more. */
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
	struct ibv_qp_attr init = {.qp_state = IBV_QPS_INIT, .port_num = 1};
	TRY("open_device", c = ibv_open_device(device));
	TRY("query_device", ibv_query_device(c, &(struct ibv_device_attr){0}) == 0);
	TRY("query_port", ibv_query_port(c, 1, &(struct ibv_port_attr){0}) == 0);
	TRY("query_gid", ibv_query_gid_ex(c, 1, 0, &(struct ibv_gid_entry){0}, 0) == 0);
	TRY("alloc_pd", pd = ibv_alloc_pd(c));
	TRY("reg_mr", mr = ibv_reg_mr(pd, buffer, sizeof buffer, ALL_RIGHTS));
	TRY("alloc_mw", mw = ibv_alloc_mw(pd, IBV_MW_TYPE_1));
	TRY("create_ah", ah = ibv_create_ah(pd, &(struct ibv_ah_attr){.dlid = 1, .port_num = 1}));
	TRY("create_comp_channel", channel = ibv_create_comp_channel(c));
	TRY("create_cq", cq = ibv_create_cq(c, 1, NULL, channel, 0));
	TRY("resize_cq", ibv_resize_cq(cq, 100) == 0);
	TRY("req_notify_cq", ibv_req_notify_cq(cq, 0) == 0);
	TRY("create_srq", srq = ibv_create_srq(pd, &(struct ibv_srq_init_attr){.attr = {8, 1, 0}}));
	TRY("modify_srq", ibv_modify_srq(srq, &(struct ibv_srq_attr){.srq_limit = 1}, IBV_SRQ_LIMIT) == 0);
	TRY("query_srq", ibv_query_srq(srq, &(struct ibv_srq_attr){0}) == 0);
	TRY("create_qp", qp = ibv_create_qp(pd, &(struct ibv_qp_init_attr){.send_cq = cq, .recv_cq = cq, .srq = srq, .qp_type = IBV_QPT_UD}));
	TRY("modify_qp", ibv_modify_qp(qp, &init, IBV_QP_STATE | IBV_QP_PORT | IBV_QP_PKEY_INDEX | IBV_QP_QKEY) == 0);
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
	CHECK(ibv_destroy_comp_channel(channel) == 0 && ibv_close_device(c) == 0);
}

static void umad_calls(void)
{
	static char buffer[1024];
	int fd = umad_open_port("hca0", 1), agent;
	*(struct umad_hdr *)umad_get_mad(buffer) = (struct umad_hdr){1, UMAD_CLASS_SUBN_LID_ROUTED, 1, UMAD_METHOD_GET, .tid = 1};
	umad_set_addr(buffer, 1, 0, 0, 0);
	TRY("umad_register", (agent = umad_register(fd, UMAD_CLASS_SUBN_LID_ROUTED, 1, 0, NULL)) >= 0);
	TRY("umad_send", umad_send(fd, agent, buffer, 256, 100, 0) == 0);
	CHECK(umad_unregister(fd, agent) == 0 && umad_close_port(fd) == 0);
}

/* next returns the id of the next event of a type. */
static struct rdma_cm_id *next(struct rdma_event_channel *channel, enum rdma_cm_event_type type)
{
	for (;;) {
		struct rdma_cm_event *event;
		CHECK(rdma_get_cm_event(channel, &event) == 0);
		struct rdma_cm_id *id = event->event == type ? event->id : NULL;
		if (rdma_ack_cm_event(event) == 0 && id)
			return id;
	}
}

static void cm_calls(void)
{
	struct sockaddr_in own = {AF_INET, htons(7471), {htonl(INADDR_LOOPBACK)}, {0}}, group = {AF_INET, 0, {inet_addr("239.1.1.1")}, {0}};
	struct rdma_event_channel *channel = rdma_create_event_channel();
	struct rdma_cm_id *listener, *client, *server;
	struct rdma_conn_param param = {.qp_num = (uint32_t)getpid() * 4}; /* an earlier run's may be in time-wait */
	TRY("create_id", rdma_create_id(channel, &listener, NULL, RDMA_PS_TCP) == 0);
	TRY("bind_addr", rdma_bind_addr(listener, (struct sockaddr *)&own) == 0);
	TRY("listen", rdma_listen(listener, 1) == 0);
	for (int accepts = 0; accepts < 2; accepts++) {
		CHECK(rdma_create_id(channel, &client, NULL, RDMA_PS_TCP) == 0);
		TRY("resolve_addr", rdma_resolve_addr(client, NULL, (struct sockaddr *)&own, 1000) == 0);
		next(channel, RDMA_CM_EVENT_ADDR_RESOLVED);
		TRY("resolve_route", rdma_resolve_route(client, 1000) == 0);
		next(channel, RDMA_CM_EVENT_ROUTE_RESOLVED);
		param.qp_num++;
		TRY("connect", rdma_connect(client, &param) == 0);
		server = next(channel, RDMA_CM_EVENT_CONNECT_REQUEST);
		if (accepts) {
			param.qp_num++;
			TRY("accept", rdma_accept(server, &param) == 0);
			CHECK(rdma_establish(next(channel, RDMA_CM_EVENT_CONNECT_RESPONSE)) == 0);
			TRY("disconnect", rdma_disconnect(client) == 0);
		} else {
			TRY("reject", rdma_reject(server, NULL, 0) == 0);
		}
		CHECK(rdma_destroy_id(server) == 0 && rdma_destroy_id(client) == 0);
	}
	CHECK(rdma_destroy_id(listener) == 0 && rdma_create_id(channel, &client, NULL, RDMA_PS_UDP) == 0);
	CHECK(rdma_resolve_addr(client, NULL, (struct sockaddr *)&own, 1000) == 0 && next(channel, RDMA_CM_EVENT_ADDR_RESOLVED));
	TRY("join_multicast", rdma_join_multicast(client, (struct sockaddr *)&group, NULL) == 0);
	CHECK(rdma_destroy_id(next(channel, RDMA_CM_EVENT_MULTICAST_JOIN)) == 0);
	rdma_destroy_event_channel(channel);
}

SCENARIO(make_every_call)
{
	verbs_calls(ibv_get_device_list(NULL)[0]);
	umad_calls();
	cm_calls();
}
