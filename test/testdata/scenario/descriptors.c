/* Programs that have many descriptors, or are careless with them. */
#include <dirent.h>
#include <fcntl.h>
#include <infiniband/umad.h>
#include <linux/netlink.h>
#include <poll.h>
#include <rdma/rdma_cma.h>
#include <rdma/rdma_netlink.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "rig.h"

/* INTACT is CHECK for what must hold whatever faults the fabric has. */
#define INTACT(condition) \
	do { \
		if (!(condition)) { \
			fprintf(stderr, "%s:%d: WRONG DESCRIPTOR: %s\n", __FILE__, __LINE__, #condition); \
			exit(1); \
		} \
	} while (0)

enum { SELECT_LIMIT = 1024, MANY = 4000 };

static struct rlimit file_limit(void)
{
	struct rlimit limit;
	CHECK(getrlimit(RLIMIT_NOFILE, &limit) == 0);
	return limit;
}

static void allow_files(rlim_t soft)
{
	CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){soft, file_limit().rlim_max}) == 0);
}

static int count_free(void)
{
	int count = 0;
	for (int fd = (int)file_limit().rlim_cur - 1; fd >= 0; fd--)
		count += fcntl(fd, F_GETFD) < 0;
	return count;
}

static int count_open(void)
{
	int count = 0;
	DIR *dir = opendir("/proc/self/fd");
	CHECK(dir);
	while (readdir(dir))
		count++;
	closedir(dir);
	return count;
}

static void fill_to(int end)
{
	for (int fd = 0; fd < end - 1;)
		CHECK((fd = eventfd(0, 0)) >= 0);
}

static struct ibv_device *first_device(void)
{
	struct ibv_device **all = ibv_get_device_list(NULL);
	CHECK(all && all[0]);
	return all[0];
}

static void write_checked(struct end *a, struct end *b, int rounds)
{
	for (int i = 1; i <= rounds; i++) {
		a->buffer[0] = (unsigned char)i;
		CHECK(post_send(a, IBV_WR_RDMA_WRITE, 0, 0, 1) == 0 && await_completion(a).status == IBV_WC_SUCCESS && b->buffer[0] == (unsigned char)i);
	}
}

/* On Linux a context takes two descriptors, and a channel or a port one. */
SCENARIO(contexts_fill_the_table)
{
	struct ibv_device *device = first_device();
	int room = count_free(), opened = 0;
	while (ibv_open_device(device))
		opened++;
	CHECK(opened == room / 2);
}

SCENARIO(channels_fill_the_table)
{
	struct ibv_context *context = ibv_open_device(first_device());
	CHECK(context);
	for (int room = count_free(); room > 0; room--)
		CHECK(ibv_create_comp_channel(context));
	CHECK(!ibv_create_comp_channel(context) && errno == EMFILE);
}

SCENARIO(cm_channels_fill_the_table)
{
	struct rdma_event_channel *last = rdma_create_event_channel();
	struct rdma_cm_id *id;
	for (int room = count_free(); room > 0; room--)
		CHECK(last = rdma_create_event_channel());
	CHECK(rdma_create_id(last, &id, NULL, RDMA_PS_TCP) == 0 && rdma_destroy_id(id) == 0);
	CHECK(!rdma_create_event_channel());
}

SCENARIO(devices_open_beside_thousands_of_files)
{
	allow_files(file_limit().rlim_max);
	fill_to(3 * SELECT_LIMIT);
	struct end a = open_end("hca0", IBV_QPT_RC), b = open_end("hca1", IBV_QPT_RC);
	struct rdma_event_channel *channel = rdma_create_event_channel();
	struct rdma_cm_id *id;
	connect_pair(&a, &b);
	write_checked(&a, &b, 20);
	CHECK(channel && rdma_create_id(channel, &id, NULL, RDMA_PS_TCP) == 0);
}

static void answer_once(struct end *e, int socket)
{
	post_receive(e, 0, 0, 8);
	await_other(socket);
}

SCENARIO(peers_take_no_descriptors)
{
	enum { PEERS = 12 };
	struct end ends[PEERS] = {open_end("hca0", IBV_QPT_RC)};
	struct partner partners[PEERS];
	for (int i = 0; i < PEERS; i++) {
		if (i > 0)
			ends[i] = add_qp(ends[0], IBV_QPT_RC);
		partners[i] = start_partner(&ends[i], answer_once);
	}
	struct rlimit limit = file_limit();
	int room = count_free();
	for (int i = 0; i < 10 * PEERS; i++)
		CHECK(post_send(&ends[i % PEERS], IBV_WR_RDMA_WRITE, 0, 0, 8) == 0 && await_completion(&ends[0]).status == IBV_WC_SUCCESS);
	CHECK(count_free() == room && file_limit().rlim_cur == limit.rlim_cur);
	for (int i = 0; i < PEERS; i++) {
		notify_other(partners[i].socket);
		finish_partner(partners[i], 0);
	}
}

static void send_with_event(struct end *a, struct end *b)
{
	struct ibv_cq *cq;
	void *cookie;
	CHECK(ibv_req_notify_cq(b->cq, 0) == 0);
	exchange(a, b);
	CHECK(ibv_get_cq_event(b->channel, &cq, &cookie) == 0 && cq == b->cq);
	ibv_ack_cq_events(cq, 1);
}

SCENARIO(closing_the_last_device_leaves_no_descriptor)
{
	int before = count_open();
	struct end a = open_end("hca0", IBV_QPT_RC), b = open_end("hca1", IBV_QPT_RC);
	connect_pair(&a, &b);
	for (int i = 0; i < 20; i++)
		send_with_event(&a, &b);
	close_end(&a);
	close_end(&b);
	CHECK(count_open() == before);
}

enum way { CLOSE, BARE_CLOSE, CLOSEFROM, BARE_CLOSE_RANGE, DUP2, BARE_DUP3, FCLOSE, WAYS };

/* take_over puts a file at every number from first on, which the program knows nothing of. */
static void take_over(enum way way, int file, int first, int end)
{
	if (way == CLOSEFROM)
		closefrom(first);
	if (way == BARE_CLOSE_RANGE)
		CHECK(syscall(SYS_close_range, first, ~0u, 0) == 0);
	for (int fd = first; fd < end; fd++) {
		FILE *stream = way == FCLOSE ? fdopen(fd, "r") : NULL;
		if (stream)
			fclose(stream);
		if (way == CLOSE)
			close(fd);
		if (way == BARE_CLOSE)
			syscall(SYS_close, fd);
		if (way == DUP2)
			CHECK(dup2(file, fd) == fd);
		else if (way == BARE_DUP3)
			CHECK(syscall(SYS_dup3, file, fd, 0) == fd);
		else
			CHECK(syscall(SYS_fcntl, file, F_DUPFD, fd) == fd);
	}
}

SCENARIO(closing_unknown_descriptors_loses_nothing)
{
	allow_files(MANY);
	for (enum way way = 0; way < WAYS; way++) {
		struct end a = open_end("hca0", IBV_QPT_RC), b = open_end("hca1", IBV_QPT_RC);
		int file = memfd_create("log", 0), end = 2 * SELECT_LIMIT;
		struct stat st;
		connect_pair(&a, &b);
		for (int i = 0; i < 20; i++)
			send_with_event(&a, &b);
		take_over(way, file, file + 1, end);
		write_checked(&a, &b, 20);
		for (int i = 0; i < 20; i++)
			send_with_event(&a, &b);
		close_end(&a);
		close_end(&b);
		INTACT(fstat(file, &st) == 0 && st.st_size == 0);
		for (int fd = file; fd < end; fd++)
			INTACT(close(fd) == 0);
	}
}

static atomic_bool enough;

/* churn opens descriptors in bursts, and checks that each is still its own when it closes it. */
static void *churn(void *unused)
{
	enum { BURST = 200 };
	while (!enough) {
		int fds[BURST];
		for (int i = 0; i < BURST; i++)
			CHECK((fds[i] = eventfd((unsigned)i + 1, EFD_NONBLOCK)) >= 0);
		for (int i = 0; i < BURST; i++) {
			eventfd_t value = 0;
			INTACT(read(fds[i], &value, sizeof value) == sizeof value && value == (eventfd_t)i + 1 && close(fds[i]) == 0);
		}
	}
	return unused;
}

/* It takes ROUNDS from the environment, for the chaos test. */
SCENARIO(opening_devices_replaces_no_descriptor)
{
	pthread_t thread;
	int rounds = getenv("ROUNDS") ? atoi(getenv("ROUNDS")) : 30;
	allow_files(MANY);
	fill_to(SELECT_LIMIT - 100);
	CHECK(pthread_create(&thread, NULL, churn, NULL) == 0);
	for (int i = 0; i < rounds; i++) {
		struct end a = open_end("hca0", IBV_QPT_RC), b = open_end("hca1", IBV_QPT_RC);
		struct rdma_event_channel *channel = rdma_create_event_channel();
		CHECK(channel && chdir("/sys/class/infiniband/hca0") == 0);
		connect_pair(&a, &b);
		for (int j = 0; j < 5; j++)
			send_with_event(&a, &b);
		rdma_destroy_event_channel(channel);
		close_end(&a);
		close_end(&b);
	}
	enough = true;
	CHECK(pthread_join(thread, NULL) == 0);
}

static long times_slept(void)
{
	struct rusage usage;
	CHECK(getrusage(RUSAGE_THREAD, &usage) == 0);
	return usage.ru_nvcsw;
}

/* A call that is caught sleeps, and these others do not. It prints how many sockets had one. */
SCENARIO(count_the_sockets_that_are_intercepted)
{
	int caught = 0;
	allow_files(MANY);
	for (int pair[2] = {0, 0}; pair[1] < MANY - 10;) {
		struct sockaddr_storage from;
		char byte = 0;
		CHECK(socketpair(AF_UNIX, SOCK_DGRAM, 0, pair) == 0);
		for (int i = 0; i < 2; i++) {
			long before = times_slept();
			for (int j = 0; j < 4; j++) {
				CHECK(write(pair[i], &byte, 1) == 1 && read(pair[!i], &byte, 1) == 1 && send(pair[i], &byte, 1, 0) == 1);
				CHECK(recvfrom(pair[!i], &byte, 1, 0, (void *)&from, &(socklen_t){sizeof from}) == 1);
			}
			caught += times_slept() - before >= 4;
		}
	}
	printf("%d\n", caught);
}

static void create_id_on(int fd)
{
	struct rdma_event_channel channel = {fd};
	struct rdma_cm_id *id;
	struct stat st;
	CHECK(fstat(fd, &st) == 0 && S_ISCHR(st.st_mode));
	CHECK(rdma_create_id(&channel, &id, NULL, RDMA_PS_TCP) == 0 && rdma_destroy_id(id) == 0);
	CHECK(poll(&(struct pollfd){fd, POLLIN, 0}, 1, 0) == 0); /* no command has landed in the pipe */
}

static int pass_to_self(int fd)
{
	int pair[2], received;
	union {
		struct cmsghdr header;
		char room[CMSG_SPACE(sizeof fd)];
	} control = {{.cmsg_len = CMSG_LEN(sizeof fd), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS}};
	struct msghdr message = {.msg_iov = &(struct iovec){&received, 1}, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
	memcpy(CMSG_DATA(&control.header), &fd, sizeof fd);
	CHECK(socketpair(AF_UNIX, SOCK_DGRAM, 0, pair) == 0 && sendmsg(pair[0], &message, 0) == 1);
	closedir(opendir("/")); /* leaves the next number known as an ordinary one */
	CHECK(recvmsg(pair[1], &message, 0) == 1);
	memcpy(&received, CMSG_DATA(&control.header), sizeof received);
	return received;
}

SCENARIO(a_device_descriptor_can_be_copied_and_inherited)
{
	enum { INHERITED = 9 };
	int status, fd = open("/dev/infiniband/rdma_cm", O_RDWR | O_CLOEXEC);
	if (getenv("AFTER_EXEC")) {
		create_id_on(INHERITED);
		return;
	}
	char data[1024];
	CHECK(fd == 3 && read(fd, data, sizeof data) < 0 && errno == EINVAL);
	create_id_on(dup(fd));
	create_id_on(pass_to_self(fd));
	CHECK(dup2(fd, INHERITED) == INHERITED);
	create_id_on(INHERITED);
	if (vfork() == 0)
		_exit(dup2(STDERR_FILENO, fd) != fd || write(fd, "", 0) != 0);
	CHECK(wait(&status) > 0 && status == 0);
	create_id_on(fd);
	CHECK(setenv("AFTER_EXEC", "1", 1) == 0 && execl("/proc/self/exe", "scenario", "a_device_descriptor_can_be_copied_and_inherited", NULL) == 0);
}

SCENARIO(asynchronous_descriptors_raise_sigio)
{
	struct end a = open_end("hca0", IBV_QPT_RC), b = open_end("hca1", IBV_QPT_RC);
	sigset_t only;
	CHECK(sigemptyset(&only) == 0 && sigaddset(&only, SIGIO) == 0 && sigprocmask(SIG_BLOCK, &only, NULL) == 0);
	int fds[] = {b.channel->fd, b.context->async_fd, umad_open_port("hca0", 1), rdma_create_event_channel()->fd};
	for (size_t i = 0; i < sizeof fds / sizeof *fds; i++)
		CHECK(fcntl(fds[i], F_GETSIG) == 0 && fcntl(fds[i], F_SETOWN, getpid()) == 0 && fcntl(fds[i], F_SETFL, O_ASYNC) == 0);
	connect_pair(&a, &b);
	for (int i = 0; i < 20; i++) {
		send_with_event(&a, &b);
		CHECK(sigwaitinfo(&only, NULL) == SIGIO);
	}
}

SCENARIO(netlink_replies_come_from_the_kernel)
{
	for (int bound = 0; bound <= 1; bound++) {
		int fd = socket(AF_NETLINK, SOCK_RAW, NETLINK_RDMA);
		struct sockaddr_nl kernel = {.nl_family = AF_NETLINK}, from;
		struct nlmsghdr request = {sizeof request, RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, RDMA_NLDEV_CMD_GET), NLM_F_REQUEST | NLM_F_DUMP, 1, 0};
		char reply[8192];
		socklen_t size = sizeof from;
		struct msghdr message = {.msg_name = &from, .msg_namelen = size, .msg_iov = &(struct iovec){reply, sizeof reply}, .msg_iovlen = 1};
		CHECK(fd >= 0 && (!bound || bind(fd, (void *)&kernel, sizeof kernel) == 0));
		CHECK(sendto(fd, &request, sizeof request, 0, (void *)&kernel, sizeof kernel) == sizeof request);
		memset(&from, 0xff, sizeof from);
		CHECK(recvfrom(fd, reply, sizeof reply, MSG_PEEK, (void *)&from, &size) > 0);
		CHECK(size == sizeof from && !memcmp(&from, &kernel, sizeof from));
		memset(&from, 0xff, sizeof from);
		CHECK(recvmsg(fd, &message, 0) > 0 && message.msg_namelen == sizeof from && !memcmp(&from, &kernel, sizeof from));
	}
}

/* It prints how many KiB of the devices' files are mapped, all of which mlockall makes resident. */
SCENARIO(print_what_is_mapped)
{
	struct end a = open_end("hca0", IBV_QPT_RC), b = open_end("hca1", IBV_QPT_RC);
	uintptr_t start, end, sum = 0;
	char line[512];
	connect_pair(&a, &b);
	for (int i = 0; i < 20; i++) {
		send_with_event(&a, &b);
		send_with_event(&b, &a);
	}
	FILE *maps = fopen("/proc/self/maps", "r");
	while (fgets(line, sizeof line, maps))
		if (strstr(line, "verbena-uverbs") && sscanf(line, "%lx-%lx", &start, &end) == 2)
			sum += end - start;
	printf("%lu\n", sum >> 10);
}

SCENARIO(an_undumpable_process_is_refused)
{
	struct rdma_event_channel channel = {open("/dev/infiniband/rdma_cm", O_RDWR)};
	uint32_t command[8] = {0};
	int count = 0;
	CHECK(channel.fd >= 0 && prctl(PR_SET_DUMPABLE, 0) == 0);
	ibv_get_device_list(&count);
	CHECK(count == 0);
	CHECK(!getenv("LD_PRELOAD") || (write(channel.fd, command, sizeof command) < 0 && errno == EACCES));
}
