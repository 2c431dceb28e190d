/* Linux's answers to calls that are wrong or unusual, and what `verbena why` says of a wait. */
#include "rig.h"

/* AWAIT_IN_WHY waits until a line of `verbena why` matches a pattern. */
#define AWAIT_IN_WHY(pattern) \
	CHECK(system("until verbena why | grep '" pattern "'; do sleep 0.01; done") == 0)

/* After so many messages, a send queue is on the direct path, if there is one. */
enum { WARM_UP = 20 };

SCENARIO(bad_handles_give_enoent)
{
	enum { NO_SUCH_HANDLE = 0x3e7 };
	struct end e = open_end("hca0", IBV_QPT_RC);
	struct ibv_pd pd = *e.pd;
	struct ibv_srq_init_attr srq = {.attr = {.max_wr = 4, .max_sge = 1}};
	struct ibv_qp_init_attr init = {.send_cq = e.cq, .recv_cq = e.cq, .qp_type = IBV_QPT_RC};
	pd.handle = NO_SUCH_HANDLE;
	CHECK(!ibv_reg_mr(&pd, e.buffer, 8, 0) && errno == ENOENT);
	CHECK(!ibv_alloc_mw(&pd, IBV_MW_TYPE_1) && errno == ENOENT);
	CHECK(!ibv_create_srq(&pd, &srq) && errno == ENOENT);
	CHECK(!ibv_create_qp(&pd, &init) && errno == ENOENT);
	CHECK(ibv_dealloc_pd(&pd) == ENOENT);
	pd.handle = e.cq->handle; /* an object of another kind */
	CHECK(ibv_dealloc_pd(&pd) == EINVAL);

	struct ibv_qp_attr attr = {.qp_state = IBV_QPS_RESET};
	e.qp->handle = NO_SUCH_HANDLE;
	e.cq->handle = NO_SUCH_HANDLE;
	e.mr->handle = NO_SUCH_HANDLE;
	CHECK(post_send(&e, IBV_WR_SEND, 1, 0, 0) == ENOENT);
	AWAIT_IN_WHY("handle 0x3e7 names no QP");
	CHECK(ibv_modify_qp(e.qp, &attr, IBV_QP_STATE) == ENOENT);
	CHECK(ibv_query_qp(e.qp, &attr, IBV_QP_STATE, &init) == ENOENT);
	CHECK(ibv_destroy_qp(e.qp) == ENOENT);
	CHECK(ibv_resize_cq(e.cq, 8) == ENOENT);
	CHECK(ibv_destroy_cq(e.cq) == ENOENT);
	CHECK(ibv_dereg_mr(e.mr) == ENOENT);

	struct end other = open_end("hca0", IBV_QPT_RC);
	pd.handle = other.pd->handle;
	CHECK(ibv_dealloc_pd(&pd) == ENOENT);
}

SCENARIO(an_empty_region_needs_a_page)
{
	struct end a = open_end("hca0", IBV_QPT_RC);
	struct end b = open_end("hca1", IBV_QPT_RC);
	size_t page = (size_t)getpagesize();
	unsigned char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
				    -1, 0);
	CHECK(pages != MAP_FAILED);
	CHECK(mprotect(pages + page, page, PROT_NONE) == 0);
	CHECK(!ibv_reg_mr(b.pd, pages, 0, ALL_RIGHTS) && errno == EINVAL);
	CHECK(!ibv_reg_mr(b.pd, pages + page + 8, 0, ALL_RIGHTS) && errno == EFAULT);
	struct ibv_mr *empty = ibv_reg_mr(b.pd, pages + 8, 0, ALL_RIGHTS);
	CHECK(empty);

	connect_pair(&a, &b);
	a.peer.rkey = empty->rkey;
	a.peer.buffer = (uintptr_t)empty->addr;
	for (int i = 0; i < WARM_UP; i++)
		CHECK(post_and_wait(&a, IBV_WR_RDMA_WRITE, 0, 0) == IBV_WC_SUCCESS);
	a.buffer[0] = 1;
	CHECK(post_and_wait(&a, IBV_WR_RDMA_WRITE, 0, 1) == IBV_WC_REM_ACCESS_ERR);
	CHECK(pages[8] == 0);
}

SCENARIO(an_empty_gid_entry_gives_enodata)
{
	struct end e = open_end("hca0", IBV_QPT_UD);
	struct ibv_ah_attr path = {.dlid = 1, .port_num = 1, .is_global = 1, .grh.sgid_index = 3};
	CHECK(!ibv_create_ah(e.pd, &path) && errno == ENODATA);
}

SCENARIO(errors_complete_as_specified)
{
	struct end a, b;
	/* A write with immediate data and a bad rkey fails its receive too. */
	open_busy_pair(&a, &b, IBV_QPT_RC, WARM_UP);
	post_receive(&b, 7, 0, 0);
	a.peer.rkey ^= BAD_KEY_BIT;
	CHECK(post_and_wait(&a, IBV_WR_RDMA_WRITE_WITH_IMM, 0, 8) == IBV_WC_REM_ACCESS_ERR);
	CHECK(await_completion(&b).status == IBV_WC_LOC_ACCESS_ERR);

	/* A read finds a bad rkey before a bad lkey. */
	open_busy_pair(&a, &b, IBV_QPT_RC, WARM_UP);
	a.peer.rkey ^= BAD_KEY_BIT;
	a.mr->lkey ^= BAD_KEY_BIT;
	CHECK(post_and_wait(&a, IBV_WR_RDMA_READ, 0, 8) == IBV_WC_REM_ACCESS_ERR);

	/* A UC message that is too long is dropped, and its receive takes the next one. */
	open_busy_pair(&a, &b, IBV_QPT_UC, WARM_UP);
	post_receive(&b, 7, 0, 8);
	CHECK(post_and_wait(&a, IBV_WR_SEND, 0, 9) == IBV_WC_SUCCESS);
	CHECK(post_and_wait(&a, IBV_WR_SEND, 0, 8) == IBV_WC_SUCCESS);
	struct ibv_wc wc = await_completion(&b);
	CHECK(wc.status == IBV_WC_SUCCESS && wc.wr_id == 7 && wc.byte_len == 8);
}

SCENARIO(a_wait_for_a_receive_is_explained)
{
	struct end a, b;
	open_busy_pair(&a, &b, IBV_QPT_RC, WARM_UP);
	CHECK(post_send(&a, IBV_WR_SEND, 1, 0, 8) == 0);
	AWAIT_IN_WHY("has waited .* for a receive on QP");
	post_receive(&b, 7, 0, 8);
	CHECK(await_completion(&a).status == IBV_WC_SUCCESS);
	CHECK(system("! verbena why | grep 'has waited'") == 0);
}

/* Requests of this size always go to the engine, which does other work in the middle of them. */
SCENARIO(long_requests_arrive_whole)
{
	enum { SIZE = 40 << 20 };
	struct end a, b;
	open_busy_pair(&a, &b, IBV_QPT_RC, WARM_UP);
	a.buffer = malloc(SIZE);
	CHECK(a.buffer);
	a.mr = ibv_reg_mr(a.pd, a.buffer, SIZE, ALL_RIGHTS);
	CHECK(a.mr);
	b.buffer = malloc(SIZE);
	CHECK(b.buffer);
	b.mr = ibv_reg_mr(b.pd, b.buffer, SIZE, ALL_RIGHTS);
	CHECK(b.mr);
	a.peer = address_of(&b);
	const enum ibv_wr_opcode opcodes[] = {IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ, IBV_WR_SEND};
	post_receive(&b, 7, 0, SIZE);
	for (int i = 0; i < (int)LENGTH_OF(opcodes); i++) {
		memset(a.buffer, 2 * i, SIZE);
		memset(b.buffer, 2 * i + 1, SIZE);
		CHECK(post_send(&a, opcodes[i], 1, 0, SIZE) == 0);
		CHECK(post_send(&a, IBV_WR_RDMA_WRITE, 2, 0, 0) == 0);
		for (uint64_t id = 1; id <= 2; id++) {
			struct ibv_wc wc = await_completion(&a);
			CHECK(wc.status == IBV_WC_SUCCESS && wc.wr_id == id);
		}
		CHECK(memcmp(a.buffer, b.buffer, SIZE) == 0);
	}
}
