/* Partitions. hca0 and hca1 are limited members of the default one, and have 0x10 at index 1. */
#include <endian.h>

#include "rig.h"

/* write_status returns how a write ends between two new QPs that use the P_Keys at an index. */
static enum ibv_wc_status write_status(uint16_t index)
{
	struct end a = open_end("hca0", IBV_QPT_RC);
	struct end b = open_end("hca1", IBV_QPT_RC);
	a.pkey_index = index;
	b.pkey_index = index;
	connect_pair(&a, &b);
	return post_and_wait(&a, IBV_WR_RDMA_WRITE, 0, 8);
}

static uint32_t violations(const struct end *e)
{
	struct ibv_port_attr port;
	CHECK(ibv_query_port(e->context, 1, &port) == 0);
	return port.bad_pkey_cntr;
}

/* hca0 is a full member of 0x10, and hca1 a limited one. */
SCENARIO(only_a_shared_key_with_a_full_member_works)
{
	struct end watcher = open_end("hca1", IBV_QPT_RC);
	CHECK(write_status(1) == IBV_WC_SUCCESS);
	CHECK(violations(&watcher) == 0);
	CHECK(write_status(0) == IBV_WC_RETRY_EXC_ERR);
	CHECK(violations(&watcher) > 0);
}

SCENARIO(revoking_a_membership_stops_traffic)
{
	struct end a = open_end("hca0", IBV_QPT_RC);
	struct end b = open_end("hca1", IBV_QPT_RC);
	__be16 key;
	a.pkey_index = 1;
	b.pkey_index = 1;
	connect_pair(&a, &b);
	for (int i = 0; i < 100; i++)
		exchange(&a, &b);
	CHECK(system("verbena partition remove p node1/hca1") == 0);
	CHECK(await_async_event(&b) == IBV_EVENT_PKEY_CHANGE);
	CHECK(ibv_query_pkey(b.context, 1, 1, &key) == 0);
	CHECK(key == 0);
	a.buffer[0] = (unsigned char)~b.buffer[0];
	CHECK(post_and_wait(&a, IBV_WR_RDMA_WRITE, 0, 8) == IBV_WC_RETRY_EXC_ERR);
	CHECK(a.buffer[0] != b.buffer[0]);
}
