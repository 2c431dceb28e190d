/* Senders that are stopped or killed in the middle of their work. */
#include "trace.h"

SCENARIO(nothing_lands_after_deregistration)
{
	for (int round = 0; round < 60; round++) {
		struct end e = open_end("hca0", IBV_QPT_RC);
		struct partner p = start_partner(&e, write_until_refused);
		await_writes(&e);
		if (round % 4 != 0) {
			CHECK(kill(p.pid, SIGSTOP) == 0);
			CHECK(waitpid(p.pid, NULL, WUNTRACED) == p.pid);
		}
		CHECK(ibv_dereg_mr(e.mr) == 0);
		memset(e.buffer, 0, BUFFER_SIZE);
		CHECK(kill(p.pid, SIGCONT) == 0);
		finish_partner(p, 0);
		CHECK(all_bytes_are(e.buffer, BUFFER_SIZE, 0));

		e.mr = ibv_reg_mr(e.pd, e.buffer, 1, 0); /* for close_end to deregister */
		CHECK(e.mr);
		close_end(&e);
	}
}

/* Where things lie in the buffers. The writes under test go to the start. */
enum { RECEIVE_OFFSET = 64, COUNTER_OFFSET = 256, OLD_VALUE_OFFSET = 512 };

/* The messages are sends and RDMA writes in turn. */
static bool is_write(uint64_t message)
{
	return message % 2 == 0;
}

/* post_numbered_messages is a traced sender. Message n has n as its payload and immediate data. */
static void post_numbered_messages(struct end *e, int socket)
{
	(void)socket;
	become_traced();
	for (uint64_t n = 1;; n++) {
		/* These bring the QP back onto the direct path. */
		for (int i = 0; i < 20; i++)
			CHECK(post_and_wait(e, IBV_WR_RDMA_WRITE, sizeof n, 1) == IBV_WC_SUCCESS);

		enum ibv_wr_opcode opcode = is_write(n) ? IBV_WR_RDMA_WRITE_WITH_IMM
							: IBV_WR_SEND_WITH_IMM;
		memcpy(e->buffer, &n, sizeof n);
		await_engine(e);
		raise(BEFORE_POST);
		CHECK(post_send(e, opcode, n, 0, sizeof n) == 0);
		raise(AFTER_POST);

		struct ibv_wc wc = await_completion(e);
		CHECK(wc.status == IBV_WC_SUCCESS && wc.wr_id == n);
		CHECK(ibv_poll_cq(e->cq, 1, &wc) == 0);
	}
}

/* The traced sender's peer. Its CQ and SRQ also serve a second connection, from client to
 * bystander, which has to keep working. */
struct target {
	struct end e;
	struct end bystander;
	struct end client;
	uint64_t receives_posted;
	unsigned arrivals; /* of the traced sender's messages */
	uint32_t last_arrival; /* the immediate data of the latest one */
};

/* Receives that are posted at the same time have buffers of their own. */
static size_t receive_offset(uint64_t id)
{
	return RECEIVE_OFFSET + id % 16 * 8;
}

static void replace_receive(struct target *t)
{
	post_receive(&t->e, t->receives_posted, receive_offset(t->receives_posted), 8);
	t->receives_posted++;
}

static void count_arrival(struct target *t, const struct ibv_wc *wc)
{
	if (wc->opcode == IBV_WC_RECV)
		CHECK(*(uint64_t *)(t->e.buffer + receive_offset(wc->wr_id)) == wc->imm_data);
	t->arrivals++;
	t->last_arrival = wc->imm_data;
}

static struct target open_target(void)
{
	struct target t = {.e = open_end("hca0", IBV_QPT_RC)};
	t.client = open_end("hca1", IBV_QPT_RC);
	add_srq(&t.e, DEPTH);
	t.bystander = add_qp(t.e, IBV_QPT_RC);
	connect_pair(&t.client, &t.bystander);
	for (int i = 0; i < 8; i++)
		replace_receive(&t);
	return t;
}

/* start_traced_sender connects a sender to a new QP, and waits until it is before its first post. */
static struct partner start_traced_sender(struct target *t, void (*run)(struct end *, int))
{
	t->e = add_qp(t->e, IBV_QPT_RC);
	return start_traced(&t->e, run);
}

/* Querying the target's QP makes the engine revoke the sender's grant, and finish its request. */
static void revoke_grant(struct target *t)
{
	state_of(&t->e);
}

/* check_others_still_work sends one message to the bystander, and takes all the completions that
 * are there. */
static void check_others_still_work(struct target *t)
{
	CHECK(post_and_wait(&t->client, IBV_WR_SEND, 0, 8) == IBV_WC_SUCCESS);
	revoke_grant(t);
	unsigned for_bystander = 0;
	struct ibv_wc wc;
	while (ibv_poll_cq(t->e.cq, 1, &wc) == 1) {
		CHECK(wc.status == IBV_WC_SUCCESS && wc.byte_len == 8);
		CHECK(wc.wr_id < t->receives_posted);
		replace_receive(t);
		if (wc.qp_num == t->bystander.qp->qp_num)
			for_bystander++;
		else
			count_arrival(t, &wc);
	}
	CHECK(for_bystander == 1);
}

/* Each message arrives exactly once. A send and a write are stopped at each instruction. */
SCENARIO(a_sender_may_stop_at_any_instruction)
{
	struct target t = open_target();
	struct partner p = start_traced_sender(&t, post_numbered_messages);
	volatile uint64_t *written = (uint64_t *)t.e.buffer;
	for (unsigned n = 1; !has_stepped_past_the_end() || is_write(n); n++) {
		bool in_post = step_into_post(p, (n - 1) / 2 * stride());
		/* Half of the time, leave it to the bystander's need for the queues to revoke it. */
		if (n % 4 < 2)
			revoke_grant(&t);
		check_others_still_work(&t);

		/* The bytes of a write land before the sender resumes or after, but not both. */
		unsigned landings = *written == n;
		*written = 0;
		run_to_next_post(p, in_post);
		landings += *written == n;
		CHECK(landings == (is_write(n) ? 1 : 0));

		struct ibv_wc wc;
		if (t.arrivals < n) {
			wc = await_completion(&t.e);
			replace_receive(&t);
			CHECK(wc.status == IBV_WC_SUCCESS);
			count_arrival(&t, &wc);
		}
		CHECK(t.arrivals == n && t.last_arrival == n);
		CHECK(ibv_poll_cq(t.e.cq, 1, &wc) == 0);
	}
	kill_partner(p);
}

/* A QP may have taken a receive from the SRQ for a message that never finished. Destroying the QP
 * would lose that receive, so destroy_target_qp first has it flushed, and replaces it. */
static void destroy_target_qp(struct target *t)
{
	move_to(&t->e, IBV_QPS_ERR);
	while (await_async_event(&t->e) != IBV_EVENT_QP_LAST_WQE_REACHED)
		continue;
	struct ibv_wc wc;
	while (ibv_poll_cq(t->e.cq, 1, &wc) == 1) {
		CHECK(wc.status == IBV_WC_WR_FLUSH_ERR);
		replace_receive(t);
	}
	CHECK(ibv_destroy_qp(t->e.qp) == 0);
}

/* A message arrives at most once, and does arrive if its post has returned. */
SCENARIO(a_sender_may_die_at_any_instruction)
{
	struct target t = open_target();
	for (unsigned instructions = 0; !has_stepped_past_the_end(); instructions += stride()) {
		struct partner p = start_traced_sender(&t, post_numbered_messages);
		bool in_post = step_into_post(p, instructions);
		kill_partner(p);
		t.arrivals = 0;
		check_others_still_work(&t);
		CHECK(t.arrivals == 1 || (t.arrivals == 0 && in_post));
		destroy_target_qp(&t);
	}
}

static uint64_t value_at(const struct end *e, size_t offset)
{
	return *(uint64_t *)(e->buffer + offset);
}

static void increment_and_wait(struct end *e)
{
	CHECK(increment(e, COUNTER_OFFSET, OLD_VALUE_OFFSET) == IBV_WC_SUCCESS);
}

enum { WRITES = 3, WARM_UP_INCREMENTS = 3 };

/* post_mixed_lists is a traced sender. Each post is a list of writes, an atomic and a send. Write i
 * stores a 1 in byte 2i. */
static void post_mixed_lists(struct end *e, int socket)
{
	(void)socket;
	become_traced();
	e->buffer[0] = 1;
	struct ibv_sge one = sge_of(e, 0, 1);
	struct ibv_sge old_value = sge_of(e, OLD_VALUE_OFFSET, 8);
	struct ibv_send_wr list[WRITES + 2];
	for (int i = 0; i < WRITES; i++) {
		list[i] = (struct ibv_send_wr){
			.opcode = IBV_WR_RDMA_WRITE,
			.sg_list = &one,
			.num_sge = 1,
			.wr.rdma = {.remote_addr = e->peer.buffer + 2 * i, .rkey = e->peer.rkey},
		};
	}
	list[WRITES] = increment_request(e, COUNTER_OFFSET, &old_value);
	list[WRITES + 1] = (struct ibv_send_wr){.opcode = IBV_WR_SEND, .send_flags = IBV_SEND_SIGNALED};
	for (size_t i = 0; i + 1 < LENGTH_OF(list); i++)
		list[i].next = &list[i + 1];

	for (;;) {
		for (int i = 0; i < WARM_UP_INCREMENTS; i++)
			increment_and_wait(e);
		uint64_t before = value_at(e, OLD_VALUE_OFFSET);
		struct ibv_send_wr *bad;
		await_engine(e);
		raise(BEFORE_POST);
		CHECK(ibv_post_send(e->qp, list, &bad) == 0);
		raise(AFTER_POST);
		CHECK(await_completion(e).status == IBV_WC_SUCCESS);

		/* The client's increment may have come before this one, or after. */
		uint64_t increments = value_at(e, OLD_VALUE_OFFSET) - before;
		CHECK(increments == 1 || increments == 2);
	}
}

/* take_landings adds 1 to the count of each write whose byte is there, and clears the bytes. */
static void take_landings(struct end *e, unsigned landings[WRITES])
{
	for (int i = 0; i < WRITES; i++)
		landings[i] += e->buffer[2 * i];
	memset(e->buffer, 0, 2 * WRITES);
}

SCENARIO(a_sender_may_stop_in_a_batch_an_atomic_or_an_event)
{
	struct target t = open_target();
	struct end first = t.e;
	struct partner p = start_traced_sender(&t, post_mixed_lists);
	const unsigned long_stride = 3 * stride() - 2; /* this post is three times as long */
	const unsigned increments_in_round = WARM_UP_INCREMENTS + 2; /* the list's, and the client's */
	for (unsigned n = 1; !has_stepped_past_the_end(); n++) {
		CHECK(ibv_req_notify_cq(t.e.cq, 0) == 0);
		bool in_post = step_into_post(p, (n - 1) * long_stride);
		increment_and_wait(&t.client);
		CHECK(state_of(&t.e) == IBV_QPS_RTS);

		/* Each write, each atomic and the event happen exactly once. */
		unsigned landings[WRITES] = {0};
		take_landings(&t.e, landings);
		run_to_next_post(p, in_post);
		take_landings(&t.e, landings);
		for (int i = 0; i < WRITES; i++)
			CHECK(landings[i] == 1);
		CHECK(value_at(&t.e, COUNTER_OFFSET) == WARM_UP_INCREMENTS + n * increments_in_round);
		await_cq_event(&t.e);
		CHECK(await_completion(&t.e).status == IBV_WC_SUCCESS);
		CHECK(!is_readable(t.e.channel->fd));
		replace_receive(&t);
	}
	kill_partner(p);

	/* Destroying the CQ waits for ever unless the engine has counted its events exactly. */
	CHECK(ibv_destroy_qp(t.e.qp) == 0);
	CHECK(ibv_destroy_qp(t.bystander.qp) == 0);
	CHECK(ibv_destroy_srq(first.srq) == 0);
	close_end(&first);
}

enum { INCREMENTS = 20000 };

static void increment_many_times(struct end *e, int socket)
{
	await_other(socket);
	for (int i = 0; i < INCREMENTS; i++)
		increment_and_wait(e);
}

SCENARIO(atomics_of_several_processes_add_up)
{
	struct end a = open_end("hca0", IBV_QPT_RC);
	struct end b = add_qp(a, IBV_QPT_RC);
	struct partner first = start_partner(&a, increment_many_times);
	struct partner second = start_partner(&b, increment_many_times);
	notify_other(first.socket);
	notify_other(second.socket);
	finish_partner(first, 0);
	finish_partner(second, 0);
	CHECK(value_at(&a, COUNTER_OFFSET) == 2 * INCREMENTS);
}
