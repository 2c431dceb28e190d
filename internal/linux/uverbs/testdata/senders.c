/* The program that interleave_test.go steps: a stock libibverbs program whose threads post
 * requests over a shared SRQ and shared CQs. Its main thread obeys one-letter commands, while
 * the others are stopped, and checks what has come of the requests. */
#include <errno.h>
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define CHECK(condition) \
	do { \
		if (!(condition)) { \
			fprintf(stderr, "line %d: failed: %s\n", __LINE__, #condition); \
			_exit(1); \
		} \
	} while (0)

enum {
	THREADS = 4,
	ROUNDS = 8,
	MOST_POSTS = 3, /* of a thread in a round */
	RC_LINKS = 4,
	LINKS = RC_LINKS + 2, /* the rest are UD */
	WARM_UP = 12,         /* sends on each link, before the first round */
	REQUESTS = THREADS * ROUNDS * MOST_POSTS,
	WARM_UP_ID = REQUESTS,
	RECEIVES = REQUESTS + LINKS * WARM_UP,
	BATCH = 3, /* unsignalled writes in a list */
	GRH = 40,
	QKEY = 7,
	FIRST_PARKING_PIPE = 3, /* the descriptor of thread 0's */
	REMOTE_RIGHTS = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC,
};

enum command { START = 's', CONSUME = 'c', CHECK_ROUND = 'r', FINISH = 'f' };

enum kind { SEND, WRITE_WITH_IMM, BATCH_AND_SEND, READ, FETCH_ADD, KINDS };

/* A request is one post. Its number is its wr_id and its immediate data, and its payload is
 * that plus one. */
struct request {
	bool planned, sent, received;
	bool on_demand; /* its region is, so the library leaves it to the engine */
	enum kind kind;
	int thread, round, link;
	int landings[BATCH]; /* how often each of its writes has been seen to land */
};

/* All that both ends have registered. */
static struct {
	uint64_t payloads[REQUESTS + 1], results[REQUESTS + 1];
	uint64_t targets[REQUESTS + 1][BATCH], counter;
	struct {
		char grh[GRH];
		uint64_t payload;
	} receives[2 * RECEIVES];
} memory;

struct side {
	struct ibv_context *context;
	struct ibv_comp_channel *channel;
	struct ibv_pd *pd;
	struct ibv_cq *cq;
	struct ibv_mr *mr, *on_demand;
	uint16_t lid;
	bool by_events; /* its CQ is polled only after an event */
};

/* A link is a sending QP and its target. The UD links have one target, with a receive queue of its own. */
struct link {
	struct ibv_qp *from, *to;
	uint32_t sent[REQUESTS], received[REQUESTS]; /* the order of the requests that take a receive */
	int sent_count, received_count;
};

static struct side sender, target;
static struct ibv_srq *srq;
static struct ibv_ah *ah;
static struct link links[LINKS];
static struct request requests[REQUESTS + 1];
static int64_t last_receive[RC_LINKS + 1] = {[0 ... RC_LINKS] = -1};
/* What the main thread answers each command with. */
static struct {
	uint32_t digest;          /* of all completions, in their order */
	_Atomic uint32_t posted;  /* how many send requests there have been */
	_Atomic uint32_t atomics; /* and how many of those were atomics */
} answer;
static pthread_barrier_t barrier;
static pid_t thread_ids[THREADS];
static int null_device;
static __thread int own_number;

/* Time passes only when it is looked at, so every wait for the engine ends at once, and after
 * the same number of instructions. */
int clock_gettime(clockid_t clock, struct timespec *now)
{
	static __thread time_t seconds;
	(void)clock;
	*now = (struct timespec){.tv_sec = ++seconds};
	return 0;
}

/* A thread that waits for a stopped one makes system calls, at which it can be stopped too. */
int pthread_spin_lock(pthread_spinlock_t *lock)
{
	while (pthread_spin_trylock(lock) != 0)
		sched_yield();
	return 0;
}

/* park sleeps in one of the library's system calls, so the engine cannot tell that the thread
 * is not copying. */
static void park(int signal)
{
	int saved = errno;
	(void)signal;
	CHECK(syscall(SYS_splice, FIRST_PARKING_PIPE + own_number, NULL, null_device, NULL, 1, 0) == 1);
	errno = saved;
}

static struct side open_side(int number)
{
	struct side s = {.by_events = random() % 2};
	struct ibv_device **all = ibv_get_device_list(NULL);
	struct ibv_port_attr port;
	CHECK(all && all[0] && all[1] && (s.context = ibv_open_device(all[number])));
	ibv_free_device_list(all);
	CHECK(ibv_query_port(s.context, 1, &port) == 0);
	s.lid = port.lid;
	CHECK(s.channel = ibv_create_comp_channel(s.context));
	CHECK(fcntl(s.channel->fd, F_SETFL, O_NONBLOCK) == 0);
	CHECK(s.pd = ibv_alloc_pd(s.context));
	CHECK(s.cq = ibv_create_cq(s.context, THREADS * MOST_POSTS, NULL, s.channel, 0));
	int rights = IBV_ACCESS_LOCAL_WRITE | REMOTE_RIGHTS;
	CHECK(s.mr = ibv_reg_mr(s.pd, &memory, sizeof memory, rights));
	CHECK(s.on_demand = ibv_reg_mr(s.pd, &memory, sizeof memory, rights | IBV_ACCESS_ON_DEMAND));
	CHECK(!s.by_events || ibv_req_notify_cq(s.cq, 0) == 0);
	return s;
}

static struct ibv_qp *new_qp(const struct side *s, enum ibv_qp_type type, struct ibv_srq *shared)
{
	struct ibv_qp_init_attr attr = {
		.send_cq = s->cq, .recv_cq = s->cq, .srq = shared, .qp_type = type,
		.cap = {THREADS * MOST_POSTS * (BATCH + 1), RECEIVES, 1, 2, 0},
	};
	struct ibv_qp *qp = ibv_create_qp(s->pd, &attr);
	CHECK(qp);
	return qp;
}

/* start_qp takes a QP to RTS. It allows no retries, since nothing here may need one. */
static void start_qp(struct ibv_qp *qp, uint16_t lid, uint32_t peer)
{
	struct ibv_qp_attr a = {
		.port_num = 1, .qkey = QKEY, .path_mtu = IBV_MTU_1024, .dest_qp_num = peer,
		.qp_access_flags = REMOTE_RIGHTS,
		.ah_attr = {.dlid = lid, .port_num = 1}, .max_rd_atomic = 4, .max_dest_rd_atomic = 4,
	};
	const int ud[] = {IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY, 0, IBV_QP_SQ_PSN};
	const int rc[] = {
		IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
		IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
			IBV_QP_MIN_RNR_TIMER,
		IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC,
	};
	const int *masks = qp->qp_type == IBV_QPT_UD ? ud : rc;
	for (a.qp_state = IBV_QPS_INIT; a.qp_state <= IBV_QPS_RTS; a.qp_state++)
		CHECK(ibv_modify_qp(qp, &a, IBV_QP_STATE | masks[a.qp_state - IBV_QPS_INIT]) == 0);
}

static void connect_all(void)
{
	sender = open_side(0);
	target = open_side(1);
	CHECK(srq = ibv_create_srq(target.pd, &(struct ibv_srq_init_attr){.attr = {RECEIVES, 2, 0}}));
	CHECK(ah = ibv_create_ah(sender.pd, &(struct ibv_ah_attr){.dlid = target.lid, .port_num = 1}));
	struct ibv_qp *datagrams = new_qp(&target, IBV_QPT_UD, NULL);
	start_qp(datagrams, 0, 0);
	for (int i = 0; i < LINKS; i++) {
		struct link *l = &links[i];
		l->from = new_qp(&sender, i < RC_LINKS ? IBV_QPT_RC : IBV_QPT_UD, NULL);
		l->to = i < RC_LINKS ? new_qp(&target, IBV_QPT_RC, srq) : datagrams;
		start_qp(l->from, target.lid, l->to->qp_num);
		if (i < RC_LINKS)
			start_qp(l->to, sender.lid, l->from->qp_num);
	}
	/* No receive is used twice, so a byte that lands late is still there at the end. */
	for (uint64_t id = 0; id < 2 * RECEIVES; id++) {
		bool shared = id < RECEIVES;
		uint32_t skipped = shared ? GRH : 0;
		struct ibv_sge sge = {
			.addr = (uintptr_t)&memory.receives[id] + skipped,
			.length = sizeof *memory.receives - skipped,
			.lkey = target.mr->lkey,
		};
		/* A message that has to be scattered is copied by its sender. The others travel as payloads. */
		struct ibv_sge sges[] = {sge, {.addr = sge.addr + sge.length - 4, .length = 4, .lkey = sge.lkey}};
		bool scattered = random() % 2;
		if (scattered)
			sges[0].length -= 4;
		struct ibv_recv_wr *bad, wr = {.wr_id = id, .sg_list = sges, .num_sge = scattered ? 2 : 1};
		CHECK((shared ? ibv_post_srq_recv(srq, &wr, &bad) : ibv_post_recv(datagrams, &wr, &bad)) == 0);
	}
}

/* plan gives each thread a few posts a round, on a link that others may use too. */
static void plan(void)
{
	int link_count = random() % 2 ? LINKS : RC_LINKS;
	int kind_count = random() % 2 ? KINDS : SEND + 1;
	int on_demand_eighths = (int)(random() % 3);
	struct request *r = requests;
	for (int round = 0; round < ROUNDS; round++) {
		bool apart = random() % 2;
		for (int thread = 0; thread < THREADS; thread++) {
			int link = apart ? thread : (int)(random() % link_count);
			for (long posts = MOST_POSTS - random() % 2; posts > 0; posts--) {
				*r = (struct request){.planned = true, .thread = thread, .round = round, .link = link};
				r->kind = link < RC_LINKS ? random() % kind_count : SEND;
				r->on_demand = random() % 8 < on_demand_eighths;
				r++;
			}
		}
	}
	for (uint64_t id = 0; id <= REQUESTS; id++)
		memory.payloads[id] = id + 1;
}

static bool takes_a_receive(const struct request *r)
{
	return r->kind != READ && r->kind != FETCH_ADD;
}

static int writes_of(const struct request *r)
{
	if (r->kind == BATCH_AND_SEND)
		return BATCH;
	return r->kind == WRITE_WITH_IMM ? 1 : 0;
}

static void post(uint32_t id)
{
	const struct request *r = &requests[id];
	uint64_t *local = takes_a_receive(r) ? &memory.payloads[id] : &memory.results[id];
	struct ibv_sge sge = {(uintptr_t)local, sizeof *local, (r->on_demand ? sender.on_demand : sender.mr)->lkey};
	struct ibv_send_wr *bad;
	struct ibv_send_wr list[BATCH + 1];
	struct ibv_send_wr *last = &list[BATCH];
	*last = (struct ibv_send_wr){
		.wr_id = id, .sg_list = &sge, .num_sge = 1, .opcode = IBV_WR_SEND_WITH_IMM,
		.send_flags = IBV_SEND_SIGNALED, .imm_data = id, .wr.rdma.rkey = target.mr->rkey,
	};
	for (int i = 0; r->kind == BATCH_AND_SEND && i < BATCH; i++) {
		list[i] = (struct ibv_send_wr){
			.next = &list[i + 1], .sg_list = &sge, .num_sge = 1, .opcode = IBV_WR_RDMA_WRITE,
			.wr.rdma = {(uintptr_t)&memory.targets[id][i], target.mr->rkey},
		};
	}
	if (r->link >= RC_LINKS) {
		last->wr.ud = (__typeof__(last->wr.ud)){ah, links[r->link].to->qp_num, QKEY};
	} else if (r->kind == WRITE_WITH_IMM) {
		last->opcode = IBV_WR_RDMA_WRITE_WITH_IMM;
		last->wr.rdma.remote_addr = (uintptr_t)memory.targets[id];
	} else if (r->kind == READ) {
		last->opcode = IBV_WR_RDMA_READ;
		last->wr.rdma.remote_addr = (uintptr_t)&memory.payloads[id];
	} else if (r->kind == FETCH_ADD) {
		last->opcode = IBV_WR_ATOMIC_FETCH_AND_ADD;
		last->wr.atomic = (__typeof__(last->wr.atomic)){(uintptr_t)&memory.counter, 1, 0, target.mr->rkey};
	}
	answer.posted += r->kind == BATCH_AND_SEND ? BATCH + 1 : 1;
	answer.atomics += r->kind == FETCH_ADD;
	CHECK(ibv_post_send(links[r->link].from, r->kind == BATCH_AND_SEND ? list : last, &bad) == 0);
}

/* run_thread tells its tracer of the start of each round, and of the end of the last. */
static void *run_thread(void *number)
{
	own_number = (int)(intptr_t)number;
	pid_t process = getpid(), self = (pid_t)syscall(SYS_gettid);
	thread_ids[own_number] = self;
	pthread_barrier_wait(&barrier);
	pthread_barrier_wait(&barrier);
	for (int round = 0; round <= ROUNDS; round++) {
		uint32_t own[MOST_POSTS], count = 0;
		for (uint32_t id = 0; id < REQUESTS; id++)
			if (requests[id].planned && requests[id].thread == own_number && requests[id].round == round)
				own[count++] = id;
		syscall(SYS_tgkill, process, self, SIGUSR2);
		for (uint32_t i = 0; i < count; i++)
			post(own[i]);
		syscall(SYS_tgkill, process, self, SIGUSR2);
	}
	return NULL;
}

/* count_landings clears what has been written, so that a second landing shows. */
static void count_landings(void)
{
	for (uint32_t id = 0; id < REQUESTS; id++) {
		for (int i = 0; i < BATCH; i++) {
			if (!memory.targets[id][i])
				continue;
			CHECK(memory.targets[id][i] == id + 1 && ++requests[id].landings[i] == 1);
			memory.targets[id][i] = 0;
		}
	}
}

/* predecessor returns what the same thread posted just before, on the same link, or NULL. */
static const struct request *predecessor(const struct request *r)
{
	return r > requests && r[-1].thread == r->thread && r[-1].round == r->round ? r - 1 : NULL;
}

static void take_send(const struct ibv_wc *wc)
{
	struct request *r = &requests[wc->wr_id];
	struct link *l = &links[r->link];
	CHECK(r->planned && !r->sent && wc->qp_num == l->from->qp_num);
	CHECK(!predecessor(r) || predecessor(r)->sent);
	CHECK(r->kind != READ || memory.results[wc->wr_id] == wc->wr_id + 1);
	r->sent = true;
	if (takes_a_receive(r))
		l->sent[l->sent_count++] = (uint32_t)wc->wr_id;
}

static void take_receive(const struct ibv_wc *wc)
{
	struct request *r = &requests[wc->imm_data];
	struct link *l = &links[r->link];
	int64_t *last = &last_receive[r->link < RC_LINKS ? r->link : RC_LINKS];
	CHECK(r->planned && !r->received && wc->qp_num == l->to->qp_num);
	CHECK((int64_t)wc->wr_id > *last);
	*last = (int64_t)wc->wr_id;
	CHECK(r->kind == WRITE_WITH_IMM || memory.receives[wc->wr_id].payload == wc->imm_data + 1);
	for (int i = 0; i < writes_of(r); i++)
		CHECK(r->landings[i] == 1);
	r->received = true;
	l->received[l->received_count++] = wc->imm_data;
}

/* take_completions returns how many there were. */
static int take_completions(const struct side *s)
{
	int events = 0, count = 0;
	struct ibv_cq *cq;
	void *context;
	while (s->by_events && ibv_get_cq_event(s->channel, &cq, &context) == 0) {
		ibv_ack_cq_events(cq, 1);
		events++;
	}
	if (s->by_events && events == 0)
		return 0;
	CHECK(!s->by_events || ibv_req_notify_cq(s->cq, 0) == 0);
	for (struct ibv_wc wc; ibv_poll_cq(s->cq, 1, &wc) == 1; count++) {
		uint64_t id = s == &sender ? wc.wr_id : wc.imm_data;
		CHECK(wc.status == IBV_WC_SUCCESS && id <= REQUESTS && wc.wr_id < 2 * RECEIVES);
		answer.digest = answer.digest * 1000003 + (uint32_t)(id << 16 | wc.wr_id);
		if (id != WARM_UP_ID && s == &sender)
			take_send(&wc);
		else if (id != WARM_UP_ID)
			take_receive(&wc);
		if (s == &target)
			memory.receives[wc.wr_id].payload = 0;
	}
	return count;
}

static int consume(void)
{
	count_landings();
	int count = take_completions(&sender);
	return count + take_completions(&target);
}

/* warm_up has the library attach to all that it needs. Any command has the engine answer the doorbells. */
static void warm_up(void)
{
	for (int link = 0; link < LINKS; link++) {
		for (int i = 0; i < WARM_UP; i++) {
			enum kind kind = link < RC_LINKS && i % 2 ? WRITE_WITH_IMM : SEND;
			requests[WARM_UP_ID] = (struct request){.kind = kind, .link = link};
			post(WARM_UP_ID);
			CHECK(ibv_dealloc_pd(ibv_alloc_pd(sender.context)) == 0);
			CHECK(consume() == 2);
		}
	}
}

/* check_round runs when no thread is in a post, and the engine has answered every doorbell. */
static void check_round(int round)
{
	consume();
	uint64_t additions = 0;
	bool fetched[REQUESTS] = {false};
	for (const struct request *r = requests; r->planned && r->round <= round; r++) {
		if (!r->sent || r->received != takes_a_receive(r)) {
			fprintf(stderr, "LOST: request %td, of thread %d on link %d, has not completed\n",
				r - requests, r->thread, r->link);
			_exit(1);
		}
		if (r->kind == FETCH_ADD) {
			uint64_t original = memory.results[r - requests];
			CHECK(original < memory.counter && original < REQUESTS && !fetched[original]);
			fetched[original] = true;
			additions++;
		}
	}
	CHECK(memory.counter == additions);
	for (const struct link *l = links; l < links + LINKS; l++)
		CHECK(l->sent_count == l->received_count && memcmp(l->sent, l->received, sizeof l->sent) == 0);
}

/* finish waits for ever unless the engine has counted the events exactly. */
static void finish(void)
{
	for (int i = 0; i < LINKS; i++)
		CHECK(ibv_destroy_qp(links[i].from) == 0 && (i > RC_LINKS || ibv_destroy_qp(links[i].to) == 0));
	sender.by_events = false;
	target.by_events = false;
	CHECK(consume() == 0);
	for (int id = 0; id < 2 * RECEIVES; id++)
		CHECK(memory.receives[id].payload == 0);
	CHECK(ibv_destroy_cq(sender.cq) == 0 && ibv_destroy_cq(target.cq) == 0);
}

int main(int argc, char **argv)
{
	CHECK(argc == 2);
	srandom((unsigned)atoi(argv[1]));
	struct sigaction parking = {.sa_handler = park};
	CHECK(sigfillset(&parking.sa_mask) == 0 && sigaction(SIGUSR1, &parking, NULL) == 0);
	CHECK((null_device = open("/dev/null", O_WRONLY)) >= 0);
	connect_all();
	plan();
	CHECK(pthread_barrier_init(&barrier, NULL, THREADS + 1) == 0);
	for (intptr_t i = 0; i < THREADS; i++)
		CHECK(pthread_create(&(pthread_t){0}, NULL, run_thread, (void *)i) == 0);
	pthread_barrier_wait(&barrier);
	CHECK(write(STDOUT_FILENO, thread_ids, sizeof thread_ids) == sizeof thread_ids);

	int round = 0;
	for (char command; read(STDIN_FILENO, &command, 1) == 1;) {
		switch (command) {
		case START:
			warm_up();
			pthread_barrier_wait(&barrier);
			break;
		case CONSUME:
			consume();
			break;
		case CHECK_ROUND:
			check_round(round++);
			break;
		case FINISH:
			CHECK(round == ROUNDS);
			finish();
			break;
		}
		CHECK(write(STDOUT_FILENO, &answer, sizeof answer) == sizeof answer);
	}
}
