/* The databases of nsswitch.conf, but for that of hosts. Signals are blocked during their lookups; see
 * sigmask.h. */
#include <aliases.h>
#include <grp.h>
#include <gshadow.h>
#include <net/ethernet.h>
#include <netdb.h>
#include <pwd.h>
#include <shadow.h>

#include "sigmask.h"

#define LIST(...) __VA_ARGS__

/* LOOKUP is a function that finds an entry by its keys, and the reentrant one beside it. */
#define LOOKUP(entry, name, keys, arguments) \
	MASKED(struct entry *, name, keys, arguments) \
	MASKED(int, name##_r, (LIST keys, struct entry *to, char *room, size_t size, struct entry **found), \
	       (LIST arguments, to, room, size, found))

/* NEXT_ENTRY is the same for a function that goes through a database. */
#define NEXT_ENTRY(entry, name) \
	MASKED(struct entry *, name, (void), ()) \
	MASKED(int, name##_r, (struct entry *to, char *room, size_t size, struct entry **found), \
	       (to, room, size, found))

LOOKUP(passwd, getpwnam, (const char *name), (name))
LOOKUP(passwd, getpwuid, (uid_t id), (id))
NEXT_ENTRY(passwd, getpwent)
MASKED_VOID(setpwent, (void), ())
MASKED_VOID(endpwent, (void), ())

LOOKUP(group, getgrnam, (const char *name), (name))
LOOKUP(group, getgrgid, (gid_t id), (id))
NEXT_ENTRY(group, getgrent)
MASKED_VOID(setgrent, (void), ())
MASKED_VOID(endgrent, (void), ())
MASKED(int, initgroups, (const char *user, gid_t group), (user, group))
MASKED(int, getgrouplist, (const char *user, gid_t group, gid_t *out, int *count), (user, group, out, count))

LOOKUP(spwd, getspnam, (const char *name), (name))
NEXT_ENTRY(spwd, getspent)
MASKED_VOID(setspent, (void), ())
MASKED_VOID(endspent, (void), ())

LOOKUP(sgrp, getsgnam, (const char *name), (name))
NEXT_ENTRY(sgrp, getsgent)
MASKED_VOID(setsgent, (void), ())
MASKED_VOID(endsgent, (void), ())

LOOKUP(servent, getservbyname, (const char *name, const char *protocol), (name, protocol))
LOOKUP(servent, getservbyport, (int port, const char *protocol), (port, protocol))
NEXT_ENTRY(servent, getservent)
MASKED_VOID(setservent, (int stay_open), (stay_open))
MASKED_VOID(endservent, (void), ())

LOOKUP(protoent, getprotobyname, (const char *name), (name))
LOOKUP(protoent, getprotobynumber, (int number), (number))
NEXT_ENTRY(protoent, getprotoent)
MASKED_VOID(setprotoent, (int stay_open), (stay_open))
MASKED_VOID(endprotoent, (void), ())

LOOKUP(rpcent, getrpcbyname, (const char *name), (name))
LOOKUP(rpcent, getrpcbynumber, (int number), (number))
NEXT_ENTRY(rpcent, getrpcent)
MASKED_VOID(setrpcent, (int stay_open), (stay_open))
MASKED_VOID(endrpcent, (void), ())

LOOKUP(aliasent, getaliasbyname, (const char *name), (name))
NEXT_ENTRY(aliasent, getaliasent)
MASKED_VOID(setaliasent, (void), ())
MASKED_VOID(endaliasent, (void), ())

MASKED(struct netent *, getnetbyname, (const char *name), (name))
MASKED(struct netent *, getnetbyaddr, (uint32_t network, int family), (network, family))
MASKED(struct netent *, getnetent, (void), ())
MASKED_VOID(setnetent, (int stay_open), (stay_open))
MASKED_VOID(endnetent, (void), ())

MASKED(int, setnetgrent, (const char *group), (group))
MASKED(int, getnetgrent, (char **host, char **user, char **domain), (host, user, domain))
MASKED(int, innetgr, (const char *group, const char *host, const char *user, const char *domain),
       (group, host, user, domain))

MASKED(int, ether_hostton, (const char *name, struct ether_addr *out), (name, out))
MASKED(int, ether_ntohost, (char *out, const struct ether_addr *address), (out, address))

MASKED(char *, getusershell, (void), ())
MASKED_VOID(setusershell, (void), ())
