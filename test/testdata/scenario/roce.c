/* Scenarios for fabrics of RoCE ports. */
#include <arpa/inet.h>

#include "rig.h"

/* The entries of a port's GID table. */
enum { LINK_LOCAL_V1, LINK_LOCAL_V2, IPV4_V1, IPV4_V2, IPV6_V1, IPV6_V2, FIRST_FREE };

static union ibv_gid gid_of(const char *address)
{
	union ibv_gid gid;
	CHECK(inet_pton(AF_INET6, address, &gid) == 1);
	return gid;
}

static struct end open_end_at(const char *adapter, enum ibv_qp_type type, uint8_t gid_index)
{
	struct end e = open_end(adapter, type);
	e.gid_index = gid_index;
	return e;
}

/* want_refused checks that neither an address handle nor a QP in INIT takes a path. */
static void want_refused(struct end *e, struct ibv_ah_attr path, int error)
{
	CHECK(!ibv_create_ah(e->pd, &path) && errno == error);
	struct ibv_qp_attr attr = {.qp_state = IBV_QPS_RTR, .ah_attr = path, .path_mtu = IBV_MTU_1024};
	int to_rtr = IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
	CHECK(ibv_modify_qp(e->qp, &attr, to_rtr) == error);
	CHECK(state_of(e) == IBV_QPS_INIT);
}

SCENARIO(roce_refuses_wrong_paths)
{
	struct end e = open_end_at("hca0", IBV_QPT_UC, IPV4_V2);
	struct ibv_qp_attr init = {.qp_state = IBV_QPS_INIT, .port_num = 1};
	int to_init = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
	CHECK(ibv_modify_qp(e.qp, &init, to_init) == 0);
	const struct ibv_ah_attr right = path_to(&e, address_of(&e));

	want_refused(&e, (struct ibv_ah_attr){.dlid = 1, .port_num = 1}, EINVAL);
	struct ibv_ah_attr path = right;
	path.grh.sgid_index = FIRST_FREE;
	want_refused(&e, path, ENODATA);
	path.grh.sgid_index = IPV6_V2;
	want_refused(&e, path, EINVAL);
	path.grh.dgid = gid_of("::");
	want_refused(&e, path, EINVAL);
	path = right;
	path.grh.dgid = gid_of("::ffff:127.1.99.1");
	want_refused(&e, path, ETIMEDOUT);
}

/* write_between connects two entries, and returns the status of a write. The sender addresses the
 * receiver's entry `addressed`, and the receiver expects the sender's entry `expected`. */
static enum ibv_wc_status write_between(uint8_t from, uint8_t to, uint8_t addressed, uint8_t expected)
{
	struct end a = open_end_at("hca0", IBV_QPT_RC, expected);
	struct end b = open_end_at("hca1", IBV_QPT_RC, addressed);
	struct address of_a = address_of(&a);
	struct address of_b = address_of(&b);
	a.gid_index = from;
	a.timeout = 6;
	b.gid_index = to;
	connect_to(&a, of_b);
	connect_to(&b, of_a);
	return post_and_wait(&a, IBV_WR_RDMA_WRITE, 0, 8);
}

SCENARIO(roce_ends_must_agree)
{
	CHECK(write_between(IPV4_V1, IPV4_V2, IPV4_V2, IPV4_V1) == IBV_WC_RETRY_EXC_ERR);
	CHECK(write_between(IPV6_V2, IPV6_V2, IPV6_V2, LINK_LOCAL_V2) == IBV_WC_RETRY_EXC_ERR);
	CHECK(write_between(IPV6_V2, IPV6_V2, LINK_LOCAL_V2, IPV6_V2) == IBV_WC_RETRY_EXC_ERR);
}

/* libibverbs finds the way back, and the version, in the 40 bytes before a datagram. */
SCENARIO(roce_datagrams_can_be_answered)
{
	enum { LENGTH = 8, ROOM = sizeof(struct ibv_grh) + LENGTH, OFFSET = 4096 };
	for (int index = 0; index < FIRST_FREE; index++) {
		struct end a = open_end_at("hca0", IBV_QPT_UD, index);
		struct end b = open_end_at("hca1", IBV_QPT_UD, index);
		connect_pair(&a, &b);
		post_receive(&b, 0, OFFSET, ROOM);
		struct ibv_ah_attr path = path_to(&a, a.peer);
		post_datagram(&a, ibv_create_ah(a.pd, &path), LENGTH);
		CHECK(await_completion(&a).status == IBV_WC_SUCCESS);
		struct ibv_wc wc = await_completion(&b);
		CHECK(wc.status == IBV_WC_SUCCESS && wc.byte_len == ROOM && wc.wc_flags & IBV_WC_GRH);

		CHECK(ibv_init_ah_from_wc(b.context, 1, &wc, (void *)(b.buffer + OFFSET), &path) == 0);
		CHECK(memcmp(&path.grh.dgid, &b.peer.gid, sizeof b.peer.gid) == 0);
		CHECK(path.grh.sgid_index == index);
		post_receive(&a, 0, OFFSET, ROOM);
		post_datagram(&b, ibv_create_ah(b.pd, &path), LENGTH);
		wc = await_completion(&a);
		CHECK(wc.status == IBV_WC_SUCCESS && wc.src_qp == b.qp->qp_num);
	}
}

/* It needs --netns. A connection on the direct path must not outlive its address. */
SCENARIO(roce_gids_follow_the_interface)
{
	struct end a = open_end_at("hca0", IBV_QPT_RC, FIRST_FREE + 1);
	struct end b = open_end_at("hca1", IBV_QPT_RC, IPV4_V2);
	CHECK(system("ip addr add 10.99.0.1/24 dev eth0") == 0);
	CHECK(await_async_event(&a) == IBV_EVENT_GID_CHANGE);
	struct ibv_gid_entry entry;
	union ibv_gid added = gid_of("::ffff:10.99.0.1");
	CHECK(ibv_query_gid_ex(a.context, 1, a.gid_index, &entry, 0) == 0);
	CHECK(memcmp(&entry.gid, &added, sizeof added) == 0 && entry.gid_type == IBV_GID_TYPE_ROCE_V2);
	connect_pair(&a, &b);
	for (int i = 0; i < 200; i++)
		exchange(&a, &b);

	CHECK(system("ip addr del 10.99.0.1/24 dev eth0") == 0);
	CHECK(await_async_event(&a) == IBV_EVENT_GID_CHANGE);
	CHECK(ibv_query_gid_ex(a.context, 1, a.gid_index, &entry, 0) == ENODATA);
	CHECK(post_and_wait(&a, IBV_WR_RDMA_WRITE, 0, 8) == IBV_WC_RETRY_EXC_ERR);
}
