/* The working directory. In a served one, the kernel knows only the engine's copy of it. */
#include <string.h>

#include "libc.h"

/* as_served cuts a path in such a copy down to the one that it stands for. */
static char *as_served(char *path)
{
	const char *copies = path ? strstr(path, VB_BACKING_NAME) : NULL;
	const char *host = copies ? strchr(copies + 1, '/') : NULL;
	const char *served = host ? strchr(host + 1, '/') : NULL;
	if (served)
		memmove(path, served, strlen(served) + 1);
	return path;
}

HOOK(char *, getcwd, (char *out, size_t room))
{
	return as_served(REAL(getcwd)(out, room));
}

HOOK(char *, __getcwd_chk, (char *out, size_t room, size_t true_room))
{
	return as_served(REAL(__getcwd_chk)(out, room, true_room));
}
