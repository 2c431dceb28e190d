/* A sender of datagrams that is stopped or killed, while another sends to the same QP. */
#include "trace.h"

enum { GRH = 40, SLOT = 64, WARM_UP = 20 };

/* What a datagram carries. */
enum content { FILLER = 1, TRACED, BYSTANDING };

struct sender {
	struct end e;
	struct ibv_ah *path;
};

static struct address destination;

static struct sender open_sender(void)
{
	struct sender s = {.e = open_end("hca1", IBV_QPT_UD)};
	connect_to(&s.e, destination);
	struct ibv_ah_attr path = path_to(&s.e, destination);
	s.path = ibv_create_ah(s.e.pd, &path);
	CHECK(s.path);
	return s;
}

static void post_content(struct sender *s, enum content content)
{
	memcpy(s->e.buffer, &content, sizeof content);
	post_datagram(&s->e, s->path, sizeof content);
}

/* warm_up brings a sender onto the direct path. */
static void warm_up(struct sender *s)
{
	for (int i = 0; i < WARM_UP; i++) {
		post_content(s, FILLER);
		CHECK(await_completion(&s->e).status == IBV_WC_SUCCESS);
	}
}

/* post_traced_datagrams is a traced sender. */
static void post_traced_datagrams(struct end *unused, int socket)
{
	(void)unused, (void)socket;
	struct sender s = open_sender();
	become_traced();
	for (;;) {
		warm_up(&s);
		await_engine(&s.e);
		raise(BEFORE_POST);
		post_content(&s, TRACED);
		raise(AFTER_POST);
		struct ibv_wc wc = await_completion(&s.e);
		CHECK(wc.status == IBV_WC_SUCCESS && ibv_poll_cq(s.e.cq, 1, &wc) == 0);
	}
}

struct receiver {
	struct end e;
	struct sender bystander;
	uint64_t completed; /* receives, whose ids count from 0 */
	unsigned arrivals;  /* of traced datagrams */
};

static struct receiver open_receiver(void)
{
	struct receiver r = {.e = open_end("hca0", IBV_QPT_UD)};
	destination = address_of(&r.e);
	connect_to(&r.e, destination);
	for (uint64_t id = 0; id < DEPTH; id++)
		post_receive(&r.e, id, id * SLOT, SLOT);
	r.bystander = open_sender();
	return r;
}

static struct partner start_traced_sender(struct receiver *r)
{
	struct end unused = add_qp(r->e, IBV_QPT_RC);
	struct partner p = start_traced(&unused, post_traced_datagrams);
	CHECK(ibv_destroy_qp(unused.qp) == 0);
	return p;
}

/* check_bystander_gets_through has the bystander send, and takes all datagrams up to that one.
 * No receive may be lost or complete out of turn. */
static void check_bystander_gets_through(struct receiver *r)
{
	post_content(&r->bystander, BYSTANDING);
	CHECK(await_completion(&r->bystander.e).status == IBV_WC_SUCCESS);
	enum content content;
	do {
		struct ibv_wc wc = await_completion(&r->e);
		CHECK(wc.status == IBV_WC_SUCCESS && wc.wr_id == r->completed++);
		size_t offset = wc.wr_id % DEPTH * SLOT;
		memcpy(&content, r->e.buffer + offset + GRH, sizeof content);
		CHECK(content == FILLER || content == TRACED || content == BYSTANDING);
		r->arrivals += content == TRACED;
		memset(r->e.buffer + offset, 0, SLOT);
		post_receive(&r->e, wc.wr_id + DEPTH, offset, SLOT);
	} while (content != BYSTANDING);
}

/* Each datagram arrives exactly once. */
SCENARIO(a_sender_of_datagrams_may_stop_at_any_instruction)
{
	struct receiver r = open_receiver();
	struct partner p = start_traced_sender(&r);
	for (unsigned n = 1; !has_stepped_past_the_end(); n++) {
		warm_up(&r.bystander);
		bool in_post = step_into_post(p, (n - 1) * stride());
		check_bystander_gets_through(&r);
		run_to_next_post(p, in_post);
		check_bystander_gets_through(&r);
		CHECK(r.arrivals == n);
	}
	kill_partner(p);
}

/* A datagram arrives at most once. */
SCENARIO(a_sender_of_datagrams_may_die_at_any_instruction)
{
	struct receiver r = open_receiver();
	for (unsigned instructions = 0; !has_stepped_past_the_end(); instructions += stride()) {
		struct partner p = start_traced_sender(&r);
		warm_up(&r.bystander);
		step_into_post(p, instructions);
		kill_partner(p);
		r.arrivals = 0;
		check_bystander_gets_through(&r);
		state_of(&r.e); /* which revokes the grants, and so finishes what the sender has left */
		check_bystander_gets_through(&r);
		CHECK(r.arrivals <= 1);
	}
}
