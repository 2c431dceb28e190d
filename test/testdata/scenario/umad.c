/* The devices umadN and issmN. */
#include <endian.h>
#include <fcntl.h>
#include <infiniband/umad.h>
#include <infiniband/umad_types.h>
#include <poll.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>

#include "rig.h"

enum { MAD_SIZE = 256, VENDOR_CLASS = 0x32, VENDOR_HEADER_SIZE = 40, NODE_INFO = 0x11 };
enum { SWITCH_LID = 1, HCA1_LID = 3, UNUSED_LID = 99 };
enum { RESPONSE_TIMEOUT_MS = 1000, RECEIVE_TIMEOUT_MS = 5000 };

/* An open umad device with an agent for SMPs, and a buffer for one MAD. */
struct smp_agent {
	int fd;
	int id;
	void *buffer;
};

static struct smp_agent open_smp_agent(const char *adapter)
{
	struct smp_agent a = {.fd = umad_open_port(adapter, 1)};
	a.id = umad_register(a.fd, UMAD_CLASS_SUBN_LID_ROUTED, 1, 0, NULL);
	a.buffer = umad_alloc(1, umad_size() + MAD_SIZE);
	return a;
}

static struct umad_hdr *header_of(void *buffer)
{
	return umad_get_mad(buffer);
}

/* tid_of returns the half of the transaction id that belongs to the program. */
static uint32_t tid_of(void *buffer)
{
	return (uint32_t)be64toh(header_of(buffer)->tid);
}

/* prepare_get puts a Get request and its address in a buffer. */
static void prepare_get(void *buffer, uint8_t class, uint16_t lid, uint32_t tid)
{
	*header_of(buffer) = (struct umad_hdr){
		.base_version = 1,
		.mgmt_class = class,
		.class_version = 1,
		.method = UMAD_METHOD_GET,
		.tid = htobe64(tid),
		.attr_id = htobe16(NODE_INFO),
	};
	int qp = class == UMAD_CLASS_SUBN_LID_ROUTED ? 0 : 1;
	umad_set_addr(buffer, lid, qp, 0, UMAD_QKEY);
}

/* send_smp asks a node for its NodeInfo, and returns the result of umad_send. */
static int send_smp(const struct smp_agent *a, uint16_t lid, uint32_t tid, int timeout_ms)
{
	prepare_get(a->buffer, UMAD_CLASS_SUBN_LID_ROUTED, lid, tid);
	return umad_send(a->fd, a->id, a->buffer, MAD_SIZE, timeout_ms, 0);
}

static int receive_smp(const struct smp_agent *a, int timeout_ms)
{
	int length = MAD_SIZE;
	return umad_recv(a->fd, a->buffer, &length, timeout_ms);
}

static void ask_the_switch(const struct smp_agent *a, uint32_t tid)
{
	CHECK(send_smp(a, SWITCH_LID, tid, RESPONSE_TIMEOUT_MS) == 0);
	int agent;
	do
		agent = receive_smp(a, RECEIVE_TIMEOUT_MS);
	while (agent == -EIO && errno == EINTR); /* a signal has interrupted its poll */
	CHECK(agent == a->id);
	CHECK(umad_status(a->buffer) == 0);
	CHECK(header_of(a->buffer)->method == UMAD_METHOD_GET_RESP);
	CHECK(tid_of(a->buffer) == tid);
}

static void check_a_request_that_times_out(const struct smp_agent *a, uint32_t tid)
{
	enum { TIMEOUT_MS = 300, TOO_SMALL = 70 };
	CHECK(send_smp(a, UNUSED_LID, tid, TIMEOUT_MS) == 0);
	/* Its transaction id is in use meanwhile. */
	CHECK(send_smp(a, UNUSED_LID, tid, TIMEOUT_MS) < 0 && errno == EINVAL);

	struct pollfd readable = {.fd = a->fd, .events = POLLIN};
	CHECK(poll(&readable, 1, RECEIVE_TIMEOUT_MS) == 1);
	CHECK(read(a->fd, a->buffer, TOO_SMALL) < 0 && errno == EINVAL);
	int length = MAD_SIZE;
	CHECK(umad_recv(a->fd, a->buffer, &length, RECEIVE_TIMEOUT_MS) == a->id);
	CHECK(umad_status(a->buffer) == ETIMEDOUT);
	CHECK(length == sizeof(struct umad_hdr));
}

/* These are more responses than the device's pipe holds. */
static void check_unread_responses_keep_their_order(const struct smp_agent *a, uint32_t first_tid)
{
	enum { COUNT = 100 };
	for (uint32_t i = 0; i < COUNT; i++)
		CHECK(send_smp(a, SWITCH_LID, first_tid + i, RESPONSE_TIMEOUT_MS) == 0);
	for (uint32_t i = 0; i < COUNT; i++) {
		CHECK(receive_smp(a, RECEIVE_TIMEOUT_MS) == a->id);
		CHECK(tid_of(a->buffer) == first_tid + i);
	}
	CHECK(!is_readable(a->fd));
}

static void check_writev_and_readv(const struct smp_agent *a, uint32_t tid)
{
	struct iovec whole = {.iov_base = a->buffer, .iov_len = umad_size() + MAD_SIZE};
	prepare_get(a->buffer, UMAD_CLASS_SUBN_LID_ROUTED, SWITCH_LID, tid);
	((struct ib_user_mad *)a->buffer)->timeout_ms = RESPONSE_TIMEOUT_MS;
	CHECK(writev(a->fd, &whole, 1) == (ssize_t)whole.iov_len);
	CHECK(readv(a->fd, &whole, 1) == (ssize_t)whole.iov_len);
	CHECK(header_of(a->buffer)->method == UMAD_METHOD_GET_RESP);
}

SCENARIO(umad_refuses_as_linux_does)
{
	enum { UMAD_MAJOR = 231, MAX_AGENTS = 32 };
	struct smp_agent a = open_smp_agent("hca1");
	struct stat st;
	CHECK(a.id == 0);
	CHECK(fstat(a.fd, &st) == 0);
	CHECK(S_ISCHR(st.st_mode));
	CHECK(st.st_rdev == makedev(UMAD_MAJOR, 1));
	CHECK(receive_smp(&a, 0) == -EAGAIN);
	for (uint32_t tid = 1; tid < 100; tid++)
		ask_the_switch(&a, tid);

	check_a_request_that_times_out(&a, 100);
	check_unread_responses_keep_their_order(&a, 200);
	check_writev_and_readv(&a, 300);

	CHECK(umad_unregister(a.fd, a.id) == 0);
	CHECK(send_smp(&a, SWITCH_LID, 400, 0) < 0 && errno == EIO);
	for (int i = 0; i < MAX_AGENTS; i++)
		CHECK(umad_register(a.fd, UMAD_CLASS_SUBN_ADM, 2, 1, NULL) == i);
	CHECK(umad_register(a.fd, UMAD_CLASS_SUBN_ADM, 2, 1, NULL) < 0 && errno == ENOMEM);
}

/* A message of a vendor's class goes from hca0 to hca1 with RMPP. */
SCENARIO(umad_carries_long_messages)
{
	enum { SIZE = 100001, RMPP_VERSION = 1 };
	long methods[16 / sizeof(long)] = {1 << UMAD_METHOD_GET};
	uint8_t oui[3] = {0, 0x14, 5};
	int from = umad_open_port("hca0", 1);
	int to = umad_open_port("hca1", 1);
	int sender = umad_register_oui(from, VENDOR_CLASS, RMPP_VERSION, oui, NULL);
	int receiver = umad_register_oui(to, VENDOR_CLASS, RMPP_VERSION, oui, methods);

	void *out = umad_alloc(1, umad_size() + SIZE);
	prepare_get(out, VENDOR_CLASS, HCA1_LID, 1);
	struct umad_vendor_packet *packet = umad_get_mad(out);
	packet->rmpp_hdr.rmpp_rtime_flags = UMAD_RMPP_FLAG_ACTIVE;
	memcpy(packet->oui, oui, sizeof oui);
	unsigned char *sent = umad_get_mad(out);
	for (int i = VENDOR_HEADER_SIZE; i < SIZE; i++)
		sent[i] = (unsigned char)(i % 251);
	CHECK(umad_send(from, sender, out, SIZE, 0, 0) == 0);

	/* A read that is too short learns the length, and leaves the message there. */
	void *in = umad_alloc(1, umad_size() + SIZE);
	int length = MAD_SIZE;
	CHECK(umad_recv(to, in, &length, RECEIVE_TIMEOUT_MS) == -ENOSPC);
	CHECK(length == SIZE);
	CHECK(umad_recv(to, in, &length, RECEIVE_TIMEOUT_MS) == receiver);
	const unsigned char *got = umad_get_mad(in);
	const size_t data_size = SIZE - VENDOR_HEADER_SIZE;
	CHECK(memcmp(sent + VENDOR_HEADER_SIZE, got + VENDOR_HEADER_SIZE, data_size) == 0);
}

SCENARIO(umad_survives_an_interval_timer)
{
	struct smp_agent a = open_smp_agent("hca0");
	count_signal(SIGALRM, 0);
	start_interval_timer(200);
	for (uint32_t tid = 5000; tid > 0; tid--)
		ask_the_switch(&a, tid);

	/* A read that waits is interrupted. The preloaded library reads the pipe itself if there is
	 * room for a whole MAD, and a shorter read is intercepted. */
	enum { WHOLE_MAD = 320, SHORTER = 300 };
	start_interval_timer(20000);
	CHECK(fcntl(a.fd, F_SETFL, 0) == 0);
	CHECK(read(a.fd, a.buffer, WHOLE_MAD) < 0 && errno == EINTR);
	CHECK(read(a.fd, a.buffer, SHORTER) < 0 && errno == EINTR);
}

/* hca1_is_sm reports whether the port has the capability bit of a subnet manager. */
static bool hca1_is_sm(void)
{
	umad_port_t port;
	CHECK(umad_get_port("hca1", 1, &port) == 0);
	return be32toh(port.capmask) & IBV_PORT_SM;
}

SCENARIO(issm_admits_one_at_a_time)
{
	const char *path = "/dev/infiniband/issm1";
	int fd = open(path, O_RDWR);
	CHECK(fd >= 0);
	CHECK(hca1_is_sm());
	CHECK(open(path, O_RDWR | O_NONBLOCK) < 0 && errno == EAGAIN);

	/* A signal interrupts an open that waits, but not one that has nothing to wait for. */
	count_signal(SIGALRM, 0);
	start_interval_timer(200);
	CHECK(open(path, O_RDWR) < 0 && errno == EINTR);
	for (int i = 0; i < 200; i++) {
		CHECK(close(fd) == 0);
		fd = open(path, O_RDWR);
		CHECK(fd >= 0);
		CHECK(!(fcntl(fd, F_GETFL) & O_NONBLOCK));
	}
	start_interval_timer(0);

	/* The child's open returns once the parent has closed the device too. */
	if (fork() == 0) {
		CHECK(close(fd) == 0);
		CHECK(open(path, O_RDWR) >= 0);
		CHECK(hca1_is_sm());
		_exit(0);
	}
	int status;
	CHECK(close(fd) == 0);
	CHECK(wait(&status) > 0);
	CHECK(status == 0);
	while (hca1_is_sm())
		continue;
}
