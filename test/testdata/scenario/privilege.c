/* Calls that need a capability. Each scenario is run with it and without, and prints what it gets. */
#include <linux/netlink.h>
#include <rdma/rdma_cma.h>
#include <sys/socket.h>

#include "rig.h"

static const char *name_of(int error)
{
	return error ? strerrorname_np(error) : "ok";
}

static int set_qkey(uint32_t qkey)
{
	struct end e = open_end("hca0", IBV_QPT_UD);
	struct ibv_qp_attr attr = {.qp_state = IBV_QPS_INIT, .port_num = 1, .qkey = qkey};
	int error = ibv_modify_qp(e.qp, &attr, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);
	CHECK(state_of(&e) == (error ? IBV_QPS_RESET : IBV_QPS_INIT));
	return error;
}

SCENARIO(use_a_controlled_qkey)
{
	CHECK(set_qkey(0x7fffffff) == 0);
	printf("qkey %s\n", name_of(set_qkey(0x80010000)));
}

/* bind_port binds a new id, by itself or as the source of a resolution, and returns the errno. */
static int bind_port(uint16_t port, bool resolves)
{
	struct sockaddr_in source = {.sin_family = AF_INET, .sin_port = htons(port)};
	struct sockaddr_in loopback = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
	struct rdma_cm_id *id;
	CHECK(rdma_create_id(NULL, &id, NULL, RDMA_PS_TCP) == 0);
	int result;
	if (resolves)
		result = rdma_resolve_addr(id, (struct sockaddr *)&source, (struct sockaddr *)&loopback, 2000);
	else
		result = rdma_bind_addr(id, (struct sockaddr *)&source);
	int error = result ? errno : 0;
	CHECK(rdma_destroy_id(id) == 0);
	return error;
}

SCENARIO(bind_a_low_port)
{
	CHECK(bind_port(0, false) == 0);
	CHECK(bind_port(1024, false) == 0);
	int error = bind_port(1023, false);
	CHECK(bind_port(1023, true) == error);
	printf("port %s\n", name_of(error));
}

/* This is `rdma system set privileged-qkey on`, which Debian 12's iproute2 lacks. */
SCENARIO(open_the_controlled_qkeys)
{
	enum { NLDEV_SYS_SET = 5 << 10 | 7, PRIVILEGED_QKEY_MODE = 96 };
	struct {
		struct nlmsghdr header;
		struct nlattr attribute;
		uint8_t mode;
	} request = {
		.header = {sizeof request, NLDEV_SYS_SET, NLM_F_REQUEST | NLM_F_ACK, 1, 0},
		.attribute = {NLA_HDRLEN + sizeof request.mode, PRIVILEGED_QKEY_MODE},
		.mode = 1,
	};
	struct {
		struct nlmsghdr header;
		struct nlmsgerr body;
	} reply;
	int fd = socket(AF_NETLINK, SOCK_RAW, NETLINK_RDMA);
	CHECK(send(fd, &request, sizeof request, 0) == sizeof request);
	CHECK(recv(fd, &reply, sizeof reply, MSG_DONTWAIT) == sizeof reply);
	printf("mode %s\n", name_of(-reply.body.error));
}
