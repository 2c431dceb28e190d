/* Sends and receives: those of RDMA's netlink sockets, which the engine answers, those of route
 * netlink, which it rewrites, and those of other sockets whose numbers the filter would catch. */
#include <linux/netlink.h>
#include <string.h>
#include <sys/socket.h>

#include "device.h"
#include "libc.h"
#include "sigmask.h"
#include "table.h"

struct if_nameindex;
struct ifaddrs;

/* These make a socket of route netlink inside libc. */
MASKED_IF(vb_shows_ipoib(), int, getifaddrs, (struct ifaddrs **found), (found))
MASKED_IF(vb_shows_ipoib(), struct if_nameindex *, if_nameindex, (void), ())

/* route_socket makes a real socket of route netlink, and marks it for the engine. */
static vb_result route_socket(int type)
{
	vb_result fd = SYSCALL(socket, AF_NETLINK, type, NETLINK_ROUTE, 0, 0, VB_PASS);
	if (fd >= 0)
		vb_set_kind((int)fd, SYSCALL(fchmod, fd, VB_ROUTE) == 0 ? VB_ROUTE : VB_ORDINARY);
	return fd;
}

HOOK(int, socket, (int domain, int type, int protocol))
{
	vb_result result;
	if (domain == AF_NETLINK && protocol == NETLINK_ROUTE && vb_shows_ipoib())
		return (int)vb_return(route_socket(type));
	if (domain != AF_NETLINK || protocol != NETLINK_RDMA)
		return REAL(socket)(domain, type, protocol);
	do
		result = SYSCALL(socket, domain, type, protocol, 0, 0, VB_CATCH);
	while (result == -EINTR);
	if (result >= 0)
		vb_set_kind((int)result, VB_NETLINK);
	return (int)vb_return(result);
}

/* is_of_kind does not trust the table, since libc or a bare system call may have closed the socket. */
static bool is_of_kind(int fd, enum vb_kind kind)
{
	if (vb_kind(fd) != kind)
		return false;
	if (vb_stat_kind(fd) == kind)
		return true;
	vb_set_kind(fd, VB_UNKNOWN);
	return false;
}

static bool needs_marker(int fd)
{
	enum vb_kind kind = vb_kind(fd);
	return kind == VB_NETLINK || kind == VB_ROUTE || vb_is_reserved(fd);
}

HOOK(ssize_t, sendmsg, (int fd, const struct msghdr *message, int flags))
{
	if (!needs_marker(fd))
		return REAL(sendmsg)(fd, message, flags);
	vb_marker marker = is_of_kind(fd, VB_NETLINK) || is_of_kind(fd, VB_ROUTE) ? VB_CATCH : VB_PASS;
	vb_result result;
	do
		result = vb_cancellable(SYS_sendmsg, fd, (long)message, flags, 0, 0, marker);
	while (result == -EINTR && marker == VB_CATCH);
	return vb_return(result);
}

/* sendto and recvfrom have six arguments, which leaves no room for a marker. */
HOOK(ssize_t, sendto, (int fd, const void *data, size_t size, int flags, const void *to, socklen_t to_size))
{
	if (!needs_marker(fd))
		return REAL(sendto)(fd, data, size, flags, to, to_size);
	struct iovec piece = {(void *)data, size};
	struct msghdr message = {.msg_name = (void *)to, .msg_namelen = to_size, .msg_iov = &piece, .msg_iovlen = 1};
	return hook_sendmsg(fd, &message, flags);
}

HOOK(ssize_t, send, (int fd, const void *data, size_t size, int flags))
{
	return needs_marker(fd) ? hook_sendto(fd, data, size, flags, NULL, 0) : REAL(send)(fd, data, size, flags);
}

/* note_received has the descriptors that came with a message examined afresh. */
static void note_received(struct msghdr *message)
{
	for (struct cmsghdr *c = CMSG_FIRSTHDR(message); c; c = CMSG_NXTHDR(message, c)) {
		if (c->cmsg_level != SOL_SOCKET || c->cmsg_type != SCM_RIGHTS)
			continue;
		for (size_t at = 0; CMSG_LEN(at + sizeof(int)) <= c->cmsg_len; at += sizeof(int)) {
			int fd;
			memcpy(&fd, CMSG_DATA(c) + at, sizeof fd);
			vb_set_kind(fd, VB_UNKNOWN);
		}
	}
}

/* receive_reply has the engine's reply seem to come from the kernel, whose port id is 0. */
static ssize_t receive_reply(int fd, struct msghdr *message, int flags)
{
	socklen_t room = message && message->msg_name ? message->msg_namelen : 0;
	vb_result result = vb_cancellable(SYS_recvmsg, fd, (long)message, flags, 0, 0, VB_PASS);
	if (result >= 0 && room >= sizeof(struct sockaddr_nl))
		((struct sockaddr_nl *)message->msg_name)->nl_pid = 0;
	return vb_return(result);
}

/* receive_rewritten has the engine receive from route netlink. Any wait for a datagram is in the
 * kernel, where signals and time-outs work as ever. */
static vb_result receive_rewritten(int fd, struct msghdr *message, int flags)
{
	for (;;) {
		vb_result result = SYSCALL(recvmsg, fd, message, flags | MSG_DONTWAIT, 0, 0, VB_CATCH);
		if (result == -EINTR)
			continue;
		if (result != -EAGAIN || flags & MSG_DONTWAIT)
			return result;
		struct msghdr nothing = {0};
		result = vb_cancellable(SYS_recvmsg, fd, (long)&nothing, MSG_PEEK, 0, 0, VB_PASS);
		if (result < 0)
			return result;
	}
}

HOOK(ssize_t, recvmsg, (int fd, struct msghdr *message, int flags))
{
	ssize_t result;
	if (is_of_kind(fd, VB_NETLINK))
		return receive_reply(fd, message, flags);
	if (is_of_kind(fd, VB_ROUTE))
		return vb_return(receive_rewritten(fd, message, flags));
	if (vb_is_reserved(fd))
		result = vb_return(vb_cancellable(SYS_recvmsg, fd, (long)message, flags, 0, 0, VB_PASS));
	else
		result = REAL(recvmsg)(fd, message, flags);
	if (result >= 0)
		note_received(message);
	return result;
}

HOOK(ssize_t, recvfrom, (int fd, void *data, size_t size, int flags, void *from, socklen_t *from_size))
{
	bool may_be_caught = from ? from_size != NULL : vb_shows_ipoib();
	if (!may_be_caught || !needs_marker(fd))
		return REAL(recvfrom)(fd, data, size, flags, from, from_size);
	struct iovec piece = {data, size};
	struct msghdr message = {.msg_name = from, .msg_iov = &piece, .msg_iovlen = 1};
	if (from)
		message.msg_namelen = *from_size;
	ssize_t result = hook_recvmsg(fd, &message, flags);
	if (result >= 0 && from)
		*from_size = message.msg_namelen;
	return result;
}

HOOK(ssize_t, __recvfrom_chk,
     (int fd, void *data, size_t size, size_t room, int flags, void *from, socklen_t *from_size))
{
	if (size > room)
		return REAL(__recvfrom_chk)(fd, data, size, room, flags, from, from_size);
	return hook_recvfrom(fd, data, size, flags, from, from_size);
}

HOOK(ssize_t, recv, (int fd, void *data, size_t size, int flags))
{
	if (vb_shows_ipoib() && needs_marker(fd))
		return hook_recvfrom(fd, data, size, flags, NULL, NULL);
	return REAL(recv)(fd, data, size, flags);
}

HOOK(ssize_t, __recv_chk, (int fd, void *data, size_t size, size_t room, int flags))
{
	return size <= room ? hook_recv(fd, data, size, flags) : REAL(__recv_chk)(fd, data, size, room, flags);
}
