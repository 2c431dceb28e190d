/* Programs that have many descriptors, or are careless with them. */
#include <dirent.h>
#include <fcntl.h>
#include <infiniband/umad.h>
#include <linux/netlink.h>
#include <rdma/rdma_cma.h>
#include <rdma/rdma_netlink.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "rig.h"

/* CHECK_INTACT is CHECK for what must hold whatever faults the fabric has. The chaos test, in
 * which a CHECK may fail, looks for its message. */
#define CHECK_INTACT(condition) \
	do { \
		if (!(condition)) { \
			fprintf(stderr, "%s:%d: WRONG DESCRIPTOR: %s\n", __FILE__, __LINE__, \
				#condition); \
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

/* count_free returns how many more descriptors the process may open. */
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

/* fill_to opens files until all numbers below end are in use. */
static void fill_to(int end)
{
	int fd;
	do {
		fd = eventfd(0, 0);
		CHECK(fd >= 0);
	} while (fd < end - 1);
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
		CHECK(post_and_wait(a, IBV_WR_RDMA_WRITE, 0, 1) == IBV_WC_SUCCESS);
		CHECK(b->buffer[0] == (unsigned char)i);
	}
}

/* On Linux a context takes two descriptors, and a channel or a port one. */
SCENARIO(contexts_fill_the_table)
{
	struct ibv_device *device = first_device();
	int room = count_free();
	int opened = 0;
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
	for (int room = count_free(); room > 0; room--) {
		last = rdma_create_event_channel();
		CHECK(last);
	}
	CHECK(rdma_create_id(last, &id, NULL, RDMA_PS_TCP) == 0);
	CHECK(rdma_destroy_id(id) == 0);
	CHECK(!rdma_create_event_channel());
}

SCENARIO(devices_open_beside_thousands_of_files)
{
	allow_files(file_limit().rlim_max);
	fill_to(3 * SELECT_LIMIT);
	struct end a = open_end("hca0", IBV_QPT_RC);
	struct end b = open_end("hca1", IBV_QPT_RC);
	struct rdma_event_channel *channel = rdma_create_event_channel();
	struct rdma_cm_id *id;
	connect_pair(&a, &b);
	write_checked(&a, &b, 20);
	CHECK(channel);
	CHECK(rdma_create_id(channel, &id, NULL, RDMA_PS_TCP) == 0);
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
	for (int i = 0; i < 10 * PEERS; i++) {
		CHECK(post_send(&ends[i % PEERS], IBV_WR_RDMA_WRITE, 0, 0, 8) == 0);
		CHECK(await_completion(&ends[0]).status == IBV_WC_SUCCESS);
	}
	CHECK(count_free() == room);
	CHECK(file_limit().rlim_cur == limit.rlim_cur);
	for (int i = 0; i < PEERS; i++) {
		notify_other(partners[i].socket);
		finish_partner(partners[i], 0);
	}
}

static void send_with_event(struct end *a, struct end *b)
{
	CHECK(ibv_req_notify_cq(b->cq, 0) == 0);
	exchange(a, b);
	CHECK(await_cq_event(b) == b->cq);
}

SCENARIO(closing_the_last_device_leaves_no_descriptor)
{
	int before = count_open();
	struct end a = open_end("hca0", IBV_QPT_RC);
	struct end b = open_end("hca1", IBV_QPT_RC);
	connect_pair(&a, &b);
	for (int i = 0; i < 20; i++)
		send_with_event(&a, &b);
	close_end(&a);
	close_end(&b);
	CHECK(count_open() == before);
}

/* The ways in which a program can get rid of a descriptor. A bare system call bypasses libc. */
enum way { CLOSE, BARE_CLOSE, CLOSEFROM, BARE_CLOSE_RANGE, DUP2, BARE_DUP3, FCLOSE, WAYS };

/* replace_descriptor puts a file at the number fd, whatever is there. */
static void replace_descriptor(enum way way, int file, int fd)
{
	switch (way) {
	case DUP2:
		CHECK(dup2(file, fd) == fd);
		return;
	case BARE_DUP3:
		CHECK(syscall(SYS_dup3, file, fd, 0) == fd);
		return;
	case CLOSE:
		close(fd);
		break;
	case BARE_CLOSE:
		syscall(SYS_close, fd);
		break;
	case FCLOSE: {
		FILE *stream = fdopen(fd, "r");
		if (stream)
			fclose(stream);
		break;
	}
	default: /* replace_descriptors has closed the whole range */
		break;
	}
	CHECK(syscall(SYS_fcntl, file, F_DUPFD, fd) == fd);
}

/* replace_descriptors puts a file at every number from first up to end. The preloaded library has
 * descriptors there, which the program knows nothing of. */
static void replace_descriptors(enum way way, int file, int first, int end)
{
	if (way == CLOSEFROM)
		closefrom(first);
	if (way == BARE_CLOSE_RANGE)
		CHECK(syscall(SYS_close_range, first, ~0u, 0) == 0);
	for (int fd = first; fd < end; fd++)
		replace_descriptor(way, file, fd);
}

/* Traffic goes on, and the library neither writes to the new files nor closes them. */
SCENARIO(closing_unknown_descriptors_loses_nothing)
{
	allow_files(MANY);
	for (enum way way = 0; way < WAYS; way++) {
		struct end a = open_end("hca0", IBV_QPT_RC);
		struct end b = open_end("hca1", IBV_QPT_RC);
		int file = memfd_create("log", 0);
		int end = 2 * SELECT_LIMIT;
		struct stat st;
		connect_pair(&a, &b);
		for (int i = 0; i < 20; i++)
			send_with_event(&a, &b);
		replace_descriptors(way, file, file + 1, end);
		write_checked(&a, &b, 20);
		for (int i = 0; i < 20; i++)
			send_with_event(&a, &b);
		close_end(&a);
		close_end(&b);
		CHECK_INTACT(fstat(file, &st) == 0);
		CHECK_INTACT(st.st_size == 0);
		for (int fd = file; fd < end; fd++)
			CHECK_INTACT(close(fd) == 0);
	}
}

static atomic_bool stop_churning;

/* churn opens descriptors in bursts, and checks that each is still its own when it closes it. */
static void *churn(void *unused)
{
	enum { BURST = 200 };
	while (!stop_churning) {
		int fds[BURST];
		for (int i = 0; i < BURST; i++) {
			fds[i] = eventfd((unsigned)i + 1, EFD_NONBLOCK);
			CHECK(fds[i] >= 0);
		}
		for (int i = 0; i < BURST; i++) {
			eventfd_t value = 0;
			CHECK_INTACT(read(fds[i], &value, sizeof value) == sizeof value);
			CHECK_INTACT(value == (eventfd_t)i + 1);
			CHECK_INTACT(close(fds[i]) == 0);
		}
	}
	return unused;
}

/* It takes ROUNDS from the environment, for the chaos test. */
SCENARIO(opening_devices_replaces_no_descriptor)
{
	pthread_t thread;
	unsigned rounds = number_from_environment("ROUNDS", 30);
	allow_files(MANY);
	fill_to(SELECT_LIMIT - 100);
	CHECK(pthread_create(&thread, NULL, churn, NULL) == 0);
	for (unsigned i = 0; i < rounds; i++) {
		struct end a = open_end("hca0", IBV_QPT_RC);
		struct end b = open_end("hca1", IBV_QPT_RC);
		struct rdma_event_channel *channel = rdma_create_event_channel();
		CHECK(channel);
		CHECK(chdir("/sys/class/infiniband/hca0") == 0);
		connect_pair(&a, &b);
		for (int j = 0; j < 5; j++)
			send_with_event(&a, &b);
		rdma_destroy_event_channel(channel);
		close_end(&a);
		close_end(&b);
	}
	stop_churning = true;
	CHECK(pthread_join(thread, NULL) == 0);
}

static long times_slept(void)
{
	struct rusage usage;
	CHECK(getrusage(RUSAGE_THREAD, &usage) == 0);
	return usage.ru_nvcsw;
}

/* is_intercepted reports whether calls on a socket go to Verbena. An intercepted call sleeps, and
 * these calls otherwise do not. */
static bool is_intercepted(int socket, int peer)
{
	enum { ROUNDS = 4 };
	long before = times_slept();
	for (int i = 0; i < ROUNDS; i++) {
		char byte = 0;
		struct sockaddr_storage from;
		socklen_t size = sizeof from;
		CHECK(write(socket, &byte, 1) == 1);
		CHECK(read(peer, &byte, 1) == 1);
		CHECK(send(socket, &byte, 1, 0) == 1);
		CHECK(recvfrom(peer, &byte, 1, 0, (void *)&from, &size) == 1);
	}
	return times_slept() - before >= ROUNDS;
}

SCENARIO(count_the_sockets_that_are_intercepted)
{
	allow_files(MANY);
	int intercepted = 0;
	int pair[2];
	do {
		CHECK(socketpair(AF_UNIX, SOCK_DGRAM, 0, pair) == 0);
		intercepted += is_intercepted(pair[0], pair[1]);
		intercepted += is_intercepted(pair[1], pair[0]);
	} while (pair[1] < MANY - 10);
	printf("%d\n", intercepted);
}

/* create_id_on checks that a descriptor works as the device rdma_cm. */
static void create_id_on(int fd)
{
	struct rdma_event_channel channel = {.fd = fd};
	struct rdma_cm_id *id;
	struct stat st;
	CHECK(fstat(fd, &st) == 0);
	CHECK(S_ISCHR(st.st_mode));
	CHECK(rdma_create_id(&channel, &id, NULL, RDMA_PS_TCP) == 0);
	CHECK(rdma_destroy_id(id) == 0);
	CHECK(!is_readable(fd)); /* no command has landed in the pipe */
}

/* pass_to_self returns the copy of a descriptor that comes through a Unix socket. */
static int pass_to_self(int fd)
{
	int pair[2];
	int received;
	union {
		struct cmsghdr header;
		char room[CMSG_SPACE(sizeof fd)];
	} control;
	control.header = (struct cmsghdr){
		.cmsg_len = CMSG_LEN(sizeof fd),
		.cmsg_level = SOL_SOCKET,
		.cmsg_type = SCM_RIGHTS,
	};
	char byte = 0;
	struct iovec data = {.iov_base = &byte, .iov_len = 1};
	struct msghdr message = {
		.msg_iov = &data,
		.msg_iovlen = 1,
		.msg_control = &control,
		.msg_controllen = sizeof control,
	};
	memcpy(CMSG_DATA(&control.header), &fd, sizeof fd);
	CHECK(socketpair(AF_UNIX, SOCK_DGRAM, 0, pair) == 0);
	CHECK(sendmsg(pair[0], &message, 0) == 1);
	/* The library now remembers the next number as that of an ordinary file. */
	closedir(opendir("/"));
	CHECK(recvmsg(pair[1], &message, 0) == 1);
	memcpy(&received, CMSG_DATA(&control.header), sizeof received);
	return received;
}

SCENARIO(a_device_descriptor_can_be_copied_and_inherited)
{
	enum { INHERITED = 9 };
	int status;
	int fd = open("/dev/infiniband/rdma_cm", O_RDWR | O_CLOEXEC);
	if (getenv("AFTER_EXEC")) {
		create_id_on(INHERITED);
		return;
	}
	char data[1024];
	CHECK(fd == 3);
	CHECK(read(fd, data, sizeof data) < 0 && errno == EINVAL);
	create_id_on(dup(fd));
	create_id_on(pass_to_self(fd));
	CHECK(dup2(fd, INHERITED) == INHERITED);
	create_id_on(INHERITED);

	/* What a child of vfork does with the number must not confuse its parent. */
	if (vfork() == 0)
		_exit(dup2(STDERR_FILENO, fd) != fd || write(fd, "", 0) != 0);
	CHECK(wait(&status) > 0);
	CHECK(status == 0);
	create_id_on(fd);

	CHECK(setenv("AFTER_EXEC", "1", 1) == 0);
	CHECK(execl("/proc/self/exe", "scenario", __func__, NULL) == 0);
}

SCENARIO(asynchronous_descriptors_raise_sigio)
{
	struct end a = open_end("hca0", IBV_QPT_RC);
	struct end b = open_end("hca1", IBV_QPT_RC);
	sigset_t only;
	CHECK(sigemptyset(&only) == 0);
	CHECK(sigaddset(&only, SIGIO) == 0);
	CHECK(sigprocmask(SIG_BLOCK, &only, NULL) == 0);
	int fds[] = {
		b.channel->fd,
		b.context->async_fd,
		umad_open_port("hca0", 1),
		rdma_create_event_channel()->fd,
	};
	for (size_t i = 0; i < LENGTH_OF(fds); i++) {
		CHECK(fcntl(fds[i], F_GETSIG) == 0);
		CHECK(fcntl(fds[i], F_SETOWN, getpid()) == 0);
		CHECK(fcntl(fds[i], F_SETFL, O_ASYNC) == 0);
	}
	connect_pair(&a, &b);
	for (int i = 0; i < 20; i++) {
		send_with_event(&a, &b);
		CHECK(sigwaitinfo(&only, NULL) == SIGIO);
	}
}

/* Each way of receiving must name the kernel as the sender, whether or not the socket is bound. */
static void check_netlink_sender(bool bound)
{
	struct sockaddr_nl kernel = {.nl_family = AF_NETLINK};
	int fd = socket(AF_NETLINK, SOCK_RAW, NETLINK_RDMA);
	CHECK(fd >= 0);
	if (bound)
		CHECK(bind(fd, (void *)&kernel, sizeof kernel) == 0);
	struct nlmsghdr request = {
		.nlmsg_len = sizeof request,
		.nlmsg_type = RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, RDMA_NLDEV_CMD_GET),
		.nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP,
		.nlmsg_seq = 1,
	};
	ssize_t sent = sendto(fd, &request, sizeof request, 0, (void *)&kernel, sizeof kernel);
	CHECK(sent == sizeof request);

	char reply[8192];
	struct sockaddr_nl from;
	socklen_t size = sizeof from;
	memset(&from, 0xff, sizeof from);
	CHECK(recvfrom(fd, reply, sizeof reply, MSG_PEEK, (void *)&from, &size) > 0);
	CHECK(size == sizeof from);
	CHECK(memcmp(&from, &kernel, sizeof from) == 0);

	struct iovec data = {.iov_base = reply, .iov_len = sizeof reply};
	struct msghdr message = {
		.msg_name = &from,
		.msg_namelen = sizeof from,
		.msg_iov = &data,
		.msg_iovlen = 1,
	};
	memset(&from, 0xff, sizeof from);
	CHECK(recvmsg(fd, &message, 0) > 0);
	CHECK(message.msg_namelen == sizeof from);
	CHECK(memcmp(&from, &kernel, sizeof from) == 0);
}

SCENARIO(netlink_replies_come_from_the_kernel)
{
	check_netlink_sender(false);
	check_netlink_sender(true);
}

/* It prints how many KiB of the devices' files are mapped, all of which mlockall makes resident. */
SCENARIO(print_what_is_mapped)
{
	struct end a = open_end("hca0", IBV_QPT_RC);
	struct end b = open_end("hca1", IBV_QPT_RC);
	uintptr_t start;
	uintptr_t end;
	uintptr_t sum = 0;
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
	printf("%lu\n", sum / 1024);
}

SCENARIO(an_undumpable_process_is_refused)
{
	int fd = open("/dev/infiniband/rdma_cm", O_RDWR);
	uint32_t command[8] = {0};
	int count = 0;
	CHECK(fd >= 0);
	CHECK(prctl(PR_SET_DUMPABLE, 0) == 0);
	ibv_get_device_list(&count);
	CHECK(count == 0);
	if (getenv("LD_PRELOAD"))
		CHECK(write(fd, command, sizeof command) < 0 && errno == EACCES);
}
