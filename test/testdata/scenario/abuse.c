/* Programs that misbehave: they must get errors, and harm nobody else. */
#include <fcntl.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_ioctl_verbs.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "rig.h"

/* A request whose local or remote buffer has lost a page, and how it completes. */
struct unmapped_case {
	enum ibv_wr_opcode opcode;
	bool local;
	enum ibv_wc_status status;
};

static void check_unmapped_case(struct unmapped_case c, uint32_t length)
{
	struct end a, b;
	open_busy_pair(&a, &b, IBV_QPT_RC, 2);
	struct end *damaged = c.local ? &a : &b;
	size_t page = (size_t)getpagesize();
	size_t last_page = (length - 1) / page * page;
	CHECK(munmap(damaged->buffer + last_page, page) == 0);

	post_receive(&b, 0, 0, length);
	CHECK(post_and_wait(&a, c.opcode, 0, length) == c.status);
	bool responder_survives = state_of(&b) == IBV_QPS_RTS;
	CHECK(responder_survives == c.local);
	CHECK(!ibv_reg_mr(damaged->pd, damaged->buffer, length, 0) && errno == EFAULT);
	close_end(&a);
	close_end(&b);
}

SCENARIO(unmapped_memory_gives_errors)
{
	const struct unmapped_case cases[] = {
		{.opcode = IBV_WR_RDMA_WRITE, .local = true, .status = IBV_WC_LOC_PROT_ERR},
		{.opcode = IBV_WR_RDMA_WRITE, .local = false, .status = IBV_WC_REM_ACCESS_ERR},
		{.opcode = IBV_WR_RDMA_READ, .local = true, .status = IBV_WC_LOC_PROT_ERR},
		{.opcode = IBV_WR_RDMA_READ, .local = false, .status = IBV_WC_REM_ACCESS_ERR},
		{.opcode = IBV_WR_SEND, .local = true, .status = IBV_WC_LOC_PROT_ERR},
		{.opcode = IBV_WR_SEND, .local = false, .status = IBV_WC_REM_OP_ERR},
	};
	for (size_t i = 0; i < LENGTH_OF(cases); i++) {
		check_unmapped_case(cases[i], 8);
		check_unmapped_case(cases[i], 2048);
		check_unmapped_case(cases[i], 512 * 1024);
	}
}

SCENARIO(an_atomic_survives_the_loss_of_its_result_buffer)
{
	struct end a, b;
	open_busy_pair(&a, &b, IBV_QPT_RC, 0);
	for (uint64_t n = 0; n < 40; n++) {
		if (n == 20) /* which an adapter would not notice */
			CHECK(mprotect(a.buffer, 4096, PROT_READ) == 0);
		CHECK(increment(&a, 0, 0) == IBV_WC_SUCCESS && *(uint64_t *)a.buffer == n);
	}
	open_busy_pair(&a, &b, IBV_QPT_RC, 0);
	for (int n = 0; n < 20; n++)
		CHECK(increment(&a, 0, 0) == IBV_WC_SUCCESS);
	CHECK(munmap(a.buffer, 4096) == 0);
	CHECK(increment(&a, 0, 0) == IBV_WC_LOC_PROT_ERR);
}

SCENARIO(read_only_memory_cannot_be_written)
{
	struct end a = open_end("hca0", IBV_QPT_RC);
	struct end b = open_end("hca1", IBV_QPT_RC);
	CHECK(mprotect(b.buffer, BUFFER_SIZE, PROT_READ) == 0);
	CHECK(ibv_reg_mr(b.pd, b.buffer, 1, IBV_ACCESS_REMOTE_READ));
	CHECK(!ibv_reg_mr(b.pd, b.buffer, 1, IBV_ACCESS_LOCAL_WRITE) && errno == EFAULT);
	b.mr = ibv_reg_mr(b.pd, NULL, SIZE_MAX, ALL_RIGHTS | IBV_ACCESS_ON_DEMAND);
	CHECK(b.mr);
	connect_pair(&a, &b);
	CHECK(post_and_wait(&a, IBV_WR_RDMA_READ, 0, 1) == IBV_WC_SUCCESS);
	CHECK(post_and_wait(&a, IBV_WR_RDMA_WRITE, 0, 1) == IBV_WC_REM_ACCESS_ERR);
}

SCENARIO(bad_pointers_give_efault)
{
	struct end e = open_end("hca0", IBV_QPT_RC);
	void *volatile bad = (void *)16;
	CHECK(ioctl(e.context->cmd_fd, RDMA_VERBS_IOCTL, bad) < 0 && errno == EFAULT);
	CHECK(open(bad, O_RDONLY) < 0 && errno == EFAULT);
	CHECK(syscall(SYS_openat, AT_FDCWD, bad, O_RDONLY) < 0 && errno == EFAULT);
	CHECK(stat("/dev/infiniband/uverbs0", bad) < 0 && errno == EFAULT);
	CHECK(fstat(e.context->cmd_fd, bad) < 0 && errno == EFAULT);
	CHECK(ftruncate(e.context->cmd_fd, 0) < 0);

	/* A valid command, whose response cannot be stored. */
	struct {
		struct ib_uverbs_ioctl_hdr header;
		struct ib_uverbs_attr attrs[3];
	} alloc_pd = {
		.header = {.length = sizeof alloc_pd, .num_attrs = 3, .driver_id = RDMA_DRIVER_RXE},
		.attrs[0] = {.attr_id = UVERBS_ATTR_WRITE_CMD,
			     .len = 8,
			     .data = IB_USER_VERBS_CMD_ALLOC_PD},
		.attrs[1] = {.attr_id = UVERBS_ATTR_CORE_IN, .len = 8},
		.attrs[2] = {.attr_id = UVERBS_ATTR_CORE_OUT, .len = 4, .data = (uintptr_t)bad},
	};
	CHECK(ioctl(e.context->cmd_fd, RDMA_VERBS_IOCTL, &alloc_pd) < 0 && errno == EFAULT);
	close_end(&e);
}

SCENARIO(duplicates_keep_a_device_open)
{
	struct stat by_path, by_number;
	int first = open("/dev/infiniband/uverbs1", O_RDWR);
	int second = fcntl(first, F_DUPFD_CLOEXEC, 0);
	CHECK(first >= 0 && second >= 0);
	CHECK(close(first) == 0);
	CHECK(fcntl(second, F_GETFD) == FD_CLOEXEC);
	CHECK(stat("/dev/infiniband/uverbs1", &by_path) == 0);
	CHECK(fstat(second, &by_number) == 0);
	CHECK(S_ISCHR(by_number.st_mode));
	CHECK(by_number.st_rdev == by_path.st_rdev);
}

/* corrupt_queue overwrites one in so many words of a queue: all of them with random bits, or some
 * with numbers of all sizes. It spares the first two words, which the provider itself trusts. */
static void corrupt_queue(uint32_t *start, uint32_t *end, unsigned one_in)
{
	for (uint32_t *word = start + 2; word < end; word++) {
		if (random() % one_in != 0)
			continue;
		*word = (uint32_t)random();
		if (one_in > 1)
			*word >>= random() % 32;
	}
}

/* corrupt_queues corrupts all the queues that the provider has mapped through a descriptor. */
static void corrupt_queues(int fd, unsigned one_in)
{
	struct stat device;
	char line[512];
	snprintf(line, sizeof line, "/proc/self/fd/%d", fd);
	CHECK(stat(line, &device) == 0);

	/* In smaps, a mapping starts with its range and inode, and ends with its flags. */
	struct mapping {
		uintptr_t start, end, inode;
	} current = {0};
	FILE *maps = fopen("/proc/self/smaps", "r");
	while (fgets(line, sizeof line, maps)) {
		struct mapping next;
		if (sscanf(line, "%lx-%lx %*s %*x %*s %lu", &next.start, &next.end, &next.inode) == 3)
			current = next;
		if (current.inode != device.st_ino || strncmp(line, "VmFlags:", 8) != 0)
			continue;
		/* The flag "dd", for not dumped, marks the preloaded library's own mappings. */
		if (!strstr(line, " dd"))
			corrupt_queue((uint32_t *)current.start, (uint32_t *)current.end, one_in);
	}
	fclose(maps);
}

/* ring_doorbell tells the device to look at a send queue, as the rxe provider does after a post. */
static void ring_doorbell(struct end *e)
{
	struct {
		struct ib_uverbs_cmd_hdr header;
		struct ib_uverbs_post_send command;
	} doorbell = {
		.header.command = IB_USER_VERBS_CMD_POST_SEND,
		.header.in_words = sizeof doorbell / 4,
		.header.out_words = 1,
		.command.qp_handle = e->qp->handle,
	};
	CHECK(write(e->context->cmd_fd, &doorbell, sizeof doorbell) == sizeof doorbell);
}

/* The connection from x to y must keep working throughout. */
SCENARIO(corrupt_queues_give_errors)
{
	struct end x = open_end("hca0", IBV_QPT_RC);
	struct end y = open_end("hca1", IBV_QPT_RC);
	connect_pair(&x, &y);
	for (unsigned round = 0; round < 60; round++) {
		struct end a = open_end("hca0", IBV_QPT_RC);
		struct end b = open_end("hca1", IBV_QPT_RC);
		connect_pair(&a, &b);
		for (int i = 0; i < 2; i++) {
			exchange(&a, &b);
			exchange(&b, &a);
		}
		unsigned one_in = 1 + round % 4;
		srandom(round);
		corrupt_queues(a.context->cmd_fd, one_in);
		CHECK(post_send(&b, IBV_WR_SEND, 0, 0, 8) == 0);
		ring_doorbell(&a);
		if (one_in == 1) {
			CHECK(await_async_event(&a) == IBV_EVENT_QP_FATAL);
			CHECK(await_completion(&b).status == IBV_WC_RETRY_EXC_ERR);
		}
		exchange(&x, &y);
		close_end(&a);
		close_end(&b);
	}
}

/* exec_when_told is a partner that goes on as the scenario after_exec. */
static void exec_when_told(struct end *e, int socket)
{
	await_other(socket);
	if (fork() == 0) { /* this child keeps the device open */
		await_other(socket);
		_exit(0);
	}
	char text[32];
	snprintf(text, sizeof text, "%d", socket);
	CHECK(setenv("SOCKET", text, 1) == 0);
	snprintf(text, sizeof text, "%lx", (uintptr_t)e->buffer);
	CHECK(setenv("BUFFER", text, 1) == 0);
	execl("/proc/self/exe", "scenario", "after_exec", NULL);
}

/* It maps new memory where the registered buffer was, and checks that no write lands there. */
SCENARIO(after_exec)
{
	void *at = (void *)strtoul(getenv("BUFFER"), NULL, 16);
	int socket = atoi(getenv("SOCKET"));
	int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE;
	unsigned char *same = mmap(at, BUFFER_SIZE, PROT_READ | PROT_WRITE, flags, -1, 0);
	notify_other(socket);
	await_other(socket);
	CHECK(same == MAP_FAILED || same[0] == 0);
}

SCENARIO(nothing_lands_after_exec)
{
	for (uint32_t length = 1; length <= 65536; length *= 256) {
		struct end e = open_end("hca0", IBV_QPT_RC);
		struct partner p = start_partner(&e, exec_when_told);
		memset(e.buffer, 1, length);
		for (int i = 0; i < 2; i++)
			CHECK(post_and_wait(&e, IBV_WR_RDMA_WRITE, 0, length) == IBV_WC_SUCCESS);
		notify_other(p.socket);
		await_other(p.socket);
		CHECK(post_and_wait(&e, IBV_WR_RDMA_WRITE, 0, length) == IBV_WC_RETRY_EXC_ERR);
		notify_other(p.socket); /* once for the partner, and once for its child */
		notify_other(p.socket);
		finish_partner(p, 0);
	}
}
