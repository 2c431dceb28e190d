/* Many threads that stream checked data over shared SRQs and CQs. */
#include <sched.h>
#include <time.h>

#include "rig.h"

enum { SENDERS = 16, GROUPS = 2, PER_GROUP = SENDERS / GROUPS, WINDOW = 8, LONGEST = 16384 };
enum { SLOTS = PER_GROUP * WINDOW, STALL_SECONDS = 30 };

/* Each thread has a connection. A group of them shares a send CQ, an SRQ and a receive CQ,
 * which all of them poll. */
struct stream {
	struct end from, to;
	struct group *group;
	uint32_t number;
	_Atomic uint32_t sent; /* counts the completed sends */
	_Atomic uint32_t received;
};

struct group {
	pthread_mutex_t polling;
	struct stream streams[PER_GROUP];
};

static uint32_t length_of(const struct stream *s, uint32_t message)
{
	return message % 3 ? LONGEST : 1 + (message * 37 + s->number) % 2000;
}

static unsigned char byte_of(const struct stream *s, uint32_t message, uint32_t at)
{
	return (unsigned char)(message * 131 + s->number * 17 + at * 7 + (at >> 8));
}

/* report_corruption ends the program over something that no fault of the fabric may cause. The
 * chaos test looks for its message. */
static void report_corruption(const struct stream *s, uint32_t message, const char *what)
{
	fprintf(stderr, "WRONG BYTE: message %u of stream %u %s\n", message, s->number, what);
	exit(1);
}

/* A send's id and its immediate data are both message * PER_GROUP + the number of its stream. */
static void take_receive(struct group *g, const struct ibv_wc *wc)
{
	CHECK(wc->status == IBV_WC_SUCCESS && wc->wr_id < SLOTS);
	struct stream *s = g->streams;
	while (s->to.qp->qp_num != wc->qp_num) {
		s++;
		CHECK(s < g->streams + PER_GROUP);
	}
	uint32_t message = s->received;
	if (wc->imm_data != message * PER_GROUP + s->number || wc->byte_len != length_of(s, message))
		report_corruption(s, message, "is missing, repeated or out of order");
	const unsigned char *data = s->to.buffer + wc->wr_id * LONGEST;
	for (uint32_t at = 0; at < wc->byte_len; at++)
		if (data[at] != byte_of(s, message, at))
			report_corruption(s, message, "has changed on its way");
	post_receive(&s->to, wc->wr_id, wc->wr_id * LONGEST, LONGEST);
	s->received++;
}

static void take_send(struct group *g, const struct ibv_wc *wc)
{
	CHECK(wc->status == IBV_WC_SUCCESS);
	struct stream *s = &g->streams[wc->wr_id % PER_GROUP];
	if (wc->wr_id / PER_GROUP != s->sent)
		report_corruption(s, s->sent, "has not completed in its turn");
	s->sent++;
}

static void poll_group(struct group *g)
{
	struct ibv_wc wc;
	CHECK(pthread_mutex_lock(&g->polling) == 0);
	while (ibv_poll_cq(g->streams->from.cq, 1, &wc) == 1)
		take_send(g, &wc);
	while (ibv_poll_cq(g->streams->to.cq, 1, &wc) == 1)
		take_receive(g, &wc);
	CHECK(pthread_mutex_unlock(&g->polling) == 0);
}

static void send_message(struct stream *s, uint32_t message)
{
	size_t offset = (size_t)(s->number * WINDOW + message % WINDOW) * LONGEST;
	uint32_t length = length_of(s, message);
	for (uint32_t at = 0; at < length; at++)
		s->from.buffer[offset + at] = byte_of(s, message, at);
	uint32_t id = message * PER_GROUP + s->number;
	CHECK(post_send(&s->from, IBV_WR_SEND_WITH_IMM, id, offset, length) == 0);
}

/* await_messages polls until so many of a stream's messages have completed at both ends. */
static void await_messages(struct stream *s, uint32_t count)
{
	/* This is the CPU time of the process, which does not pass while it is stopped. */
	clock_t deadline = clock() + STALL_SECONDS * CLOCKS_PER_SEC;
	for (;;) {
		poll_group(s->group);
		if (s->sent >= count && s->received >= count)
			return;
		CHECK(clock() < deadline);
		sched_yield();
	}
}

static void *run_stream(void *arg)
{
	struct stream *s = arg;
	uint32_t rounds = number_from_environment("ROUNDS", 100);
	for (uint32_t round = 0; round < rounds; round++) {
		for (uint32_t i = 0; i < WINDOW; i++)
			send_message(s, round * WINDOW + i);
		await_messages(s, (round + 1) * WINDOW);
	}
	return NULL;
}

SCENARIO(threads_stream_checked_data_into_srqs)
{
	static struct group groups[GROUPS];
	pthread_t threads[SENDERS];
	for (struct group *g = groups; g < groups + GROUPS; g++) {
		struct end from = open_end("hca0", IBV_QPT_RC);
		struct end to = open_end("hca1", IBV_QPT_RC);
		from.timeout = 14;
		to.timeout = 14;
		add_srq(&to, SLOTS);
		CHECK(pthread_mutex_init(&g->polling, NULL) == 0);
		for (uint64_t slot = 0; slot < SLOTS; slot++)
			post_receive(&to, slot, slot * LONGEST, LONGEST);
		for (uint32_t i = 0; i < PER_GROUP; i++) {
			g->streams[i] = (struct stream){
				.from = add_qp(from, IBV_QPT_RC),
				.to = add_qp(to, IBV_QPT_RC),
				.group = g,
				.number = i,
			};
			connect_pair(&g->streams[i].from, &g->streams[i].to);
		}
	}
	for (int i = 0; i < SENDERS; i++) {
		struct stream *s = &groups[i / PER_GROUP].streams[i % PER_GROUP];
		CHECK(pthread_create(&threads[i], NULL, run_stream, s) == 0);
	}
	for (int i = 0; i < SENDERS; i++)
		CHECK(pthread_join(threads[i], NULL) == 0);
}
