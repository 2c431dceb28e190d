/* Faults that the program injects itself, at known moments. */
#include <arpa/inet.h>
#include <infiniband/umad.h>
#include <infiniband/umad_types.h>
#include <rdma/rdma_cma.h>

#include "rig.h"

#define VERBENA(arguments) CHECK(system("verbena " arguments) == 0)

static int count_adapters(void)
{
	int n;
	ibv_free_device_list(ibv_get_device_list(&n));
	return n;
}

/* After so many messages, a send queue is on the direct path, if there is one. */
enum { WARM_UP = 100 };

SCENARIO(unplugging_gives_fatal_and_then_eio)
{
	struct end a, b;
	struct rdma_event_channel *channel = rdma_create_event_channel();
	struct rdma_cm_id *id;
	struct rdma_cm_event *event;
	struct sockaddr_in own = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
	char mad[1024] = {0};
	int umad = umad_open_port("hca0", 1);
	int agent = umad_register(umad, UMAD_CLASS_PERF_MGMT, 1, 0, NULL);
	CHECK(agent == 0);
	CHECK(rdma_create_id(channel, &id, NULL, RDMA_PS_TCP) == 0);
	CHECK(rdma_resolve_addr(id, NULL, (struct sockaddr *)&own, 1000) == 0);
	CHECK(rdma_get_cm_event(channel, &event) == 0);
	CHECK(rdma_ack_cm_event(event) == 0);
	open_busy_pair(&a, &b, IBV_QPT_RC, WARM_UP);

	VERBENA("hca disable node1/hca0");
	CHECK(await_async_event(&a) == IBV_EVENT_DEVICE_FATAL);
	CHECK(ibv_get_async_event(a.context, &(struct ibv_async_event){0}) != 0 && errno == EIO);
	CHECK(rdma_get_cm_event(channel, &event) == 0);
	CHECK(event->event == RDMA_CM_EVENT_DEVICE_REMOVAL);
	CHECK(rdma_ack_cm_event(event) == 0);
	CHECK(rdma_destroy_id(id) == 0);
	CHECK(!ibv_alloc_pd(a.context) && errno == EIO);
	CHECK(post_send(&a, IBV_WR_RDMA_WRITE, 1, 0, 8) == EIO);
	CHECK(umad_send(umad, agent, mad, 256, 0, 0) < 0 && errno == EIO);
	CHECK(count_adapters() == 1);
	CHECK(post_and_wait(&b, IBV_WR_RDMA_WRITE, 0, 8) == IBV_WC_RETRY_EXC_ERR);
	close_end(&a);
	close_end(&b);

	VERBENA("hca enable node1/hca0");
	CHECK(count_adapters() == 2);
	open_busy_pair(&a, &b, IBV_QPT_RC, WARM_UP);
}

SCENARIO(cutting_the_only_link_fails_and_then_flushes)
{
	struct end a, b;
	open_busy_pair(&a, &b, IBV_QPT_RC, WARM_UP);
	VERBENA("link down node1/hca0");
	CHECK(await_async_event(&a) == IBV_EVENT_PORT_ERR);
	for (uint64_t id = 0; id < 3; id++)
		CHECK(post_send(&a, IBV_WR_RDMA_WRITE, id, 0, 8) == 0);
	for (uint64_t id = 0; id < 3; id++) {
		struct ibv_wc wc = await_completion(&a);
		CHECK(wc.wr_id == id);
		CHECK(wc.status == (id == 0 ? IBV_WC_RETRY_EXC_ERR : IBV_WC_WR_FLUSH_ERR));
	}
	VERBENA("link up node1/hca0");
	while (await_async_event(&a) != IBV_EVENT_PORT_ACTIVE)
		continue;
}

static unsigned long direct_messages(void)
{
	unsigned long n;
	FILE *f = popen("verbena doctor --json | sed -n 's/.*\"direct_messages\": //p'", "r");
	CHECK(fscanf(f, "%lu", &n) == 1);
	CHECK(pclose(f) == 0);
	return n;
}

/* direct_of_a_hundred sends 100 messages, and returns how many have taken the direct path. */
static unsigned long direct_of_a_hundred(struct end *a, struct end *b)
{
	unsigned long before = direct_messages();
	for (int i = 0; i < 100; i++)
		exchange(a, b);
	return direct_messages() - before;
}

SCENARIO(faults_interrupt_the_direct_path)
{
	struct end a, b;
	open_busy_pair(&a, &b, IBV_QPT_RC, WARM_UP);
	VERBENA("link impair node1/hca1 --delay 100us");
	CHECK(direct_of_a_hundred(&a, &b) == 0);
	VERBENA("link impair node1/hca1 --clear");
	while (direct_of_a_hundred(&a, &b) == 0)
		continue;
	VERBENA("fail completion --nth 3 --status REM_OP_ERR --on node1/hca0");
	exchange(&a, &b);
	exchange(&a, &b);
	CHECK(post_and_wait(&a, IBV_WR_RDMA_WRITE, 0, 8) == IBV_WC_REM_OP_ERR);
}

SCENARIO(objects_get_fatal_events)
{
	struct end a, b;
	open_busy_pair(&a, &b, IBV_QPT_RC, WARM_UP);
	post_receive(&a, 5, 0, 8);
	VERBENA("fail qp --on node1/hca0");
	CHECK(await_async_event(&a) == IBV_EVENT_QP_FATAL);
	CHECK(await_completion(&a).status == IBV_WC_WR_FLUSH_ERR);
	CHECK(state_of(&b) == IBV_QPS_RTS);
	VERBENA("fail cq --on node1/hca1");
	CHECK(await_async_event(&b) == IBV_EVENT_CQ_ERR);
	CHECK(await_async_event(&b) == IBV_EVENT_QP_FATAL);
	add_srq(&a, DEPTH);
	a = add_qp(a, IBV_QPT_RC);
	VERBENA("fail srq");
	CHECK(await_async_event(&a) == IBV_EVENT_SRQ_ERR);
	CHECK(await_async_event(&a) == IBV_EVENT_QP_FATAL);
	CHECK(await_async_event(&a) == IBV_EVENT_QP_LAST_WQE_REACHED);
}

/* Writes go to the first slot of the buffer, and sends to the second. */
enum { SLOT = 1 << 16 };
enum { WRONG_BYTE_STATUS = 3 };

/* fill writes the message of a round, and returns its length. */
static uint32_t fill(unsigned char *to, uint32_t round)
{
	uint32_t length = 1 + round * 7919 % (SLOT - 1);
	for (uint32_t i = 0; i < length; i++)
		to[i] = (unsigned char)(round + i + i / 251);
	return length;
}

/* The chaos test looks for this message, since no fault may corrupt data. */
static void report_wrong_byte(uint32_t round)
{
	fprintf(stderr, "WRONG BYTE in round %u\n", round);
	exit(WRONG_BYTE_STATUS);
}

static void verify(const unsigned char *got, uint32_t round)
{
	static unsigned char wanted[SLOT];
	uint32_t length = fill(wanted, round);
	if (memcmp(got, wanted, length) != 0)
		report_wrong_byte(round);
}

static struct ibv_wc await_success(struct end *e)
{
	struct ibv_wc wc = await_completion(e);
	CHECK(wc.status == IBV_WC_SUCCESS);
	return wc;
}

static uint32_t rounds(void)
{
	return (uint32_t)atol(getenv("ROUNDS"));
}

static void verify_each(struct end *e, int socket)
{
	for (uint32_t round = 0; round < rounds(); round++) {
		post_receive(e, round, SLOT, SLOT);
		notify_other(socket);
		if (await_success(e).imm_data != round)
			report_wrong_byte(round);
		verify(e->buffer + SLOT, round);
		verify(e->buffer, round);
	}
	await_other(socket);
}

/* Each round writes a message, reads it back and sends it, until a request fails or ROUNDS are
 * done. HALFWAY may name a command to run in the middle. */
SCENARIO(checked_data_arrives_whole)
{
	struct end e = open_end("hca0", IBV_QPT_RC);
	e.timeout = 12;
	struct partner p = start_partner(&e, verify_each);
	for (uint32_t round = 0; round < rounds(); round++) {
		uint32_t length = fill(e.buffer, round);
		await_other(p.socket);
		CHECK(post_send(&e, IBV_WR_RDMA_WRITE, round, 0, length) == 0);
		CHECK(await_success(&e).wr_id == round);
		memset(e.buffer, 0, length);
		CHECK(post_send(&e, IBV_WR_RDMA_READ, round, 0, length) == 0);
		CHECK(await_success(&e).wr_id == round);
		verify(e.buffer, round);
		fill(e.buffer + SLOT, round);
		CHECK(post_send(&e, IBV_WR_SEND_WITH_IMM, round, SLOT, length) == 0);
		CHECK(await_success(&e).wr_id == round);
		if (round == rounds() / 2 && getenv("HALFWAY"))
			CHECK(system(getenv("HALFWAY")) == 0);
	}
	notify_other(p.socket);
	finish_partner(p, 0);
}

/* On the direct path, the sender holds a descriptor of the receiver's completion channel. */
SCENARIO(a_channel_that_a_sender_holds_ends_with_its_adapter)
{
	struct end a, b;
	struct ibv_cq *cq;
	void *context;
	open_busy_pair(&a, &b, IBV_QPT_RC, WARM_UP);
	for (int i = 0; i < 100; i++) {
		CHECK(ibv_req_notify_cq(b.cq, 0) == 0);
		exchange(&a, &b);
		await_cq_event(&b);
	}
	VERBENA("fail req_notify_cq");
	CHECK(ibv_req_notify_cq(b.cq, 0) == ENOMEM);
	CHECK(ibv_req_notify_cq(b.cq, 0) == 0);
	VERBENA("hca disable node1/hca1");
	CHECK(ibv_get_cq_event(b.channel, &cq, &context) != 0 && errno == EIO);
	CHECK(ibv_req_notify_cq(b.cq, 0) == EIO);
	close_end(&b);
	VERBENA("hca enable node1/hca1");
}
