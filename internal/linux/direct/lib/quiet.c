/* Holding signals back during the functions of libc that make caught calls themselves. */
#include <signal.h>
#include <stdint.h>
#include <sys/types.h>

#include "libc.h"

typedef uint64_t signal_mask;
#define BIT(signal) ((signal_mask)1 << ((signal) - 1))

/* The signals that arrive in the ordinary course of a program, with the
 * real-time ones that libc does not keep for itself. Those that end a program
 * are not among them, so a long call can still be broken off. */
#define ROUTINE \
	(BIT(SIGCHLD) | BIT(SIGALRM) | BIT(SIGVTALRM) | BIT(SIGPROF) | BIT(SIGIO) | BIT(SIGURG) | BIT(SIGWINCH) | \
	 BIT(SIGUSR1) | BIT(SIGUSR2) | ~(BIT(34) - 1))

/* QUIET holds those signals back during a function that makes calls on paths
 * inside libc, where they cannot be made again one by one. */
#define QUIET(type, name, parameters, arguments) \
	HOOK(type, name, parameters) \
	{ \
		signal_mask routine = ROUTINE, old; \
		SYSCALL(rt_sigprocmask, SIG_BLOCK, &routine, &old, sizeof old); \
		type result = NEXT(name) arguments; \
		int error = errno; \
		SYSCALL(rt_sigprocmask, SIG_SETMASK, &old, NULL, sizeof old); \
		errno = error; \
		return result; \
	}

QUIET(int, glob, (const char *pattern, int flags, void *on_error, void *out), (pattern, flags, on_error, out))
QUIET(int, scandir, (const char *path, void *out, void *choose, void *compare), (path, out, choose, compare))
QUIET(ssize_t, __readlink_chk, (const char *path, char *out, size_t size, size_t room), (path, out, size, room))
QUIET(void *, freopen, (const char *path, const char *mode, void *file), (path, mode, file))
QUIET(char *, setlocale, (int category, const char *name), (category, name))
QUIET(void *, newlocale, (int categories, const char *name, void *base), (categories, name, base))
QUIET(void *, getpwnam, (const char *name), (name))
QUIET(void *, getgrnam, (const char *name), (name))
QUIET(void *, getpwuid, (uid_t id), (id))
QUIET(void *, getgrgid, (gid_t id), (id))
#define LOOKUP(name, type) \
	QUIET(int, name, (type key, void *entry, char *room, size_t size, void *out), (key, entry, room, size, out))
LOOKUP(getpwnam_r, const char *)
LOOKUP(getgrnam_r, const char *)
LOOKUP(getpwuid_r, uid_t)
LOOKUP(getgrgid_r, gid_t)
ALIAS(glob64, glob);
ALIAS(scandir64, scandir);
ALIAS(freopen64, freopen);
