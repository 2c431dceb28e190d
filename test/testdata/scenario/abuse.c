/* Programs that misbehave. */
#include <fcntl.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_ioctl_verbs.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "rig.h"

SCENARIO(unmapped_memory_gives_errors)
{
	const struct {
		enum ibv_wr_opcode opcode;
		bool local;
		enum ibv_wc_status status;
	} cases[] = {
		{IBV_WR_RDMA_WRITE, true, IBV_WC_LOC_PROT_ERR}, {IBV_WR_RDMA_WRITE, false, IBV_WC_REM_ACCESS_ERR},
		{IBV_WR_RDMA_READ, true, IBV_WC_LOC_PROT_ERR},  {IBV_WR_RDMA_READ, false, IBV_WC_REM_ACCESS_ERR},
		{IBV_WR_SEND, true, IBV_WC_LOC_PROT_ERR},       {IBV_WR_SEND, false, IBV_WC_REM_OP_ERR},
	};
	for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
		for (uint32_t length = 8; length <= 1 << 19; length <<= 8) {
			struct end a = open_end("hca0", IBV_QPT_RC), b = open_end("hca1", IBV_QPT_RC), *gone = cases[i].local ? &a : &b;
			connect_pair(&a, &b);
			exchange(&a, &b);
			exchange(&a, &b);
			size_t hole = (length - 1) & -(size_t)getpagesize();
			CHECK(munmap(gone->buffer + hole, getpagesize()) == 0);
			post_receive(&b, 0, 0, length);
			CHECK(post_send(&a, cases[i].opcode, 0, 0, length) == 0 && await_completion(&a).status == cases[i].status);
			CHECK((state_of(&b) == IBV_QPS_RTS) == cases[i].local);
			CHECK(!ibv_reg_mr(gone->pd, gone->buffer, length, 0) && errno == EFAULT);
			close_end(&a);
			close_end(&b);
		}
	}
}

SCENARIO(read_only_memory_cannot_be_written)
{
	struct end a = open_end("hca0", IBV_QPT_RC), b = open_end("hca1", IBV_QPT_RC);
	CHECK(mprotect(b.buffer, BUFFER_SIZE, PROT_READ) == 0);
	CHECK(ibv_reg_mr(b.pd, b.buffer, 1, IBV_ACCESS_REMOTE_READ));
	CHECK(!ibv_reg_mr(b.pd, b.buffer, 1, IBV_ACCESS_LOCAL_WRITE) && errno == EFAULT);
	CHECK(b.mr = ibv_reg_mr(b.pd, NULL, SIZE_MAX, ALL_RIGHTS | IBV_ACCESS_ON_DEMAND));
	connect_pair(&a, &b);
	CHECK(post_send(&a, IBV_WR_RDMA_READ, 0, 0, 1) == 0 && await_completion(&a).status == IBV_WC_SUCCESS);
	CHECK(post_send(&a, IBV_WR_RDMA_WRITE, 0, 0, 1) == 0 && await_completion(&a).status == IBV_WC_REM_ACCESS_ERR);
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
	struct {
		struct ib_uverbs_ioctl_hdr header;
		struct ib_uverbs_attr attrs[3];
	} alloc_pd = {
		{.length = sizeof alloc_pd, .num_attrs = 3, .driver_id = RDMA_DRIVER_RXE},
		{{.attr_id = UVERBS_ATTR_WRITE_CMD, .len = 8, .data = IB_USER_VERBS_CMD_ALLOC_PD},
		 {.attr_id = UVERBS_ATTR_CORE_IN, .len = 8},
		 {.attr_id = UVERBS_ATTR_CORE_OUT, .len = 4, .data = (uintptr_t)bad}},
	};
	CHECK(ioctl(e.context->cmd_fd, RDMA_VERBS_IOCTL, &alloc_pd) < 0 && errno == EFAULT);
	close_end(&e);
}

SCENARIO(duplicates_keep_a_device_open)
{
	struct stat by_path, by_number;
	int first = open("/dev/infiniband/uverbs1", O_RDWR), second = fcntl(first, F_DUPFD_CLOEXEC, 0);
	CHECK(first >= 0 && second >= 0 && close(first) == 0 && fcntl(second, F_GETFD) == FD_CLOEXEC);
	CHECK(stat("/dev/infiniband/uverbs1", &by_path) == 0 && fstat(second, &by_number) == 0);
	CHECK(S_ISCHR(by_number.st_mode) && by_number.st_rdev == by_path.st_rdev);
}

/* corrupt_queues overwrites words of the queues that the provider has mapped through a descriptor. */
static void corrupt_queues(int fd, unsigned one_in)
{
	struct stat st;
	char line[512];
	snprintf(line, sizeof line, "/proc/self/fd/%d", fd);
	CHECK(stat(line, &st) == 0);
	FILE *maps = fopen("/proc/self/smaps", "r");
	for (uintptr_t start = 0, end = 0, inode = 0; fgets(line, sizeof line, maps);) {
		uintptr_t first, last, file;
		if (sscanf(line, "%lx-%lx %*s %*x %*s %lu", &first, &last, &file) == 3)
			start = first, end = last, inode = file;
		/* The preloaded library's mappings are left out of core dumps. */
		if (inode != st.st_ino || strncmp(line, "VmFlags:", 8) || strstr(line, " dd"))
			continue;
		for (uint32_t *word = (uint32_t *)start + 2; word < (uint32_t *)end; word++) /* the provider trusts the first two */
			if (random() % one_in == 0)
				*word = (uint32_t)random() >> (one_in == 1 ? 0 : random() % 32);
	}
	fclose(maps);
}

static void ring_doorbell(struct end *e)
{
	struct {
		struct ib_uverbs_cmd_hdr header;
		struct ib_uverbs_post_send command;
	} bell = {{IB_USER_VERBS_CMD_POST_SEND, sizeof bell / 4, 1}, {.qp_handle = e->qp->handle}};
	CHECK(write(e->context->cmd_fd, &bell, sizeof bell) == sizeof bell);
}

SCENARIO(corrupt_queues_give_errors)
{
	struct end x = open_end("hca0", IBV_QPT_RC), y = open_end("hca1", IBV_QPT_RC);
	connect_pair(&x, &y);
	for (unsigned round = 0; round < 60; round++) {
		struct end a = open_end("hca0", IBV_QPT_RC), b = open_end("hca1", IBV_QPT_RC);
		connect_pair(&a, &b);
		for (int i = 0; i < 2; i++) {
			exchange(&a, &b);
			exchange(&b, &a);
		}
		srandom(round);
		corrupt_queues(a.context->cmd_fd, 1 + round % 4);
		CHECK(post_send(&b, IBV_WR_SEND, 0, 0, 8) == 0);
		ring_doorbell(&a);
		if (round % 4 == 0) {
			CHECK(await_async_event(&a) == IBV_EVENT_QP_FATAL);
			CHECK(await_completion(&b).status == IBV_WC_RETRY_EXC_ERR);
		}
		exchange(&x, &y);
		close_end(&a);
		close_end(&b);
	}
}

static void exec_when_told(struct end *e, int socket)
{
	await_other(socket);
	if (fork() == 0) { /* keeps the device open */
		await_other(socket);
		_exit(0);
	}
	char fd[16];
	snprintf(fd, sizeof fd, "%d", socket);
	CHECK(setenv("SOCKET", fd, 1) == 0);
	snprintf(fd, sizeof fd, "%lx", (uintptr_t)e->buffer);
	CHECK(setenv("BUFFER", fd, 1) == 0);
	execl("/proc/self/exe", "scenario", "after_exec", NULL);
}

SCENARIO(after_exec)
{
	void *at = (void *)strtoul(getenv("BUFFER"), NULL, 16);
	int socket = atoi(getenv("SOCKET"));
	unsigned char *same = mmap(at, BUFFER_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
	notify_other(socket);
	await_other(socket);
	CHECK(same == MAP_FAILED || same[0] == 0);
}

SCENARIO(nothing_lands_after_exec)
{
	for (uint32_t length = 1; length <= 1 << 16; length <<= 8) {
		struct end e = open_end("hca0", IBV_QPT_RC);
		struct partner p = start_partner(&e, exec_when_told);
		memset(e.buffer, 1, length);
		for (int i = 0; i < 2; i++)
			CHECK(post_send(&e, IBV_WR_RDMA_WRITE, 0, 0, length) == 0 && await_completion(&e).status == IBV_WC_SUCCESS);
		notify_other(p.socket);
		await_other(p.socket);
		CHECK(post_send(&e, IBV_WR_RDMA_WRITE, 0, 0, length) == 0 && await_completion(&e).status == IBV_WC_RETRY_EXC_ERR);
		notify_other(p.socket);
		notify_other(p.socket);
		finish_partner(p, 0);
	}
}
