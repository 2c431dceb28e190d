/* The databases of nsswitch.conf, but for that of hosts. */
#include <aliases.h>
#include <grp.h>
#include <gshadow.h>
#include <net/ethernet.h>
#include <netdb.h>
#include <pwd.h>
#include <shadow.h>

#include "hold.h"

#define LIST(...) __VA_ARGS__

/* LOOKUP is a function that finds an entry by its keys, and the reentrant one beside it. */
#define LOOKUP(entry, name, keys, arguments) \
	QUIET(struct entry *, name, keys, arguments) \
	QUIET(int, name##_r, (LIST keys, struct entry *to, char *room, size_t size, struct entry **found), \
	      (LIST arguments, to, room, size, found))

/* NEXT_ENTRY is the same for a function that goes through a database. */
#define NEXT_ENTRY(entry, name) \
	QUIET(struct entry *, name, (void), ()) \
	QUIET(int, name##_r, (struct entry *to, char *room, size_t size, struct entry **found), (to, room, size, found))

LOOKUP(passwd, getpwnam, (const char *name), (name))
LOOKUP(passwd, getpwuid, (uid_t id), (id))
NEXT_ENTRY(passwd, getpwent)
QUIET_VOID(setpwent, (void), ())
QUIET_VOID(endpwent, (void), ())

LOOKUP(group, getgrnam, (const char *name), (name))
LOOKUP(group, getgrgid, (gid_t id), (id))
NEXT_ENTRY(group, getgrent)
QUIET_VOID(setgrent, (void), ())
QUIET_VOID(endgrent, (void), ())
QUIET(int, initgroups, (const char *user, gid_t group), (user, group))
QUIET(int, getgrouplist, (const char *user, gid_t group, gid_t *out, int *count), (user, group, out, count))

LOOKUP(spwd, getspnam, (const char *name), (name))
NEXT_ENTRY(spwd, getspent)
QUIET_VOID(setspent, (void), ())
QUIET_VOID(endspent, (void), ())

LOOKUP(sgrp, getsgnam, (const char *name), (name))
NEXT_ENTRY(sgrp, getsgent)
QUIET_VOID(setsgent, (void), ())
QUIET_VOID(endsgent, (void), ())

LOOKUP(servent, getservbyname, (const char *name, const char *protocol), (name, protocol))
LOOKUP(servent, getservbyport, (int port, const char *protocol), (port, protocol))
NEXT_ENTRY(servent, getservent)
QUIET_VOID(setservent, (int stay_open), (stay_open))
QUIET_VOID(endservent, (void), ())

LOOKUP(protoent, getprotobyname, (const char *name), (name))
LOOKUP(protoent, getprotobynumber, (int number), (number))
NEXT_ENTRY(protoent, getprotoent)
QUIET_VOID(setprotoent, (int stay_open), (stay_open))
QUIET_VOID(endprotoent, (void), ())

LOOKUP(rpcent, getrpcbyname, (const char *name), (name))
LOOKUP(rpcent, getrpcbynumber, (int number), (number))
NEXT_ENTRY(rpcent, getrpcent)
QUIET_VOID(setrpcent, (int stay_open), (stay_open))
QUIET_VOID(endrpcent, (void), ())

LOOKUP(aliasent, getaliasbyname, (const char *name), (name))
NEXT_ENTRY(aliasent, getaliasent)
QUIET_VOID(setaliasent, (void), ())
QUIET_VOID(endaliasent, (void), ())

QUIET(struct netent *, getnetbyname, (const char *name), (name))
QUIET(struct netent *, getnetbyaddr, (uint32_t network, int family), (network, family))
QUIET(struct netent *, getnetent, (void), ())
QUIET_VOID(setnetent, (int stay_open), (stay_open))
QUIET_VOID(endnetent, (void), ())

QUIET(int, setnetgrent, (const char *group), (group))
QUIET(int, getnetgrent, (char **host, char **user, char **domain), (host, user, domain))
QUIET(int, innetgr, (const char *group, const char *host, const char *user, const char *domain),
      (group, host, user, domain))

QUIET(int, ether_hostton, (const char *name, struct ether_addr *out), (name, out))
QUIET(int, ether_ntohost, (char *out, const struct ether_addr *address), (out, address))

QUIET(char *, getusershell, (void), ())
QUIET_VOID(setusershell, (void), ())
