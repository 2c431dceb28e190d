/* Asking for the host's name, which the engine answers. */
#include <sys/utsname.h>

#include "sigmask.h"

HOOK(int, uname, (struct utsname *name))
{
	vb_result result;
	do
		result = SYSCALL(uname, name);
	while (result == -EINTR);
	return (int)vb_return(result);
}

/* These call uname within libc. */
MASKED(int, gethostname, (char *name, size_t room), (name, room))
MASKED(int, __gethostname_chk, (char *name, size_t room, size_t true_room), (name, room, true_room))
MASKED(int, getdomainname, (char *name, size_t room), (name, room))
MASKED(int, __getdomainname_chk, (char *name, size_t room, size_t true_room), (name, room, true_room))
MASKED(long, gethostid, (void), ())
MASKED(int, sethostname, (const char *name, size_t length), (name, length))
