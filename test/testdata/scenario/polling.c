/* What the preloaded library does in the provider's place: polling, the payloads of small sends, and
 * removing a QP's completions. A program must see what it would see on an adapter. */
#include <errno.h>
#include <setjmp.h>
#include <sys/resource.h>

#include "rig.h"

/* Enough messages for a QP to be on the direct path. */
enum { WARM_UP = 20 };

/* send_and_leave sends bytes of one value to the same offset, and leaves the receive's completion
 * in its CQ. */
static void send_and_leave(struct end *a, struct end *b, size_t offset, uint32_t length, unsigned char value)
{
	memset(a->buffer + offset, value, length);
	post_receive(b, offset, offset, length);
	CHECK(post_and_wait(a, IBV_WR_SEND, offset, length) == IBV_WC_SUCCESS);
}

static void expect_receive(struct end *b, size_t offset, uint32_t length, unsigned char value)
{
	struct ibv_wc wc = await_completion(b);
	CHECK(wc.status == IBV_WC_SUCCESS && wc.vendor_err == 0);
	CHECK(wc.wr_id == offset && wc.byte_len == length);
	CHECK(all_bytes_are(b->buffer + offset, length, value));
}

static bool is_empty(struct ibv_cq *cq)
{
	struct ibv_wc wc;
	return ibv_poll_cq(cq, 1, &wc) == 0;
}

SCENARIO(sends_of_every_small_size_fill_only_their_bytes)
{
	enum { LONGEST = 300, STEP = 512 };
	struct end a, b;
	open_busy_pair(&a, &b, IBV_QPT_RC, WARM_UP);
	for (uint32_t length = 1; length <= LONGEST; length++) {
		size_t offset = length * STEP + length % 8;
		send_and_leave(&a, &b, offset, length, 0xab);
		expect_receive(&b, offset, length, 0xab);
		CHECK(b.buffer[offset - 1] == 0 && b.buffer[offset + length] == 0);
	}
}

/* A message that has arrived is in its buffer by the time that its region is deregistered. The
 * buffer is the program's from then on, even though the completion has not been polled. */
SCENARIO(deregistration_does_not_lose_or_delay_a_message)
{
	struct end a, b;
	open_busy_pair(&a, &b, IBV_QPT_RC, WARM_UP);
	send_and_leave(&a, &b, 0, 8, 1);
	CHECK(ibv_dereg_mr(b.mr) == 0);
	CHECK(all_bytes_are(b.buffer, 8, 1));
	memset(b.buffer, 2, 8);
	expect_receive(&b, 0, 8, 2);
}

/* A child's memory is its own, even at the addresses of its parent's buffers. */
SCENARIO(a_forked_child_gets_none_of_its_parents_messages)
{
	struct end a, b;
	open_busy_pair(&a, &b, IBV_QPT_RC, WARM_UP);
	send_and_leave(&a, &b, 0, 8, 1);
	pid_t child = fork();
	if (child == 0) {
		memset(b.buffer, 2, 8);
		struct ibv_mr *mr = ibv_reg_mr(b.pd, b.buffer + 4096, 1, 0);
		CHECK(mr && ibv_dereg_mr(mr) == 0);
		CHECK(await_completion(&b).status == IBV_WC_SUCCESS);
		CHECK(all_bytes_are(b.buffer, 8, 2));
		_exit(0);
	}
	int status;
	CHECK(waitpid(child, &status, 0) == child && status == 0);
	CHECK(all_bytes_are(b.buffer, 8, 1));
}

/* A program may have freed the buffer of a message that it is never going to poll. */
SCENARIO(destroying_a_qp_writes_to_none_of_its_buffers)
{
	struct end a, b;
	open_busy_pair(&a, &b, IBV_QPT_RC, WARM_UP);
	send_and_leave(&a, &b, 0, 8, 1);
	memset(b.buffer, 2, 8);
	CHECK(ibv_destroy_qp(b.qp) == 0 && ibv_dereg_mr(b.mr) == 0);
	CHECK(all_bytes_are(b.buffer, 8, 2));
}

SCENARIO(a_resized_cq_keeps_its_messages)
{
	struct end a, b;
	struct ibv_device_attr limits;
	open_busy_pair(&a, &b, IBV_QPT_RC, WARM_UP);
	CHECK(ibv_query_device(b.context, &limits) == 0);
	const int depths[] = {2000, limits.max_cqe, 10};
	for (size_t i = 0; i < LENGTH_OF(depths); i++) {
		send_and_leave(&a, &b, 0, 100, 1 + i);
		send_and_leave(&a, &b, 100, 100, 11 + i);
		CHECK(ibv_resize_cq(b.cq, depths[i]) == 0);
		send_and_leave(&a, &b, 200, 100, 21 + i);
		expect_receive(&b, 0, 100, 1 + i);
		expect_receive(&b, 100, 100, 11 + i);
		expect_receive(&b, 200, 100, 21 + i);
		for (int n = 0; n < WARM_UP; n++)
			exchange(&a, &b);
	}
}

/* An adapter reaches a region's pages whatever the program may do with them. */
SCENARIO(protected_buffers_still_carry_messages)
{
	struct end a, b;
	open_busy_pair(&a, &b, IBV_QPT_RC, WARM_UP);
	CHECK(mprotect(b.buffer, 4096, PROT_READ) == 0);
	send_and_leave(&a, &b, 0, 8, 1);
	expect_receive(&b, 0, 8, 1);

	memset(a.buffer, 2, 8);
	CHECK(mprotect(a.buffer, 4096, PROT_NONE) == 0);
	post_receive(&b, 0, 0, 8);
	CHECK(post_and_wait(&a, IBV_WR_SEND, 0, 8) == IBV_WC_SUCCESS);
	expect_receive(&b, 0, 8, 2);
}

SCENARIO(small_sends_with_unmapped_buffers_give_errors)
{
	struct end a, b;
	open_busy_pair(&a, &b, IBV_QPT_RC, WARM_UP);
	post_receive(&b, 0, 0, 8);
	CHECK(munmap(a.buffer, 4096) == 0);
	CHECK(post_and_wait(&a, IBV_WR_SEND, 0, 8) == IBV_WC_LOC_PROT_ERR);

	open_busy_pair(&a, &b, IBV_QPT_RC, WARM_UP);
	post_receive(&b, 0, 0, 8);
	CHECK(munmap(b.buffer, 4096) == 0);
	CHECK(post_send(&a, IBV_WR_SEND, 0, 0, 8) == 0);
	CHECK(await_completion(&b).status == IBV_WC_LOC_PROT_ERR);
	CHECK(state_of(&b) == IBV_QPS_ERR);
}

static sigjmp_buf after_fault;

static void on_fault(int signal, siginfo_t *info, void *context)
{
	(void)signal, (void)context;
	siglongjmp(after_fault, info->si_addr ? 2 : 1);
}

static void crash(struct end *e)
{
	CHECK(mprotect(e->buffer, 4096, PROT_NONE) == 0);
	*(volatile unsigned char *)e->buffer = 1;
}

static void send_and_crash(struct end *e, int socket)
{
	(void)socket;
	struct end a, b;
	open_busy_pair(&a, &b, IBV_QPT_RC, WARM_UP);
	crash(e);
}

static void send_and_get_sigsegv(struct end *e, int socket)
{
	(void)e, (void)socket;
	struct end a, b;
	open_busy_pair(&a, &b, IBV_QPT_RC, WARM_UP);
	kill(getpid(), SIGSEGV);
}

SCENARIO(faults_of_the_program_are_still_its_own)
{
	CHECK(setrlimit(RLIMIT_CORE, &(struct rlimit){0}) == 0);
	struct end a = open_end("hca0", IBV_QPT_RC);
	struct end b = add_qp(a, IBV_QPT_RC);
	finish_partner(start_partner(&a, send_and_crash), SIGSEGV);
	finish_partner(start_partner(&b, send_and_get_sigsegv), SIGSEGV);

	struct sigaction action = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO};
	CHECK(sigaction(SIGSEGV, &action, NULL) == 0);
	open_busy_pair(&a, &b, IBV_QPT_RC, WARM_UP);
	int caught = sigsetjmp(after_fault, 1);
	if (!caught)
		crash(&a);
	CHECK(caught == 2);
}

/* The completions of other QPs stay, in their order, and the room of the removed ones is free again. */
SCENARIO(a_destroyed_or_reset_qp_takes_its_completions)
{
	enum { ROUNDS = 12, MESSAGES = 100 }; /* more than twice what the CQ holds */
	struct end a, b;
	open_busy_pair(&a, &b, IBV_QPT_RC, WARM_UP);
	for (int round = 0; round < ROUNDS; round++) {
		struct end from = add_qp(a, IBV_QPT_RC);
		struct end to = add_qp(b, IBV_QPT_RC);
		connect_pair(&from, &to);
		for (int i = 0; i < MESSAGES; i++) {
			if (i == MESSAGES / 2)
				send_and_leave(&a, &b, round * 8, 8, 1 + round);
			send_and_leave(&from, &to, 4096, 8, 0xff);
		}
		if (round % 2)
			move_to(&to, IBV_QPS_RESET);
		else
			CHECK(ibv_destroy_qp(to.qp) == 0);
	}
	for (int round = 0; round < ROUNDS; round++)
		expect_receive(&b, round * 8, 8, 1 + round);
	CHECK(is_empty(b.cq));
}

/* use_extended_cq gives an end an extended CQ and a new QP. Its context's first CQ is an extended one. */
static struct ibv_cq_ex *use_extended_cq(struct end *e)
{
	struct ibv_context *context = ibv_open_device(e->context->device);
	CHECK(context);
	e->context = context;
	struct ibv_cq_init_attr_ex attr = {.cqe = 16, .wc_flags = IBV_WC_EX_WITH_BYTE_LEN | IBV_WC_EX_WITH_QP_NUM};
	struct ibv_cq_ex *cq = ibv_create_cq_ex(context, &attr);
	CHECK(cq);
	e->cq = ibv_cq_ex_to_cq(cq);
	e->pd = ibv_alloc_pd(context);
	e->mr = ibv_reg_mr(e->pd, e->buffer, BUFFER_SIZE, ALL_RIGHTS);
	CHECK(e->mr);
	*e = add_qp(*e, IBV_QPT_RC);
	return cq;
}

SCENARIO(an_extended_cq_may_be_polled_to_its_end)
{
	struct end a = open_end("hca0", IBV_QPT_RC);
	struct end b = open_end("hca1", IBV_QPT_RC);
	struct ibv_cq_ex *cq = use_extended_cq(&b);
	struct ibv_poll_cq_attr attr = {0};
	connect_pair(&a, &b);
	for (unsigned char round = 1; round < 40; round++) {
		unsigned count = round % 3 + 1;
		for (unsigned i = 0; i < count; i++)
			send_and_leave(&a, &b, i * 8, 8, round);
		struct ibv_mr *other = ibv_reg_mr(b.pd, b.buffer, 1, 0);
		CHECK(ibv_start_poll(cq, &attr) == 0);
		CHECK(other && ibv_dereg_mr(other) == 0); /* a poll in progress is in nobody's way */
		for (unsigned i = 0; i < count; i++) {
			CHECK(cq->status == IBV_WC_SUCCESS && cq->wr_id == i * 8);
			CHECK(ibv_wc_read_opcode(cq) == IBV_WC_RECV && ibv_wc_read_byte_len(cq) == 8);
			CHECK(ibv_wc_read_qp_num(cq) == b.qp->qp_num && ibv_wc_read_vendor_err(cq) == 0);
			CHECK(all_bytes_are(b.buffer + i * 8, 8, round));
			CHECK(ibv_next_poll(cq) == (i + 1 < count ? 0 : ENOENT));
		}
		ibv_end_poll(cq);
		CHECK(ibv_start_poll(cq, &attr) == ENOENT);
	}
}

SCENARIO(a_list_of_inline_data_is_sent_whole)
{
	struct end a = open_end("hca0", IBV_QPT_RC);
	struct end b = open_end("hca1", IBV_QPT_RC);
	struct ibv_qp_ex *qp = use_extended_qp(&a);
	connect_pair(&a, &b);
	struct ibv_data_buf list[] = {{"one ", 4}, {"", 0}, {"two", 4}, {a.buffer, 100}, {a.buffer, 4096}};
	for (size_t count = LENGTH_OF(list); count >= 3; count--) {
		post_receive(&b, 0, 0, 8);
		ibv_wr_start(qp);
		ibv_wr_send(qp);
		ibv_wr_set_inline_data_list(qp, count, list);
		CHECK(ibv_wr_complete(qp) == (count > 3 ? ENOSPC : 0));
	}
	CHECK(await_completion(&b).byte_len == 8);
	CHECK(strcmp((char *)b.buffer, "one two") == 0);
}

/* spin_for_completion polls as RDMA programs do, and never yields. */
static void spin_for_completion(struct end *e)
{
	struct ibv_wc wc;
	while (ibv_poll_cq(e->cq, 1, &wc) == 0)
		continue;
	CHECK(wc.status == IBV_WC_SUCCESS);
}

enum { ROUND_TRIPS = 2000 };

static void answer_without_yielding(struct end *e, int socket)
{
	post_receive(e, 0, 0, 8);
	notify_other(socket);
	for (int i = 0; i < ROUND_TRIPS; i++) {
		spin_for_completion(e);
		post_receive(e, 0, 0, 8);
		CHECK(post_send(e, IBV_WR_SEND, 0, 8, 8) == 0);
		spin_for_completion(e);
	}
}

/* Two pollers share one core. If neither gave it away, each round trip would cost a whole time
 * slice of polling, which is some 100,000 polls. */
SCENARIO(pollers_give_a_shared_core_away)
{
	keep_to_one_core();
	struct end e = open_end("hca0", IBV_QPT_RC);
	struct partner p = start_partner(&e, answer_without_yielding);
	await_other(p.socket);
	unsigned long empty_polls = 0;
	for (int i = 0; i < ROUND_TRIPS; i++) {
		post_receive(&e, 0, 0, 8);
		CHECK(post_send(&e, IBV_WR_SEND, 0, 8, 8) == 0);
		struct ibv_wc wc;
		for (int found = 0; found < 2;) {
			int n = ibv_poll_cq(e.cq, 1, &wc);
			found += n;
			empty_polls += n == 0;
		}
	}
	finish_partner(p, 0);
	CHECK(empty_polls / ROUND_TRIPS < 20000);
}

/* send_and_await_arrival leaves a completion in b's CQ. */
static void send_and_await_arrival(struct end *a, struct end *b)
{
	post_receive(b, 0, 0, 8);
	CHECK(post_and_wait(a, IBV_WR_SEND, 0, 8) == IBV_WC_SUCCESS);
}

SCENARIO(a_completion_just_before_arming_raises_the_event)
{
	struct end a, b;
	struct ibv_wc wc;
	open_busy_pair(&a, &b, IBV_QPT_RC, 10);
	CHECK(ibv_poll_cq(b.cq, 1, &wc) == 0);
	send_and_await_arrival(&a, &b);
	CHECK(ibv_req_notify_cq(b.cq, 0) == 0);
	CHECK(is_readable(b.channel->fd) && await_cq_event(&b) == b.cq);

	/* One that has had its event raises no other, in the usual order: arm, poll, wait. */
	for (int round = 0; round < 3; round++) {
		CHECK(ibv_req_notify_cq(b.cq, 0) == 0);
		CHECK(!is_readable(b.channel->fd));
		CHECK(ibv_poll_cq(b.cq, 1, &wc) == 1 && ibv_poll_cq(b.cq, 1, &wc) == 0);
		send_and_await_arrival(&a, &b);
		CHECK(await_cq_event(&b) == b.cq);
	}
	close_end(&a);
	close_end(&b);
}
