/* umadN and issmN. */
#include <endian.h>
#include <fcntl.h>
#include <infiniband/umad.h>
#include <infiniband/umad_types.h>
#include <poll.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/time.h>
#include <sys/uio.h>

#include "rig.h"

enum { MAD_SIZE = 256, VENDOR_CLASS = 0x32, VENDOR_HEADER = 40, NODE_INFO = 0x11, UNUSED_LID = 99 };

static struct umad_hdr *request(void *buffer, uint8_t class, uint16_t lid, uint32_t tid)
{
	struct umad_hdr *m = umad_get_mad(buffer);
	*m = (struct umad_hdr){1, class, 1, UMAD_METHOD_GET, .tid = htobe64(tid), .attr_id = htobe16(NODE_INFO)};
	umad_set_addr(buffer, lid, class != UMAD_CLASS_SUBN_LID_ROUTED, 0, UMAD_QKEY);
	return m;
}

static void ask_the_switch(int fd, int agent, void *buffer, uint32_t tid)
{
	struct umad_hdr *m = request(buffer, UMAD_CLASS_SUBN_LID_ROUTED, 1, tid);
	int length = MAD_SIZE, got;
	CHECK(umad_send(fd, agent, buffer, MAD_SIZE, 1000, 0) == 0);
	do
		got = umad_recv(fd, buffer, &length, 5000);
	while (got == -EIO && errno == EINTR); /* in poll */
	CHECK(got == agent && umad_status(buffer) == 0 && m->method == UMAD_METHOD_GET_RESP && (uint32_t)be64toh(m->tid) == tid);
}

SCENARIO(umad_refuses_as_linux_does)
{
	int fd = umad_open_port("hca1", 1), agent = umad_register(fd, UMAD_CLASS_SUBN_LID_ROUTED, 1, 0, NULL), length = MAD_SIZE;
	void *buffer = umad_alloc(1, umad_size() + MAD_SIZE);
	struct stat st;
	CHECK(agent == 0 && fstat(fd, &st) == 0 && S_ISCHR(st.st_mode) && st.st_rdev == makedev(231, 1));
	CHECK(umad_recv(fd, buffer, &length, 0) == -EAGAIN);
	for (uint32_t tid = 1; tid < 100; tid++)
		ask_the_switch(fd, agent, buffer, tid);

	request(buffer, UMAD_CLASS_SUBN_LID_ROUTED, UNUSED_LID, 100);
	CHECK(umad_send(fd, agent, buffer, MAD_SIZE, 300, 0) == 0);
	CHECK(umad_send(fd, agent, buffer, MAD_SIZE, 300, 0) < 0 && errno == EINVAL);
	CHECK(poll(&(struct pollfd){fd, POLLIN, 0}, 1, 5000) == 1 && read(fd, buffer, 70) < 0 && errno == EINVAL);
	length = MAD_SIZE;
	CHECK(umad_recv(fd, buffer, &length, 5000) == agent && umad_status(buffer) == ETIMEDOUT && length == sizeof(struct umad_hdr));

	/* More than the pipe holds, all unread, keep their order. */
	for (uint32_t tid = 200; tid < 300; tid++)
		CHECK(request(buffer, UMAD_CLASS_SUBN_LID_ROUTED, 1, tid) && umad_send(fd, agent, buffer, MAD_SIZE, 1000, 0) == 0);
	for (uint32_t tid = 200; tid < 300; tid++) {
		length = MAD_SIZE;
		CHECK(umad_recv(fd, buffer, &length, 5000) == agent && (uint32_t)be64toh(((struct umad_hdr *)umad_get_mad(buffer))->tid) == tid);
	}
	CHECK(poll(&(struct pollfd){fd, POLLIN, 0}, 1, 0) == 0);

	struct iovec piece = {buffer, umad_size() + MAD_SIZE};
	request(buffer, UMAD_CLASS_SUBN_LID_ROUTED, 1, 300);
	((struct ib_user_mad *)buffer)->timeout_ms = 1000;
	CHECK(writev(fd, &piece, 1) == (ssize_t)piece.iov_len && readv(fd, &piece, 1) == (ssize_t)piece.iov_len);
	CHECK(((struct umad_hdr *)umad_get_mad(buffer))->method == UMAD_METHOD_GET_RESP);

	request(buffer, UMAD_CLASS_SUBN_LID_ROUTED, 1, 400);
	CHECK(umad_unregister(fd, agent) == 0 && umad_send(fd, agent, buffer, MAD_SIZE, 0, 0) < 0 && errno == EIO);
	for (int i = 0; i < 32; i++)
		CHECK(umad_register(fd, UMAD_CLASS_SUBN_ADM, 2, 1, NULL) == i);
	CHECK(umad_register(fd, UMAD_CLASS_SUBN_ADM, 2, 1, NULL) < 0 && errno == ENOMEM);
}

SCENARIO(umad_carries_long_messages)
{
	enum { SIZE = 100001 };
	long methods[16 / sizeof(long)] = {1 << UMAD_METHOD_GET};
	uint8_t oui[3] = {0, 0x14, 5};
	int from = umad_open_port("hca0", 1), to = umad_open_port("hca1", 1), length = MAD_SIZE;
	int sender = umad_register_oui(from, VENDOR_CLASS, 1, oui, NULL), receiver = umad_register_oui(to, VENDOR_CLASS, 1, oui, methods);
	void *out = umad_alloc(1, umad_size() + SIZE), *in = umad_alloc(1, umad_size() + SIZE);
	struct umad_vendor_packet *m = (struct umad_vendor_packet *)request(out, VENDOR_CLASS, 3, 1);
	unsigned char *sent = umad_get_mad(out), *got = umad_get_mad(in);
	m->rmpp_hdr.rmpp_rtime_flags = UMAD_RMPP_FLAG_ACTIVE;
	memcpy(m->oui, oui, sizeof oui);
	for (int i = VENDOR_HEADER; i < SIZE; i++)
		sent[i] = (unsigned char)(i % 251);
	CHECK(umad_send(from, sender, out, SIZE, 0, 0) == 0);
	CHECK(umad_recv(to, in, &length, 5000) == -ENOSPC && length == SIZE);
	CHECK(umad_recv(to, in, &length, 5000) == receiver && !memcmp(sent + VENDOR_HEADER, got + VENDOR_HEADER, SIZE - VENDOR_HEADER));
}

static void ignore(int number)
{
	(void)number;
}

static void tick(suseconds_t microseconds)
{
	CHECK(sigaction(SIGALRM, &(struct sigaction){.sa_handler = ignore}, NULL) == 0);
	CHECK(setitimer(ITIMER_REAL, &(struct itimerval){{0, microseconds}, {0, microseconds}}, NULL) == 0);
}

SCENARIO(umad_survives_an_interval_timer)
{
	int fd = umad_open_port("hca0", 1), agent = umad_register(fd, UMAD_CLASS_SUBN_LID_ROUTED, 1, 0, NULL);
	void *buffer = umad_alloc(1, umad_size() + MAD_SIZE);
	tick(200);
	for (uint32_t tid = 5000; tid > 0; tid--)
		ask_the_switch(fd, agent, buffer, tid);
	/* A read that waits is interrupted, whether or not it is caught. */
	tick(20000);
	CHECK(fcntl(fd, F_SETFL, 0) == 0 && read(fd, buffer, 320) < 0 && errno == EINTR && read(fd, buffer, 300) < 0 && errno == EINTR);
}

static bool is_sm(void)
{
	umad_port_t port;
	CHECK(umad_get_port("hca1", 1, &port) == 0);
	return be32toh(port.capmask) & IBV_PORT_SM;
}

SCENARIO(issm_admits_one_at_a_time)
{
	const char *path = "/dev/infiniband/issm1";
	int status, fd = open(path, O_RDWR);
	CHECK(fd >= 0 && is_sm() && open(path, O_RDWR | O_NONBLOCK) < 0 && errno == EAGAIN);
	tick(200);
	CHECK(open(path, O_RDWR) < 0 && errno == EINTR);
	for (int i = 0; i < 200; i++) /* it has nothing to wait for */
		CHECK(close(fd) == 0 && (fd = open(path, O_RDWR)) >= 0 && !(fcntl(fd, F_GETFL) & O_NONBLOCK));
	tick(0);
	if (fork() == 0)
		_exit(close(fd) || open(path, O_RDWR) < 0 || !is_sm());
	CHECK(close(fd) == 0 && wait(&status) > 0 && status == 0);
	while (is_sm())
		;
}
