/* One end of the differential test's connections: a stock libibverbs program that makes the calls
 * that it is told to. Commands come on standard input and answers go to standard output, all as
 * 64-bit words. ../process_test.go is the other side, and gives the words in the same order.
 *
 * Usage: interpreter DEVICE-INDEX MEMORY-SIZE, with the memory as descriptor 3. */
#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define CHECK(condition) ((condition) ? (void)0 : fail(__LINE__, #condition))

enum command { REGISTER, DEREGISTER, NEW_QP, MODIFY_QP, NEW_AH, POST_RECV, POST_SEND, POLL, QUERY_QP };

/* As in ../script_test.go. */
enum { PDS = 2, QUEUE_DEPTH = 255, CQ_DEPTH = 1023, MAX_SGES = 4, MAX_INLINE = 64, MAX_LIST = 8 };
enum { SEND_CQ, RECV_CQ, CQS };
enum { MEMORY_FD = 3, MAX_REGIONS = 16 };

static struct ibv_context *context;
static char *memory;
static struct ibv_pd *pds[PDS];
static struct ibv_cq *cqs[CQS];
static struct ibv_mr *regions[MAX_REGIONS];
static struct ibv_qp *qp;
static struct ibv_srq *srq;
static struct ibv_ah *ah;

static void fail(int line, const char *condition)
{
	fprintf(stderr, "interpreter.c:%d: failed: %s (%m)\n", line, condition);
	exit(1);
}

static uint64_t get(void)
{
	uint64_t word;
	if (fread(&word, sizeof word, 1, stdin) != 1)
		exit(0);
	return word;
}

static void put(uint64_t word)
{
	CHECK(fwrite(&word, sizeof word, 1, stdout) == 1);
}

/* register_region gives every second region an IOVA that is not its address. */
static void register_region(void)
{
	uint64_t number = get();
	struct ibv_pd *pd = pds[get()];
	char *start = memory + get();
	uint64_t length = get();
	unsigned access = get();
	uint64_t iova = (uintptr_t)start + (number % 2 << 50);
	regions[number] = ibv_reg_mr_iova2(pd, start, length, iova, access);
	CHECK(regions[number]);
	put(iova);
	put(regions[number]->lkey);
}

static void destroy_qp(void)
{
	CHECK(!qp || ibv_destroy_qp(qp) == 0);
	CHECK(!srq || ibv_destroy_srq(srq) == 0);
	CHECK(!ah || ibv_destroy_ah(ah) == 0);
	srq = NULL;
	ah = NULL;
}

static void new_qp(void)
{
	destroy_qp();
	struct ibv_qp_init_attr_ex attr = {
		.send_cq = cqs[SEND_CQ],
		.recv_cq = cqs[RECV_CQ],
		.cap = {QUEUE_DEPTH, QUEUE_DEPTH, MAX_SGES, MAX_SGES, MAX_INLINE},
		.comp_mask = IBV_QP_INIT_ATTR_PD,
		.pd = pds[0],
	};
	attr.qp_type = get();
	attr.sq_sig_all = get();
	bool has_srq = get();
	struct ibv_pd *recv_pd = pds[get()];
	if (has_srq) {
		srq = ibv_create_srq(recv_pd, &(struct ibv_srq_init_attr){.attr = {QUEUE_DEPTH, MAX_SGES, 0}});
		CHECK(srq);
		attr.srq = srq;
	}
	if (attr.qp_type == IBV_QPT_RC) {
		attr.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
		attr.send_ops_flags = IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP | IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD;
	}
	qp = ibv_create_qp_ex(context, &attr);
	CHECK(qp);
	put(qp->qp_num);
}

static struct ibv_ah_attr get_path(void)
{
	struct ibv_ah_attr path = {.port_num = 1};
	path.dlid = get();
	path.sl = get();
	path.is_global = get();
	for (size_t i = 0; i < sizeof path.grh.dgid.raw; i++)
		path.grh.dgid.raw[i] = get();
	return path;
}

static void modify_qp(void)
{
	struct ibv_qp_attr attr = {.port_num = 1};
	int mask = get();
	attr.qp_state = get();
	attr.qp_access_flags = get();
	attr.qkey = get();
	attr.path_mtu = get();
	attr.dest_qp_num = get();
	attr.rq_psn = get();
	attr.sq_psn = get();
	attr.max_rd_atomic = get();
	attr.max_dest_rd_atomic = get();
	attr.ah_attr = get_path();
	CHECK(ibv_modify_qp(qp, &attr, mask) == 0);
}

static void new_ah(void)
{
	struct ibv_ah_attr path = get_path();
	ah = ibv_create_ah(pds[0], &path);
	CHECK(ah);
}

/* get_sges returns how many there are. */
static int get_sges(struct ibv_sge sges[MAX_SGES])
{
	int count = get();
	for (int i = 0; i < count; i++) {
		sges[i].addr = get();
		sges[i].length = get();
		sges[i].lkey = get();
	}
	return count;
}

static void post_recv(void)
{
	struct ibv_sge sges[MAX_SGES];
	struct ibv_recv_wr wr = {.sg_list = sges};
	struct ibv_recv_wr *bad;
	wr.wr_id = get();
	wr.num_sge = get_sges(sges);
	CHECK((srq ? ibv_post_srq_recv(srq, &wr, &bad) : ibv_post_recv(qp, &wr, &bad)) == 0);
}

struct request {
	struct ibv_send_wr wr;
	struct ibv_sge sges[MAX_SGES];
	char inline_data[MAX_INLINE];
};

static bool is_atomic(const struct ibv_send_wr *wr)
{
	return wr->opcode == IBV_WR_ATOMIC_CMP_AND_SWP || wr->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
}

static void get_request(struct request *r)
{
	struct ibv_send_wr *wr = &r->wr;
	*wr = (struct ibv_send_wr){.sg_list = r->sges};
	wr->wr_id = get();
	wr->opcode = get();
	wr->send_flags = get();
	wr->imm_data = get();
	if (qp->qp_type == IBV_QPT_UD) {
		wr->wr.ud.ah = ah;
		wr->wr.ud.remote_qpn = get();
		wr->wr.ud.remote_qkey = get();
	} else if (is_atomic(wr)) {
		wr->wr.atomic.remote_addr = get();
		wr->wr.atomic.rkey = get();
		wr->wr.atomic.compare_add = get();
		wr->wr.atomic.swap = get();
	} else {
		wr->wr.rdma.remote_addr = get();
		wr->wr.rdma.rkey = get();
	}
	if (!(wr->send_flags & IBV_SEND_INLINE)) {
		wr->num_sge = get_sges(r->sges);
		return;
	}
	wr->num_sge = 1;
	r->sges[0] = (struct ibv_sge){.addr = (uintptr_t)r->inline_data, .length = get()};
	for (uint32_t i = 0; i < r->sges[0].length; i++)
		r->inline_data[i] = get();
}

/* post_atomic uses the ibv_wr calls, which pass on a misaligned or short atomic. The provider's
 * ibv_post_send refuses those itself. */
static void post_atomic(const struct ibv_send_wr *wr)
{
	struct ibv_qp_ex *ex = ibv_qp_to_qp_ex(qp);
	const __typeof__(wr->wr.atomic) *atomic = &wr->wr.atomic;
	ibv_wr_start(ex);
	ex->wr_id = wr->wr_id;
	ex->wr_flags = wr->send_flags;
	if (wr->opcode == IBV_WR_ATOMIC_CMP_AND_SWP)
		ibv_wr_atomic_cmp_swp(ex, atomic->rkey, atomic->remote_addr, atomic->compare_add, atomic->swap);
	else
		ibv_wr_atomic_fetch_add(ex, atomic->rkey, atomic->remote_addr, atomic->compare_add);
	ibv_wr_set_sge_list(ex, wr->num_sge, wr->sg_list);
	CHECK(ibv_wr_complete(ex) == 0);
}

static void post_send(void)
{
	struct request list[MAX_LIST];
	struct ibv_send_wr *bad;
	int count = get();
	CHECK(count > 0 && count <= MAX_LIST);
	for (int i = 0; i < count; i++) {
		get_request(&list[i]);
		list[i].wr.next = i + 1 < count ? &list[i + 1].wr : NULL;
	}
	if (count == 1 && qp->qp_type == IBV_QPT_RC && is_atomic(&list[0].wr))
		post_atomic(&list[0].wr);
	else
		CHECK(ibv_post_send(qp, &list[0].wr, &bad) == 0);
	/* The engine answers a device's doorbells before any command, and these revoke no grant. */
	CHECK(ibv_dealloc_pd(ibv_alloc_pd(context)) == 0);
}

static void poll_cq(struct ibv_cq *cq)
{
	static struct ibv_wc all[CQ_DEPTH];
	int count = ibv_poll_cq(cq, CQ_DEPTH, all);
	CHECK(count >= 0);
	put(count);
	for (const struct ibv_wc *wc = all; wc < all + count; wc++) {
		put(wc->wr_id);
		put(wc->status);
		put(wc->opcode);
		put(wc->byte_len);
		put(wc->imm_data);
		put(wc->qp_num);
		put(wc->src_qp);
		put(wc->wc_flags);
		put(wc->pkey_index);
		put(wc->slid);
		put(wc->sl);
		put(wc->dlid_path_bits);
	}
}

static void query_qp(void)
{
	struct ibv_qp_attr attr;
	struct ibv_qp_init_attr init;
	CHECK(ibv_query_qp(qp, &attr, IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_RQ_PSN, &init) == 0);
	put(attr.qp_state);
	put(attr.sq_psn);
	put(attr.rq_psn);
}

static void obey(enum command command)
{
	switch (command) {
	case REGISTER:
		return register_region();
	case DEREGISTER:
		return CHECK(ibv_dereg_mr(regions[get()]) == 0);
	case NEW_QP:
		return new_qp();
	case MODIFY_QP:
		return modify_qp();
	case NEW_AH:
		return new_ah();
	case POST_RECV:
		for (uint64_t count = get(); count > 0; count--)
			post_recv();
		return;
	case POST_SEND:
		return post_send();
	case POLL:
		poll_cq(cqs[SEND_CQ]);
		return poll_cq(cqs[RECV_CQ]);
	case QUERY_QP:
		return query_qp();
	}
	CHECK(!"the command is known");
}

int main(int argc, char **argv)
{
	CHECK(argc == 3);
	memory = mmap(NULL, atoi(argv[2]), PROT_READ | PROT_WRITE, MAP_SHARED, MEMORY_FD, 0);
	CHECK(memory != MAP_FAILED);
	int count;
	struct ibv_device **devices = ibv_get_device_list(&count);
	CHECK(devices && atoi(argv[1]) < count);
	CHECK(context = ibv_open_device(devices[atoi(argv[1])]));
	for (int i = 0; i < PDS; i++)
		CHECK(pds[i] = ibv_alloc_pd(context));
	for (int i = 0; i < CQS; i++)
		CHECK(cqs[i] = ibv_create_cq(context, CQ_DEPTH, NULL, NULL, 0));
	for (;;) {
		enum command command = get();
		obey(command);
		put(command); /* which says that it is done */
		CHECK(fflush(stdout) == 0);
	}
}
