/* Several processes that send datagrams to one QP. */
#include "rig.h"

enum { SENDERS = 4, GRH = 40, SLOT = 1024 };
/* Each sender has at most so many datagrams unanswered, so that none finds the receive queue empty. */
enum { WINDOW = DEPTH / SENDERS, WINDOWS = 200 };

struct datagram {
	uint32_t sender, number;
};

static struct address target;
static uint32_t own_number;

/* The last sender's datagrams are too long to travel beside their completions, and some of the first
 * sender's have a global header, which only the engine writes. */
static uint32_t length_of(uint32_t sender)
{
	return sender == SENDERS - 1 ? 500 : sizeof(struct datagram);
}

static void send_numbered_datagrams(struct end *unused, int socket)
{
	(void)unused;
	struct end e = open_end("hca1", IBV_QPT_UD);
	connect_to(&e, target);
	struct ibv_ah_attr path = path_to(&e, target);
	struct ibv_ah *local = ibv_create_ah(e.pd, &path);
	path.is_global = 1;
	if (!is_roce(&e))
		CHECK(ibv_query_gid(open_end("hca0", IBV_QPT_UD).context, 1, 0, &path.grh.dgid) == 0);
	struct ibv_ah *global = ibv_create_ah(e.pd, &path);
	CHECK(local && global);

	for (uint32_t n = 0; n < WINDOWS * WINDOW; n++) {
		if (n % WINDOW == 0)
			await_other(socket);
		*(struct datagram *)e.buffer = (struct datagram){.sender = own_number, .number = n};
		post_datagram(&e, own_number == 0 && n % 100 == 99 ? global : local, length_of(own_number));
		CHECK(await_completion(&e).status == IBV_WC_SUCCESS);
	}
}

/* Every datagram arrives once, each sender's in their order, and the receives complete in theirs. */
SCENARIO(datagrams_of_several_senders_keep_their_order)
{
	struct end e = open_end("hca0", IBV_QPT_UD);
	target = address_of(&e);
	connect_to(&e, target);
	uint64_t posted = 0;
	for (; posted < DEPTH; posted++)
		post_receive(&e, posted, posted * SLOT, SLOT);
	struct partner senders[SENDERS];
	for (own_number = 0; own_number < SENDERS; own_number++) {
		struct end unused = add_qp(e, IBV_QPT_RC);
		senders[own_number] = start_partner(&unused, send_numbered_datagrams);
		notify_other(senders[own_number].socket);
	}

	uint32_t next[SENDERS] = {0};
	for (uint64_t id = 0; id < SENDERS * WINDOWS * WINDOW; id++) {
		struct ibv_wc wc = await_completion(&e);
		CHECK(wc.status == IBV_WC_SUCCESS && wc.wr_id == id);
		struct datagram d = *(struct datagram *)(e.buffer + id % DEPTH * SLOT + GRH);
		CHECK(d.sender < SENDERS && d.number == next[d.sender]);
		CHECK(wc.byte_len == GRH + length_of(d.sender));
		post_receive(&e, posted, posted % DEPTH * SLOT, SLOT);
		posted++;
		next[d.sender]++;
		if (next[d.sender] % WINDOW == 0 && next[d.sender] < WINDOWS * WINDOW)
			notify_other(senders[d.sender].socket);
	}
	for (int i = 0; i < SENDERS; i++)
		finish_partner(senders[i], 0);
}
