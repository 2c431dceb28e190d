/* Route netlink and the ioctls on interfaces, with --netns. */
#include <ifaddrs.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <netpacket/packet.h>
#include <stddef.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/time.h>

#include "rig.h"

#define ADDRESS_SIZE 20
#define GID_OFFSET 4

static const unsigned char link_local_prefix[] = {0xfe, 0x80, 0, 0, 0, 0, 0, 0};

static bool has_flags_of_ipoib(unsigned flags)
{
	return (flags & (IFF_BROADCAST | IFF_POINTOPOINT | IFF_NOARP)) == IFF_BROADCAST;
}

static void check_getifaddrs(void)
{
	struct ifaddrs *all;
	int found = 0;
	CHECK(getifaddrs(&all) == 0);
	for (struct ifaddrs *i = all; i; i = i->ifa_next) {
		if (strcmp(i->ifa_name, "ib0") != 0 || i->ifa_addr->sa_family != AF_PACKET)
			continue;
		const struct sockaddr_ll *link = (const void *)i->ifa_addr;
		const unsigned char *address = (const unsigned char *)link + offsetof(struct sockaddr_ll, sll_addr);
		CHECK(link->sll_hatype == ARPHRD_INFINIBAND && link->sll_halen == ADDRESS_SIZE);
		CHECK(memcmp(address + GID_OFFSET, link_local_prefix, sizeof link_local_prefix) == 0);
		CHECK(has_flags_of_ipoib(i->ifa_flags));
		found++;
	}
	CHECK(found == 1);
	freeifaddrs(all);
}

static void check_ioctls(int fd)
{
	struct ifreq request = {.ifr_name = "ib0"};
	CHECK(ioctl(fd, SIOCGIFHWADDR, &request) == 0 && request.ifr_hwaddr.sa_family == ARPHRD_INFINIBAND);
	CHECK(memcmp(request.ifr_hwaddr.sa_data + GID_OFFSET, link_local_prefix, sizeof link_local_prefix) == 0);
	CHECK(ioctl(fd, SIOCGIFFLAGS, &request) == 0 && has_flags_of_ipoib((unsigned short)request.ifr_flags));
	strcpy(request.ifr_name, "lo");
	CHECK(ioctl(fd, SIOCGIFHWADDR, &request) == 0 && request.ifr_hwaddr.sa_family == ARPHRD_LOOPBACK);
	strcpy(request.ifr_name, "none");
	CHECK(ioctl(fd, SIOCGIFHWADDR, &request) < 0 && errno == ENODEV);
	CHECK(ioctl(fd, SIOCGIFHWADDR, NULL) < 0 && errno == EFAULT);
}

SCENARIO(libc_shows_infiniband)
{
	check_getifaddrs();
	check_ioctls(socket(AF_INET, SOCK_DGRAM, 0));
}

/* This one needs the preloaded library. */
SCENARIO(signals_do_not_fail_the_listing_of_interfaces)
{
	int fd = socket(AF_INET, SOCK_DGRAM, 0);
	count_signal(SIGALRM, 0);
	start_interval_timer(200);
	for (int i = 0; i < 100; i++) {
		check_getifaddrs();
		check_ioctls(fd);
	}
	start_interval_timer(0);
}

struct link_message {
	struct nlmsghdr header;
	struct ifinfomsg link;
};

union reply {
	struct link_message start;
	unsigned char bytes[8192];
};

static void ask_for_ib0(int fd)
{
	struct link_message request = {
		.header = {.nlmsg_len = sizeof request, .nlmsg_type = RTM_GETLINK, .nlmsg_flags = NLM_F_REQUEST},
		.link.ifi_index = (int)if_nametoindex("ib0"),
	};
	CHECK(write(fd, &request, sizeof request) == sizeof request);
}

static bool is_whole_ib0(const union reply *r, ssize_t size)
{
	return size > 0 && size == r->start.header.nlmsg_len && r->start.link.ifi_type == ARPHRD_INFINIBAND;
}

SCENARIO(route_netlink_peeks_and_truncates)
{
	int fd = socket(AF_NETLINK, SOCK_RAW, NETLINK_ROUTE);
	union reply peeked;
	union reply got;
	ask_for_ib0(fd);
	ssize_t size = recv(fd, NULL, 0, MSG_PEEK | MSG_TRUNC);
	CHECK(recv(fd, &peeked, sizeof peeked, MSG_PEEK) == size && is_whole_ib0(&peeked, size));
	CHECK(read(fd, &got, sizeof got) == size && memcmp(&got, &peeked, (size_t)size) == 0);
	CHECK(recv(fd, &got, sizeof got, MSG_DONTWAIT) < 0 && errno == EAGAIN);

	/* In pieces, with the sender and a control message, through a duplicate. */
	int on = 1;
	CHECK(setsockopt(fd, SOL_NETLINK, NETLINK_PKTINFO, &on, sizeof on) == 0);
	struct sockaddr_nl from = {.nl_pid = 1};
	struct cmsghdr control[4];
	struct iovec pieces[] = {{got.bytes, 5}, {got.bytes + 5, sizeof got - 5}};
	struct msghdr message = {&from, sizeof from, pieces, LENGTH_OF(pieces), control, sizeof control, -1};
	memset(&got, 0, sizeof got);
	ask_for_ib0(fd);
	CHECK(is_whole_ib0(&got, recvmsg(dup(fd), &message, 0)) && message.msg_flags == 0);
	CHECK(from.nl_family == AF_NETLINK && from.nl_pid == 0 && message.msg_namelen == sizeof from);
	CHECK(message.msg_controllen == CMSG_SPACE(sizeof(struct nl_pktinfo)) && control->cmsg_type == NETLINK_PKTINFO);

	/* What does not fit is lost. */
	message.msg_iovlen = 1;
	message.msg_controllen = 0;
	ask_for_ib0(fd);
	CHECK(recvmsg(fd, &message, 0) == 5 && message.msg_flags == (MSG_TRUNC | MSG_CTRUNC));
	CHECK(!is_readable(fd));

	ask_for_ib0(fd);
	void *forbidden = mmap(NULL, sizeof got, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	CHECK(recv(fd, forbidden, sizeof got, 0) < 0 && errno == EFAULT);
}

static void *ask_after_a_signal(void *fd)
{
	for (int seen = signals_counted; signals_counted < seen + 2;)
		usleep(1000);
	ask_for_ib0(*(int *)fd);
	return NULL;
}

SCENARIO(route_netlink_waits_as_on_linux)
{
	int fd = socket(AF_NETLINK, SOCK_RAW, NETLINK_ROUTE);
	union reply got;
	count_signal(SIGALRM, 0);
	start_interval_timer(20000);
	CHECK(recv(fd, &got, sizeof got, 0) < 0 && errno == EINTR);

	pthread_t asker;
	count_signal(SIGALRM, SA_RESTART);
	CHECK(pthread_create(&asker, NULL, ask_after_a_signal, &fd) == 0);
	CHECK(is_whole_ib0(&got, recv(fd, &got, sizeof got, 0)));
	CHECK(pthread_join(asker, NULL) == 0);
	start_interval_timer(0);

	struct timeval limit = {.tv_usec = 20000};
	CHECK(setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit) == 0);
	CHECK(recv(fd, &got, sizeof got, 0) < 0 && errno == EAGAIN);
}

/* This one is run without CAP_NET_ADMIN. */
SCENARIO(route_netlink_keeps_to_the_senders_privilege)
{
	int fd = socket(AF_NETLINK, SOCK_RAW, NETLINK_ROUTE);
	struct link_message request = {
		.header = {.nlmsg_len = sizeof request, .nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK},
		.link = {.ifi_index = (int)if_nametoindex("ib0"), .ifi_change = IFF_UP},
	};
	const uint16_t types[] = {RTM_NEWLINK, RTM_DELLINK};
	for (size_t i = 0; i < LENGTH_OF(types); i++) {
		union reply got;
		request.header.nlmsg_type = types[i];
		CHECK(send(fd, &request, sizeof request, 0) == sizeof request);
		CHECK(recv(fd, &got, sizeof got, 0) > 0);
		CHECK(((struct nlmsgerr *)NLMSG_DATA(&got))->error == -EPERM);
	}
}
