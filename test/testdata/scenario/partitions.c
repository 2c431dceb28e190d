/* Partitions. hca0 and hca1 are limited members of the default one, and have 0x10 at index 1. */
#include <endian.h>

#include "rig.h"

/* outcome returns how a write between two new QPs ends, with the keys of an index. */
static enum ibv_wc_status outcome(uint16_t index)
{
	struct end a = open_end("hca0", IBV_QPT_RC), b = open_end("hca1", IBV_QPT_RC);
	a.pkey_index = b.pkey_index = index;
	connect_pair(&a, &b);
	CHECK(post_send(&a, IBV_WR_RDMA_WRITE, 1, 0, 8) == 0);
	return await_completion(&a).status;
}

static uint32_t violations(const struct end *e)
{
	struct ibv_port_attr port;
	CHECK(ibv_query_port(e->context, 1, &port) == 0);
	return port.bad_pkey_cntr;
}

/* Cases 9 and 10: hca0 is a full member of 0x10, and hca1 a limited one. */
SCENARIO(only_a_shared_key_with_a_full_member_works)
{
	struct end watcher = open_end("hca1", IBV_QPT_RC);
	CHECK(outcome(1) == IBV_WC_SUCCESS && violations(&watcher) == 0);
	CHECK(outcome(0) == IBV_WC_RETRY_EXC_ERR && violations(&watcher) > 0);
}

SCENARIO(revoking_a_membership_stops_traffic)
{
	struct end a = open_end("hca0", IBV_QPT_RC), b = open_end("hca1", IBV_QPT_RC);
	__be16 key;
	a.pkey_index = b.pkey_index = 1;
	connect_pair(&a, &b);
	for (int i = 0; i < 100; i++)
		exchange(&a, &b);
	CHECK(system("verbena partition remove p node1/hca1") == 0);
	CHECK(await_async_event(&b) == IBV_EVENT_PKEY_CHANGE && ibv_query_pkey(b.context, 1, 1, &key) == 0 && key == 0);
	a.buffer[0] = (unsigned char)~b.buffer[0];
	CHECK(post_send(&a, IBV_WR_RDMA_WRITE, 1, 0, 8) == 0 && await_completion(&a).status == IBV_WC_RETRY_EXC_ERR && a.buffer[0] != b.buffer[0]);
}
