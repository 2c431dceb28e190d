/* Looking up hosts. A name server may take many seconds, which programs cut short with alarms, so
 * signals are blocked only for what /etc/hosts answers. Any other lookup is made again if one of its
 * calls was interrupted. */
#include <arpa/inet.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "sigmask.h"

/* What is looked up: a name, or else an address. */
struct key {
	int family; /* AF_UNSPEC for any */
	const char *name;
	const void *address;
};

/* parse_address returns the family of an address in text, or AF_UNSPEC if it is none. */
static int parse_address(const char *text, struct in6_addr *out)
{
	if (inet_pton(AF_INET, text, out) == 1)
		return AF_INET;
	return inet_pton(AF_INET6, text, out) == 1 ? AF_INET6 : AF_UNSPEC;
}

static bool is_numeric(const char *name)
{
	struct in6_addr address;
	return parse_address(name, &address) != AF_UNSPEC;
}

/* line_has takes a line of /etc/hosts apart, and reports whether it has the key. */
static bool line_has(char *line, struct key key)
{
	static const char spaces[] = " \t\r\n";
	line[strcspn(line, "#")] = '\0';
	char *rest;
	const char *word = strtok_r(line, spaces, &rest);
	struct in6_addr address;
	int family = word ? parse_address(word, &address) : AF_UNSPEC;
	if (family == AF_UNSPEC || (key.family != AF_UNSPEC && key.family != family))
		return false;
	if (!key.name) {
		size_t size = family == AF_INET ? sizeof(struct in_addr) : sizeof(struct in6_addr);
		return memcmp(&address, key.address, size) == 0;
	}
	while ((word = strtok_r(NULL, spaces, &rest)))
		if (strcasecmp(word, key.name) == 0)
			return true;
	return false;
}

static bool is_listed(struct key key)
{
	FILE *hosts = fopen("/etc/hosts", "rce");
	if (!hosts)
		return false;
	char *line = NULL;
	size_t room = 0;
	bool found = false;
	while (!found && getline(&line, &room, hosts) >= 0)
		found = line_has(line, key);
	free(line);
	fclose(hosts);
	return found;
}

/* is_local reports whether a lookup needs no name server. */
static bool is_local(struct key key)
{
	if (!key.name && !key.address)
		return true;
	return (key.name && is_numeric(key.name)) || is_listed(key);
}

typedef int getaddrinfo_function(const char *, const char *, const struct addrinfo *, struct addrinfo **);

/* preload_resolver has libc load the modules and the settings that it loads only once, and would go without
 * for ever if that were interrupted. A name with an empty label passes every module but cannot be
 * put in a query, and sorting the addresses of no name reads gai.conf. */
static void preload_resolver(void)
{
	static atomic_bool done;
	if (done)
		return;
	getaddrinfo_function *lookup = FIND_REAL("getaddrinfo", NULL);
	int host_error = h_errno;
	vb_signals blocked = vb_block_signals();
	struct addrinfo *found;
	if (lookup("no..name", NULL, NULL, &found) == 0)
		freeaddrinfo(found);
	if (lookup(NULL, "0", &(struct addrinfo){.ai_socktype = SOCK_DGRAM}, &found) == 0)
		freeaddrinfo(found);
	vb_unblock_signals(blocked);
	h_errno = host_error;
	done = true;
}

/* A lookup in progress. */
struct lookup {
	int errno_before;
	bool local; /* it needs no name server */
	vb_signals blocked;
	int64_t deadline; /* for another attempt */
};

static struct lookup begin_lookup(struct key key)
{
	/* A wait for a name server that a signal has interrupted leaves EINTR too, and may every time. */
	enum { RETRY_US = 1000000 };
	struct lookup l = {.errno_before = errno};
	l.local = is_local(key);
	if (l.local)
		l.blocked = vb_block_signals();
	else
		preload_resolver();
	l.deadline = vb_microseconds() + RETRY_US;
	errno = 0;
	return l;
}

/* should_retry reports whether to make another attempt, and otherwise ends the lookup. */
static bool should_retry(const struct lookup *l, bool failed)
{
	if (failed && errno == EINTR && !l->local && vb_microseconds() < l->deadline) {
		errno = 0;
		return true;
	}
	if (errno == 0)
		errno = l->errno_before;
	vb_unblock_signals(l->blocked);
	return false;
}

/* HOST_LOOKUP defines a hook. The expression failed may use its result, and its struct lookup l. */
#define HOST_LOOKUP(type, name, parameters, arguments, key, failed) \
	HOOK(type, name, parameters) \
	{ \
		struct lookup l = begin_lookup(key); \
		type result; \
		do \
			result = REAL(name) arguments; \
		while (should_retry(&l, failed)); \
		return result; \
	}

static struct key by_name(const char *name, int family)
{
	return (struct key){.family = family, .name = name};
}

static struct key by_hints(const char *name, const struct addrinfo *hints)
{
	if (!hints)
		return by_name(name, AF_UNSPEC);
	return by_name(hints->ai_flags & AI_NUMERICHOST ? NULL : name, hints->ai_family);
}

/* by_address gives the empty key for an address that libc refuses. */
static struct key by_address(const void *address, socklen_t size, int family)
{
	bool valid = (family == AF_INET && size >= sizeof(struct in_addr)) ||
		     (family == AF_INET6 && size >= sizeof(struct in6_addr));
	return (struct key){.family = family, .address = valid ? address : NULL};
}

static struct key by_socket_address(const struct sockaddr *address, socklen_t size)
{
	if (!address || size < sizeof(struct sockaddr_in))
		return (struct key){0};
	const struct sockaddr_in *v4 = (const void *)address;
	const struct sockaddr_in6 *v6 = (const void *)address;
	if (address->sa_family == AF_INET6 && size >= sizeof(struct sockaddr_in6))
		return by_address(&v6->sin6_addr, sizeof v6->sin6_addr, AF_INET6);
	return by_address(&v4->sin_addr, sizeof v4->sin_addr, address->sa_family);
}

HOST_LOOKUP(int, getaddrinfo,
	    (const char *name, const char *service, const struct addrinfo *hints, struct addrinfo **found),
	    (name, service, hints, found), by_hints(name, hints), result != 0)

/* Where it finds no name, this one gives the address. */
HOST_LOOKUP(int, getnameinfo,
	    (const struct sockaddr *address, socklen_t size, char *host, socklen_t host_room, char *service,
	     socklen_t service_room, int flags),
	    (address, size, host, host_room, service, service_room, flags),
	    by_socket_address(host && host_room && !(flags & NI_NUMERICHOST) ? address : NULL, size),
	    result != 0 || (!l.local && is_numeric(host)))

HOST_LOOKUP(struct hostent *, gethostbyname, (const char *name), (name), by_name(name, AF_INET), !result)
HOST_LOOKUP(struct hostent *, gethostbyname2, (const char *name, int family), (name, family), by_name(name, family),
	    !result)
HOST_LOOKUP(struct hostent *, gethostbyaddr, (const void *address, socklen_t size, int family), (address, size, family),
	    by_address(address, size, family), !result)

/* What the reentrant ones take after their keys. */
#define OUTPUT_PARAMETERS struct hostent *to, char *room, size_t room_size, struct hostent **found, int *error
#define OUTPUT_ARGUMENTS to, room, room_size, found, error

HOST_LOOKUP(int, gethostbyname_r, (const char *name, OUTPUT_PARAMETERS), (name, OUTPUT_ARGUMENTS),
	    by_name(name, AF_INET), !*found)
HOST_LOOKUP(int, gethostbyname2_r, (const char *name, int family, OUTPUT_PARAMETERS), (name, family, OUTPUT_ARGUMENTS),
	    by_name(name, family), !*found)
HOST_LOOKUP(int, gethostbyaddr_r, (const void *address, socklen_t size, int family, OUTPUT_PARAMETERS),
	    (address, size, family, OUTPUT_ARGUMENTS), by_address(address, size, family), !*found)

MASKED(struct hostent *, gethostent, (void), ())
MASKED(int, gethostent_r, (OUTPUT_PARAMETERS), (OUTPUT_ARGUMENTS))
MASKED_VOID(sethostent, (int stay_open), (stay_open))
MASKED_VOID(endhostent, (void), ())
MASKED(int, __res_init, (void), ())
