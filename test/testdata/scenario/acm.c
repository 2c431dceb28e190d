/* ibacm, which must be running. */
#include <arpa/inet.h>
#include <infiniband/sa.h>
#include <rdma/rdma_cma.h>

#include "rig.h"

/* librdmacm knows a route to an address in advance only if ibacm has told it. */
SCENARIO(getaddrinfo_has_a_route_to_node2)
{
	struct rdma_addrinfo hints = {.ai_port_space = RDMA_PS_TCP, .ai_qp_type = IBV_QPT_RC};
	struct rdma_addrinfo *found;
	CHECK(rdma_getaddrinfo("10.56.0.2", "7471", &hints, &found) == 0);
	CHECK(found->ai_route_len >= sizeof(struct ibv_path_data));
	const struct ibv_path_data *route = found->ai_route;
	char gid[INET6_ADDRSTRLEN];
	printf("route to %s\n", inet_ntop(AF_INET6, &route->path.dgid, gid, sizeof gid));
	rdma_freeaddrinfo(found);
}
