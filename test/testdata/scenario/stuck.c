/* Senders that cannot go on: frozen, starved of CPU time, or waiting for a page. */
#include <fcntl.h>
#include <limits.h>
#include <linux/userfaultfd.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

#include "rig.h"

enum { LARGE = BUFFER_SIZE / 2 };

/* A server with two QPs that share an SRQ and a CQ. The stuck sender is connected to victim. The
 * client is connected to bystander, and has to keep working. */
struct server {
	struct end victim;
	struct end bystander;
	struct end client;
};

static struct server open_server(void)
{
	struct server s = {
		.victim = open_end("hca0", IBV_QPT_RC),
		.client = open_end("hca1", IBV_QPT_RC),
	};
	add_srq(&s.victim, DEPTH);
	s.bystander = add_qp(s.victim, IBV_QPT_RC);
	s.bystander.mr = ibv_reg_mr(s.victim.pd, s.victim.buffer, BUFFER_SIZE, ALL_RIGHTS);
	CHECK(s.bystander.mr);
	connect_pair(&s.client, &s.bystander);
	s.victim = add_qp(s.victim, IBV_QPT_RC);
	return s;
}

/* check_others_still_work uses the engine, the SRQ and the CQ. It also checks that no completion
 * comes but the bystander's, for the receive that it has just posted. */
static void check_others_still_work(struct server *s)
{
	for (int i = 0; i < 20; i++) {
		CHECK(state_of(&s->client) == IBV_QPS_RTS);
		exchange(&s->client, &s->bystander);
	}
}

/* open_control opens a file of the cgroup that CGROUP names, which may be of version 1 or 2. */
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
	if (!file)
		return false;
	size_t length = fread(text, 1, sizeof text - 1, file);
	fclose(file);
	return length > 0 && strstr(text, part);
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
		CHECK(all_bytes_are(s.victim.buffer, LARGE, 0));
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
		CHECK(pthread_setaffinity_np(competitor, sizeof one, &one) == 0);
		CHECK(sched_setaffinity(p.pid, sizeof one, &one) == 0);
		CHECK(sched_setscheduler(p.pid, SCHED_IDLE, &(struct sched_param){0}) == 0);
		struct revocation r = {.end = &s.victim, .command = deregister};
		CHECK(pthread_create(&r.thread, NULL, run_revocation, &r) == 0);
		check_others_still_work(&s);
		stop = true;
		CHECK(pthread_join(competitor, NULL) == 0);
		CHECK(pthread_join(r.thread, NULL) == 0);
		finish_partner(p, 0);
		CHECK(all_bytes_are(s.victim.buffer, LARGE, 0));
	}
}

/* A page of the sender, whose fault is held up until the server lets it go on. */
struct missing_page {
	int faults; /* a userfaultfd */
	int socket;
	unsigned char *address;
};

/* supply_page tells the server of the fault, and resolves it when the server answers. */
static void *supply_page(void *arg)
{
	unsigned char ones[getpagesize()];
	struct missing_page *page = arg;
	struct uffd_msg fault;
	CHECK(read(page->faults, &fault, sizeof fault) == sizeof fault);
	notify_other(page->socket);
	await_other(page->socket);
	memset(ones, 1, sizeof ones);
	struct uffdio_copy copy = {
		.dst = (uintptr_t)page->address,
		.src = (uintptr_t)ones,
		.len = sizeof ones,
	};
	CHECK(ioctl(page->faults, UFFDIO_COPY, &copy) == 0);
	return NULL;
}

/* post_over_a_missing_page posts a message whose copy has to wait half way. */
static void post_over_a_missing_page(struct end *e, int socket, enum ibv_wr_opcode opcode)
{
	struct missing_page page = {
		.faults = (int)syscall(SYS_userfaultfd, O_CLOEXEC),
		.socket = socket,
		.address = e->buffer + LARGE / 2,
	};
	struct uffdio_register range = {
		.range = {.start = (uintptr_t)page.address, .len = getpagesize()},
		.mode = UFFDIO_REGISTER_MODE_MISSING,
	};
	memset(e->buffer, 1, LARGE);
	CHECK(page.faults >= 0);
	CHECK(ioctl(page.faults, UFFDIO_API, &(struct uffdio_api){.api = UFFD_API}) == 0);
	CHECK(ioctl(page.faults, UFFDIO_REGISTER, &range) == 0);
	CHECK(madvise(page.address, getpagesize(), MADV_DONTNEED) == 0);
	pthread_t supplier;
	CHECK(pthread_create(&supplier, NULL, supply_page, &page) == 0);
	for (int i = 0; i < 5; i++) {
		CHECK(post_and_wait(e, IBV_WR_RDMA_WRITE, 0, 1) == IBV_WC_SUCCESS);
		await_engine(e);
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

/* Each command that revokes access is tried on a write and on a send. It must wait for the copy,
 * and hold up nothing else. */
SCENARIO(revocation_waits_alone_for_a_page_fault)
{
	void (*const commands[])(struct end *) = {deregister, fail_qp, destroy_qp};
	for (int round = 0; round < 6; round++) {
		bool sends = round % 2;
		struct server s = open_server();
		if (sends)
			post_receive(&s.victim, 5, 0, LARGE);
		struct partner p = start_partner(&s.victim, sends ? send_over_a_missing_page
								  : write_over_a_missing_page);
		await_other(p.socket);
		struct revocation r = {.end = &s.victim, .command = commands[round / 2]};
		CHECK(pthread_create(&r.thread, NULL, run_revocation, &r) == 0);
		await_system_call(&r.id, SYS_ioctl);
		check_others_still_work(&s);
		CHECK(!r.returned);
		notify_other(p.socket);
		CHECK(pthread_join(r.thread, NULL) == 0);
		finish_partner(p, 0);
		CHECK(all_bytes_are(s.victim.buffer, LARGE, 0));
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
	CHECK(wc.wr_id == 5 && wc.status == IBV_WC_SUCCESS && wc.byte_len == LARGE);
	CHECK(all_bytes_are(s.victim.buffer, LARGE, 1));
	finish_partner(p, 0);
	check_others_still_work(&s);
}

enum { UNTRACED_SENDS = 5 };

/* send_when_traced sends a message each time that it is told to. It stops before the last one. */
static void send_when_traced(struct end *e, int socket)
{
	for (int i = 0; i < UNTRACED_SENDS; i++) {
		await_other(socket);
		CHECK(post_and_wait(e, IBV_WR_SEND, 0, 8) == IBV_WC_SUCCESS);
		await_engine(e);
	}
	await_other(socket);
	CHECK(ptrace(PTRACE_TRACEME, 0, NULL, NULL) == 0);
	CHECK(raise(SIGUSR1) == 0);
	CHECK(post_and_wait(e, IBV_WR_SEND, 0, 8) == IBV_WC_SUCCESS);
}

static void ask_for_a_message(struct end *e, struct partner p)
{
	post_receive(e, 0, 0, 8);
	CHECK(ibv_req_notify_cq(e->cq, 0) == 0);
	notify_other(p.socket);
}

/* run_to_system_call lets a traced partner run until it enters a system call. */
static void run_to_system_call(struct partner p, uint64_t number)
{
	int status;
	CHECK(waitpid(p.pid, &status, 0) == p.pid);
	CHECK(ptrace(PTRACE_SETOPTIONS, p.pid, NULL, PTRACE_O_TRACESYSGOOD) == 0);
	struct __ptrace_syscall_info call;
	do {
		CHECK(ptrace(PTRACE_SYSCALL, p.pid, NULL, NULL) == 0);
		CHECK(waitpid(p.pid, &status, 0) == p.pid);
		CHECK(WIFSTOPPED(status));
		CHECK(ptrace(PTRACE_GET_SYSCALL_INFO, p.pid, sizeof call, &call) > 0);
	} while (call.op != PTRACE_SYSCALL_INFO_ENTRY || call.entry.nr != number);
}

/* The sender is stopped as it enters the splice that raises the event. The engine has to notice
 * that by itself, since nobody rings a doorbell or revokes the grant. */
SCENARIO(a_stopped_sender_keeps_no_event_back)
{
	struct end e = open_end("hca0", IBV_QPT_RC);
	struct partner p = start_partner(&e, send_when_traced);
	for (int i = 0; i < UNTRACED_SENDS; i++) {
		ask_for_a_message(&e, p);
		await_cq_event(&e);
		CHECK(await_completion(&e).status == IBV_WC_SUCCESS);
	}
	ask_for_a_message(&e, p);
	run_to_system_call(p, SYS_splice);
	await_cq_event(&e);
	CHECK(await_completion(&e).status == IBV_WC_SUCCESS);
	CHECK(ptrace(PTRACE_DETACH, p.pid, NULL, NULL) == 0);
	finish_partner(p, 0);
	CHECK(!is_readable(e.channel->fd));
}
