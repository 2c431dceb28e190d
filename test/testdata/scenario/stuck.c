/* Senders that cannot go on: frozen, starved of CPU time, or waiting for a page. */
#include <fcntl.h>
#include <limits.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

#include "rig.h"

enum { LARGE = BUFFER_SIZE / 2, PAGE = 4096 };

/* A server whose SRQ and CQ serve the stuck sender, and a client that has to carry on. */
struct server {
	struct end victim, bystander, client;
};

static struct server open_server(void)
{
	struct server s = {.victim = open_end("hca0", IBV_QPT_RC), .client = open_end("hca1", IBV_QPT_RC)};
	CHECK(s.victim.srq = ibv_create_srq(s.victim.pd, &(struct ibv_srq_init_attr){.attr = {DEPTH, 1, 0}}));
	s.bystander = add_qp(s.victim, IBV_QPT_RC);
	CHECK(s.bystander.mr = ibv_reg_mr(s.victim.pd, s.victim.buffer, BUFFER_SIZE, ALL_RIGHTS));
	connect_pair(&s.client, &s.bystander);
	s.victim = add_qp(s.victim, IBV_QPT_RC);
	return s;
}

/* check_others_still_work needs the engine, the SRQ and the CQ. */
static void check_others_still_work(struct server *s)
{
	for (int i = 0; i < 20; i++) {
		CHECK(state_of(&s->client) == IBV_QPS_RTS);
		exchange(&s->client, &s->bystander);
	}
}

static void write_until_refused(struct end *e, int socket)
{
	(void)socket;
	memset(e->buffer, 1, LARGE);
	uint32_t length = getpid() % 2 ? 64 : LARGE;
	struct ibv_wc wc;
	do {
		CHECK(post_send(e, IBV_WR_RDMA_WRITE, 0, 0, length) == 0);
		wc = await_completion(e);
	} while (wc.status == IBV_WC_SUCCESS);
	CHECK(wc.status == IBV_WC_REM_ACCESS_ERR);
}

static void await_writes(struct end *e)
{
	volatile unsigned char *first = e->buffer;
	for (int i = 0; i < 5; i++)
		for (*first = 0; !*first;)
			sched_yield();
}

static bool all_are(const unsigned char *bytes, size_t count, unsigned char value)
{
	return bytes[0] == value && memcmp(bytes, bytes + 1, count - 1) == 0;
}

/* open_control opens a file of the cgroup that CGROUP names. */
static FILE *open_control(const char *name, const char *mode)
{
	char path[PATH_MAX];
	snprintf(path, sizeof path, "%s/%s", getenv("CGROUP"), name);
	return fopen(path, mode);
}

static bool set_control(const char *name, const char *value)
{
	FILE *file = open_control(name, "r+");
	return file && fputs(value, file) >= 0 && fclose(file) == 0;
}

static bool control_has(const char *name, const char *part)
{
	char text[256] = "";
	FILE *file = open_control(name, "r");
	return file && fread(text, 1, sizeof text - 1, file) > 0 && fclose(file) == 0 && strstr(text, part);
}

static void freeze(pid_t pid)
{
	char number[16];
	snprintf(number, sizeof number, "%d", pid);
	CHECK(set_control("cgroup.procs", number));
	CHECK(set_control("cgroup.freeze", "1") || set_control("freezer.state", "FROZEN"));
	while (!control_has("cgroup.events", "frozen 1") && !control_has("freezer.state", "FROZEN"))
		sched_yield();
}

SCENARIO(a_frozen_sender_stops_nobody)
{
	for (int round = 0; round < 20; round++) {
		struct server s = open_server();
		struct partner p = start_partner(&s.victim, write_until_refused);
		await_writes(&s.victim);
		freeze(p.pid);
		CHECK(ibv_dereg_mr(s.victim.mr) == 0);
		memset(s.victim.buffer, 0, LARGE);
		check_others_still_work(&s);
		CHECK(set_control("cgroup.freeze", "0") || set_control("freezer.state", "THAWED"));
		finish_partner(p, 0);
		CHECK(all_are(s.victim.buffer, LARGE, 0));
	}
}

/* A command that revokes the sender's access, on a thread of its own. Once it has
 * returned, the buffer is the server's, which clears it. */
struct revocation {
	struct end *end;
	void (*command)(struct end *);
	pthread_t thread;
	_Atomic pid_t id;
	atomic_bool returned;
};

static void deregister(struct end *e)
{
	CHECK(ibv_dereg_mr(e->mr) == 0);
}

static void fail_qp(struct end *e)
{
	move_to(e, IBV_QPS_ERR);
}

static void destroy_qp(struct end *e)
{
	CHECK(ibv_destroy_qp(e->qp) == 0);
}

static void *run_revocation(void *arg)
{
	struct revocation *r = arg;
	r->id = gettid();
	r->command(r->end);
	memset(r->end->buffer, 0, LARGE);
	r->returned = true;
	return NULL;
}

static void *burn_cpu(void *stop)
{
	while (!*(atomic_bool *)stop)
		continue;
	return NULL;
}

SCENARIO(a_starved_sender_stops_nobody)
{
	cpu_set_t one;
	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	for (int round = 0; round < 4; round++) {
		struct server s = open_server();
		struct partner p = start_partner(&s.victim, write_until_refused);
		await_writes(&s.victim);
		atomic_bool stop = false;
		pthread_t competitor;
		CHECK(pthread_create(&competitor, NULL, burn_cpu, &stop) == 0);
		CHECK(pthread_setaffinity_np(competitor, sizeof one, &one) == 0 && sched_setaffinity(p.pid, sizeof one, &one) == 0);
		CHECK(sched_setscheduler(p.pid, SCHED_IDLE, &(struct sched_param){0}) == 0);
		struct revocation r = {.end = &s.victim, .command = deregister};
		CHECK(pthread_create(&r.thread, NULL, run_revocation, &r) == 0);
		check_others_still_work(&s);
		stop = true;
		CHECK(pthread_join(competitor, NULL) == 0 && pthread_join(r.thread, NULL) == 0);
		finish_partner(p, 0);
		CHECK(all_are(s.victim.buffer, LARGE, 0));
	}
}

/* A page that is missing until the server says otherwise. */
struct missing_page {
	int faults, socket;
	unsigned char *address;
};

static void *supply_page(void *arg)
{
	static unsigned char ones[PAGE];
	struct missing_page *page = arg;
	struct uffd_msg fault;
	CHECK(read(page->faults, &fault, sizeof fault) == sizeof fault);
	notify_other(page->socket);
	await_other(page->socket);
	memset(ones, 1, sizeof ones);
	struct uffdio_copy copy = {.dst = (uintptr_t)page->address, .src = (uintptr_t)ones, .len = PAGE};
	CHECK(ioctl(page->faults, UFFDIO_COPY, &copy) == 0);
	return NULL;
}

/* post_over_a_missing_page posts a message whose copy has to wait half way. */
static void post_over_a_missing_page(struct end *e, int socket, enum ibv_wr_opcode opcode)
{
	struct missing_page page = {(int)syscall(SYS_userfaultfd, O_CLOEXEC), socket, e->buffer + LARGE / 2};
	struct uffdio_register range = {.range = {(uintptr_t)page.address, PAGE}, .mode = UFFDIO_REGISTER_MODE_MISSING};
	memset(e->buffer, 1, LARGE);
	CHECK(page.faults >= 0 && ioctl(page.faults, UFFDIO_API, &(struct uffdio_api){.api = UFFD_API}) == 0);
	CHECK(ioctl(page.faults, UFFDIO_REGISTER, &range) == 0 && madvise(page.address, PAGE, MADV_DONTNEED) == 0);
	pthread_t supplier;
	CHECK(pthread_create(&supplier, NULL, supply_page, &page) == 0);
	/* After the answer to a command, the engine has seen every doorbell and has granted the QP. */
	for (int i = 0; i < 5; i++) {
		CHECK(post_send(e, IBV_WR_RDMA_WRITE, 0, 0, 1) == 0 && await_completion(e).status == IBV_WC_SUCCESS);
		CHECK(ibv_dealloc_pd(ibv_alloc_pd(e->context)) == 0);
	}
	CHECK(post_send(e, opcode, 1, 0, LARGE) == 0);
	await_completion(e);
}

static void write_over_a_missing_page(struct end *e, int socket)
{
	post_over_a_missing_page(e, socket, IBV_WR_RDMA_WRITE);
}

static void send_over_a_missing_page(struct end *e, int socket)
{
	post_over_a_missing_page(e, socket, IBV_WR_SEND);
}

/* check_others_still_work checks that no completion comes but the bystander's, with the receive just posted. */
SCENARIO(revocation_waits_alone_for_a_page_fault)
{
	void (*const commands[])(struct end *) = {deregister, fail_qp, destroy_qp};
	for (int round = 0; round < 6; round++) {
		bool sends = round % 2;
		struct server s = open_server();
		if (sends)
			post_receive(&s.victim, 5, 0, LARGE);
		struct partner p = start_partner(&s.victim, sends ? send_over_a_missing_page : write_over_a_missing_page);
		await_other(p.socket);
		struct revocation r = {.end = &s.victim, .command = commands[round / 2]};
		CHECK(pthread_create(&r.thread, NULL, run_revocation, &r) == 0);
		await_system_call(&r.id, SYS_ioctl);
		check_others_still_work(&s);
		CHECK(!r.returned);
		notify_other(p.socket);
		CHECK(pthread_join(r.thread, NULL) == 0);
		finish_partner(p, 0);
		CHECK(all_are(s.victim.buffer, LARGE, 0));
		if (sends && r.command == fail_qp) {
			struct ibv_wc wc = await_completion(&s.victim);
			CHECK(wc.wr_id == 5 && wc.status == IBV_WC_WR_FLUSH_ERR);
		}
	}
}

SCENARIO(a_send_in_a_page_fault_keeps_only_its_own_receive)
{
	struct server s = open_server();
	post_receive(&s.victim, 5, 0, LARGE);
	struct partner p = start_partner(&s.victim, send_over_a_missing_page);
	await_other(p.socket);
	check_others_still_work(&s);
	notify_other(p.socket);
	struct ibv_wc wc = await_completion(&s.victim);
	CHECK(wc.wr_id == 5 && wc.status == IBV_WC_SUCCESS && wc.byte_len == LARGE && all_are(s.victim.buffer, LARGE, 1));
	finish_partner(p, 0);
	check_others_still_work(&s);
}

static void send_when_traced(struct end *e, int socket)
{
	for (int i = 0; i < 5; i++) {
		await_other(socket);
		CHECK(post_send(e, IBV_WR_SEND, 0, 0, 8) == 0 && await_completion(e).status == IBV_WC_SUCCESS);
		CHECK(ibv_dealloc_pd(ibv_alloc_pd(e->context)) == 0);
	}
	await_other(socket);
	CHECK(ptrace(PTRACE_TRACEME, 0, NULL, NULL) == 0 && raise(SIGUSR1) == 0);
	CHECK(post_send(e, IBV_WR_SEND, 0, 0, 8) == 0 && await_completion(e).status == IBV_WC_SUCCESS);
}

static void take_event(struct end *e)
{
	struct ibv_cq *cq;
	void *context;
	CHECK(ibv_get_cq_event(e->channel, &cq, &context) == 0);
	ibv_ack_cq_events(cq, 1);
}

/* The sender is stopped as it enters the call that raises the event. Nobody rings or recalls. */
SCENARIO(a_stopped_sender_keeps_no_event_back)
{
	struct end e = open_end("hca0", IBV_QPT_RC);
	struct partner p = start_partner(&e, send_when_traced);
	for (int i = 0; i < 6; i++) {
		post_receive(&e, 0, 0, 8);
		CHECK(ibv_req_notify_cq(e.cq, 0) == 0);
		notify_other(p.socket);
		if (i == 5)
			break;
		take_event(&e);
		CHECK(await_completion(&e).status == IBV_WC_SUCCESS);
	}
	int status;
	CHECK(waitpid(p.pid, &status, 0) == p.pid && ptrace(PTRACE_SETOPTIONS, p.pid, NULL, PTRACE_O_TRACESYSGOOD) == 0);
	struct __ptrace_syscall_info call;
	do {
		CHECK(ptrace(PTRACE_SYSCALL, p.pid, NULL, NULL) == 0 && waitpid(p.pid, &status, 0) == p.pid && WIFSTOPPED(status));
		CHECK(ptrace(PTRACE_GET_SYSCALL_INFO, p.pid, sizeof call, &call) > 0);
	} while (call.op != PTRACE_SYSCALL_INFO_ENTRY || call.entry.nr != SYS_splice);
	take_event(&e);
	CHECK(await_completion(&e).status == IBV_WC_SUCCESS && ptrace(PTRACE_DETACH, p.pid, NULL, NULL) == 0);
	finish_partner(p, 0);
	CHECK(poll(&(struct pollfd){e.channel->fd, POLLIN, 0}, 1, 0) == 0);
}
