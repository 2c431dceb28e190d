/* Senders that are stopped or killed in the middle of their work. */
#include <poll.h>
#include <sched.h>
#include <sys/ptrace.h>

#include "rig.h"

static void write_until_refused(struct end *e, int socket)
{
	(void)socket;
	memset(e->buffer, 1, BUFFER_SIZE);
	struct ibv_wc wc;
	do {
		CHECK(post_send(e, IBV_WR_RDMA_WRITE, 0, 0, getpid() % 2 ? 64 : BUFFER_SIZE / 2) == 0);
		wc = await_completion(e);
	} while (wc.status == IBV_WC_SUCCESS);
	CHECK(wc.status == IBV_WC_REM_ACCESS_ERR);
}

static void await_writes(struct end *e)
{
	for (int i = 0; i < 5; i++) {
		volatile unsigned char *first = e->buffer;
		for (*first = 0; !*first;)
			sched_yield();
	}
}

static bool all_zero(const struct end *e)
{
	return e->buffer[0] == 0 && memcmp(e->buffer, e->buffer + 1, BUFFER_SIZE - 1) == 0;
}

SCENARIO(nothing_lands_after_deregistration)
{
	for (int round = 0; round < 60; round++) {
		bool stop = round % 4 != 0;
		struct end e = open_end("hca0", IBV_QPT_RC);
		struct partner p = start_partner(&e, write_until_refused);
		await_writes(&e);
		CHECK(!stop || (kill(p.pid, SIGSTOP) == 0 && waitpid(p.pid, NULL, WUNTRACED) == p.pid));
		CHECK(ibv_dereg_mr(e.mr) == 0);
		memset(e.buffer, 0, BUFFER_SIZE);
		CHECK(kill(p.pid, SIGCONT) == 0);
		finish_partner(p, 0);
		CHECK(all_zero(&e) && (e.mr = ibv_reg_mr(e.pd, e.buffer, 1, 0)));
		close_end(&e);
	}
}

/* The stepped partner posts message n each time it is let run, after stopping itself. */
static void post_on_demand(struct end *e, int socket)
{
	(void)socket;
	CHECK(ptrace(PTRACE_TRACEME, 0, NULL, NULL) == 0);
	for (uint64_t n = 1;; n++) {
		/* These bring the QP back onto the direct path. */
		for (int i = 0; i < 20; i++)
			CHECK(post_send(e, IBV_WR_RDMA_WRITE, 0, 8, 1) == 0 && await_completion(e).status == IBV_WC_SUCCESS);
		memcpy(e->buffer, &n, sizeof n);
		raise(SIGUSR1);
		CHECK(post_send(e, n % 2 ? IBV_WR_SEND_WITH_IMM : IBV_WR_RDMA_WRITE_WITH_IMM, n, 0, sizeof n) == 0);
		raise(SIGUSR2);
		struct ibv_wc wc = await_completion(e);
		CHECK(wc.status == IBV_WC_SUCCESS && wc.wr_id == n && ibv_poll_cq(e->cq, 1, &wc) == 0);
	}
}

static int resume(struct partner p, enum __ptrace_request how)
{
	int status;
	CHECK(ptrace(how, p.pid, NULL, NULL) == 0 && waitpid(p.pid, &status, 0) == p.pid && WIFSTOPPED(status));
	return WSTOPSIG(status);
}

/* step runs a partner into its post, and reports whether it is still in there. */
static bool step(struct partner p, unsigned instructions)
{
	while (instructions--)
		if (resume(p, PTRACE_SINGLESTEP) == SIGUSR2)
			return false;
	return true;
}

/* A target whose CQ and SRQ also serve a connection that has to carry on. */
struct target {
	struct end e, bystander, caller;
	uint64_t posted;
	unsigned arrivals; /* of the partner's messages */
	uint32_t last;     /* the immediate data of the latest */
};

static struct target open_target(void)
{
	cpu_set_t one;
	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one); /* makes stepping quick */
	CHECK(sched_setaffinity(0, sizeof one, &one) == 0);
	struct target t = {.e = open_end("hca0", IBV_QPT_RC), .caller = open_end("hca1", IBV_QPT_RC)};
	CHECK(t.e.srq = ibv_create_srq(t.e.pd, &(struct ibv_srq_init_attr){.attr = {DEPTH, 1, 0}}));
	t.bystander = add_qp(t.e, IBV_QPT_RC);
	connect_pair(&t.caller, &t.bystander);
	while (t.posted < 8)
		post_receive(&t.e, t.posted++, 64, 8);
	return t;
}

static struct partner start_stepped(struct target *t)
{
	t->e = add_qp(t->e, IBV_QPT_RC);
	struct partner p = start_partner(&t->e, post_on_demand);
	CHECK(waitpid(p.pid, NULL, 0) == p.pid);
	return p;
}

/* check_others_still_work sends past the partner, and takes in what has arrived up to that message. */
static void check_others_still_work(struct target *t)
{
	CHECK(post_send(&t->caller, IBV_WR_SEND, 0, 0, 8) == 0 && await_completion(&t->caller).status == IBV_WC_SUCCESS);
	state_of(&t->e); /* the engine settles the partner's grant */
	bool seen = false;
	for (struct ibv_wc wc; ibv_poll_cq(t->e.cq, 1, &wc) == 1;) {
		CHECK(wc.status == IBV_WC_SUCCESS && wc.byte_len == 8 && wc.wr_id < t->posted);
		post_receive(&t->e, t->posted++, 64, 8);
		if (wc.qp_num == t->bystander.qp->qp_num) {
			CHECK(!seen);
			seen = true;
		} else {
			t->arrivals++;
			t->last = wc.imm_data;
		}
	}
	CHECK(seen);
}

static unsigned stride(void)
{
	return getenv("STRIDE") ? (unsigned)atoi(getenv("STRIDE")) : 1;
}

SCENARIO(a_sender_may_stop_at_any_instruction)
{
	struct target t = open_target();
	struct partner p = start_stepped(&t);
	volatile uint64_t *written = (uint64_t *)t.e.buffer;
	bool inside = true;
	for (unsigned n = 1; inside || n % 2 == 0; n++) {
		inside = step(p, (n - 1) / 2 * stride());
		if (n % 4 < 2)
			state_of(&t.e); /* recall it before, and not by, contending for its queues */
		check_others_still_work(&t);
		unsigned landings = *written == n;
		*written = 0;
		CHECK(!inside || resume(p, PTRACE_CONT) == SIGUSR2);
		CHECK(resume(p, PTRACE_CONT) == SIGUSR1);
		landings += *written == n;
		struct ibv_wc wc;
		if (t.arrivals < n) {
			wc = await_completion(&t.e);
			post_receive(&t.e, t.posted++, 64, 8);
			CHECK(wc.status == IBV_WC_SUCCESS);
			t.arrivals++;
			t.last = wc.imm_data;
		}
		CHECK(t.arrivals == n && t.last == n && landings == (n % 2 == 0) && ibv_poll_cq(t.e.cq, 1, &wc) == 0);
	}
	kill(p.pid, SIGKILL);
	finish_partner(p, SIGKILL);
}

SCENARIO(a_sender_may_die_at_any_instruction)
{
	struct target t = open_target();
	bool inside = true;
	for (unsigned instructions = 0; inside; instructions += stride()) {
		struct partner p = start_stepped(&t);
		inside = step(p, instructions);
		kill(p.pid, SIGKILL);
		finish_partner(p, SIGKILL);
		t.arrivals = 0;
		check_others_still_work(&t);
		CHECK(t.arrivals == 1 || (t.arrivals == 0 && inside));
		CHECK(ibv_destroy_qp(t.e.qp) == 0);
	}
}

static void add_one(struct end *e)
{
	struct ibv_sge sge = {(uintptr_t)e->buffer + 512, 8, e->mr->lkey};
	struct ibv_send_wr *bad, wr = {
		.sg_list = &sge, .num_sge = 1, .opcode = IBV_WR_ATOMIC_FETCH_AND_ADD, .send_flags = IBV_SEND_SIGNALED,
		.wr.atomic = {e->peer.buffer + 256, 1, 0, e->peer.rkey},
	};
	CHECK(ibv_post_send(e->qp, &wr, &bad) == 0);
}

enum { BATCH = 3, WARM_UP = 3 };

/* post_everything posts a batch of writes, an atomic and a send in one list, each time it is let run. */
static void post_everything(struct end *e, int socket)
{
	(void)socket;
	CHECK(ptrace(PTRACE_TRACEME, 0, NULL, NULL) == 0);
	struct ibv_sge one = {(uintptr_t)e->buffer, 1, e->mr->lkey}, result = {(uintptr_t)e->buffer + 512, 8, e->mr->lkey};
	struct ibv_send_wr *bad, wr[BATCH + 2] = {
		[BATCH] = {.next = &wr[BATCH + 1], .sg_list = &result, .num_sge = 1, .opcode = IBV_WR_ATOMIC_FETCH_AND_ADD, .wr.atomic = {e->peer.buffer + 256, 1, 0, e->peer.rkey}},
		{.opcode = IBV_WR_SEND, .send_flags = IBV_SEND_SIGNALED},
	};
	for (int i = 0; i < BATCH; i++)
		wr[i] = (struct ibv_send_wr){.next = &wr[i + 1], .sg_list = &one, .num_sge = 1, .opcode = IBV_WR_RDMA_WRITE, .wr.rdma = {e->peer.buffer + 2 * i, e->peer.rkey}};
	for (*e->buffer = 1;;) {
		for (int i = 0; i < WARM_UP; i++) {
			add_one(e);
			CHECK(await_completion(e).status == IBV_WC_SUCCESS);
		}
		uint64_t before = *(uint64_t *)result.addr;
		raise(SIGUSR1);
		CHECK(ibv_post_send(e->qp, wr, &bad) == 0);
		raise(SIGUSR2);
		CHECK(await_completion(e).status == IBV_WC_SUCCESS && *(uint64_t *)result.addr - before - 1 <= 1);
	}
}

static unsigned take_landings(struct end *e)
{
	unsigned landings = 0;
	for (int i = 0; i < BATCH; i++)
		landings += (unsigned)e->buffer[2 * i] << 4 * i;
	memset(e->buffer, 0, 2 * BATCH);
	return landings;
}

/* Closing the end waits for ever unless the engine has counted the events exactly. */
SCENARIO(a_sender_may_stop_in_a_batch_an_atomic_or_an_event)
{
	struct target t = open_target();
	struct end own = t.e;
	t.e = add_qp(t.e, IBV_QPT_RC);
	struct partner p = start_partner(&t.e, post_everything);
	CHECK(waitpid(p.pid, NULL, 0) == p.pid);
	bool inside = true;
	for (unsigned n = 1; inside; n++) {
		struct ibv_cq *cq;
		void *context;
		CHECK(ibv_req_notify_cq(t.e.cq, 0) == 0);
		inside = step(p, (n - 1) * (3 * stride() - 2)); /* its post is three times as long */
		add_one(&t.caller);
		CHECK(await_completion(&t.caller).status == IBV_WC_SUCCESS && state_of(&t.e) == IBV_QPS_RTS);
		unsigned landings = take_landings(&t.e);
		CHECK((!inside || resume(p, PTRACE_CONT) == SIGUSR2) && resume(p, PTRACE_CONT) == SIGUSR1);
		CHECK(landings + take_landings(&t.e) == 0x111 && *(uint64_t *)(t.e.buffer + 256) == WARM_UP + n * (WARM_UP + 2));
		CHECK(ibv_get_cq_event(t.e.channel, &cq, &context) == 0 && await_completion(&t.e).status == IBV_WC_SUCCESS);
		CHECK(poll(&(struct pollfd){t.e.channel->fd, POLLIN, 0}, 1, 0) == 0);
		ibv_ack_cq_events(cq, 1);
		post_receive(&t.e, 0, 64, 8);
	}
	kill(p.pid, SIGKILL);
	finish_partner(p, SIGKILL);
	CHECK(ibv_destroy_qp(t.e.qp) == 0 && ibv_destroy_qp(t.bystander.qp) == 0 && ibv_destroy_srq(own.srq) == 0);
	close_end(&own);
}

enum { ADDS = 20000 };

static void add_many(struct end *e, int socket)
{
	await_other(socket);
	for (int i = 0; i < ADDS; i++) {
		add_one(e);
		CHECK(await_completion(e).status == IBV_WC_SUCCESS);
	}
}

SCENARIO(atomics_of_several_processes_add_up)
{
	struct end a = open_end("hca0", IBV_QPT_RC), b = add_qp(a, IBV_QPT_RC);
	struct partner partners[] = {start_partner(&a, add_many), start_partner(&b, add_many)};
	for (int i = 0; i < 4; i++)
		i < 2 ? notify_other(partners[i].socket) : finish_partner(partners[i - 2], 0);
	CHECK(*(uint64_t *)(a.buffer + 256) == 2 * ADDS);
}
