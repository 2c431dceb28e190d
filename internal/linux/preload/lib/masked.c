/* The functions of libc that make caught calls themselves, end soon, and call nothing back. Signals
 * can simply be blocked while they run; see sigmask.h. */
#include <fcntl.h>
#include <iconv.h>
#include <langinfo.h>
#include <locale.h>
#include <nl_types.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>
#include <wordexp.h>

#include "sigmask.h"
#include "table.h"

struct termios;
struct winsize;

/* Files */

/* Opening a FIFO can wait, and then a signal is meant to interrupt it. */
static bool can_wait(const char *path)
{
	int error = errno;
	struct stat st;
	bool waits = path && stat(path, &st) == 0 && S_ISFIFO(st.st_mode);
	errno = error;
	return waits;
}

MASKED_IF(!can_wait(path), FILE *, freopen, (const char *path, const char *mode, FILE *file), (path, mode, file))
MASKED_IF(!can_wait(path), FILE *, setmntent, (const char *path, const char *mode), (path, mode))
MASKED(FILE *, tmpfile, (void), ())
MASKED(char *, tmpnam, (char *out), (out))
MASKED(char *, tmpnam_r, (char *out), (out))
MASKED(char *, tempnam, (const char *dir, const char *prefix), (dir, prefix))
MASKED(char *, get_current_dir_name, (void), ())
MASKED(key_t, ftok, (const char *path, int project), (path, project))
MASKED(long, pathconf, (const char *path, int name), (path, name))
MASKED(long, fpathconf, (int fd, int name), (fd, name))
MASKED(int, lchmod, (const char *path, mode_t mode), (path, mode))
MASKED_IF(flags != 0 || vb_machine_has_adapter(), int, fchmodat,
	  (int dir, const char *path, mode_t mode, int flags), (dir, path, mode, flags))
MASKED(int, shm_open, (const char *name, int flags, mode_t mode), (name, flags, mode))
/* The last two parameters are variadic, which on both architectures are passed like any other. */
MASKED(sem_t *, sem_open, (const char *name, int flags, mode_t mode, unsigned value), (name, flags, mode, value))
ALIAS(freopen64, freopen);
ALIAS(tmpfile64, tmpfile);

HOOK(int, creat, (const char *path, mode_t mode))
{
	return open(path, O_WRONLY | O_CREAT | O_TRUNC, mode);
}
ALIAS(creat64, creat);

/* With too little room, libc's own ends the program. */
HOOK(ssize_t, __readlink_chk, (const char *path, char *out, size_t size, size_t room))
{
	return size <= room ? readlink(path, out, size) : REAL(__readlink_chk)(path, out, size, room);
}

HOOK(ssize_t, __readlinkat_chk, (int dir, const char *path, char *out, size_t size, size_t room))
{
	return size <= room ? readlinkat(dir, path, out, size) : REAL(__readlinkat_chk)(dir, path, out, size, room);
}

/* A command that is substituted would inherit the mask, and may run for long. */
static bool runs_commands(const char *words, int flags)
{
	return !(flags & WRDE_NOCMD) && (strchr(words, '`') || strstr(words, "$("));
}

MASKED_IF(!runs_commands(words, flags), int, wordexp, (const char *words, wordexp_t *out, int flags),
	  (words, out, flags))

/* Terminals and sessions. Those that fork return in the child too, which so unblocks its signals. */

MASKED(char *, ttyname, (int fd), (fd))
MASKED(int, ttyname_r, (int fd, char *out, size_t size), (fd, out, size))
MASKED(int, __ttyname_r_chk, (int fd, char *out, size_t size, size_t room), (fd, out, size, room))
MASKED(int, getpt, (void), ())
MASKED(int, posix_openpt, (int flags), (flags))
MASKED(int, grantpt, (int fd), (fd))
MASKED(char *, ptsname, (int fd), (fd))
MASKED(int, ptsname_r, (int fd, char *out, size_t size), (fd, out, size))
MASKED(int, __ptsname_r_chk, (int fd, char *out, size_t size, size_t room), (fd, out, size, room))
MASKED(int, openpty, (int *master, int *slave, char *name, const struct termios *modes, const struct winsize *size),
       (master, slave, name, modes, size))
MASKED(pid_t, forkpty, (int *master, char *name, const struct termios *modes, const struct winsize *size),
       (master, name, modes, size))
MASKED(int, daemon, (int stay_in_dir, int keep_files), (stay_in_dir, keep_files))
MASKED(char *, getlogin, (void), ())
MASKED(int, getlogin_r, (char *out, size_t size), (out, size))
MASKED(int, __getlogin_r_chk, (char *out, size_t size, size_t room), (out, size, room))
MASKED(char *, cuserid, (char *out), (out))
MASKED_VOID(setutent, (void), ())
MASKED_VOID(setutxent, (void), ())
MASKED(void *, getutent, (void), ())
MASKED(void *, getutxent, (void), ())
MASKED(void *, getutid, (const void *wanted), (wanted))
MASKED(void *, getutxid, (const void *wanted), (wanted))
MASKED(void *, getutline, (const void *wanted), (wanted))
MASKED(void *, getutxline, (const void *wanted), (wanted))

/* Locales */

MASKED_IF(name != NULL, char *, setlocale, (int category, const char *name), (category, name))
MASKED(locale_t, newlocale, (int categories, const char *name, locale_t base), (categories, name, base))
MASKED(iconv_t, iconv_open, (const char *to, const char *from), (to, from))
MASKED(nl_catd, catopen, (const char *name, int flags), (name, flags))
ALIAS(__newlocale, newlocale); /* as libstdc++ calls it */

/* translates reports whether messages are looked up in files. */
static bool translates(int category)
{
	return category != LC_MESSAGES || strcmp(nl_langinfo(_NL_LOCALE_NAME(LC_MESSAGES)), "C") != 0;
}

#define MESSAGE(name, parameters, arguments) MASKED_IF(translates(LC_MESSAGES), char *, name, parameters, arguments)
MESSAGE(gettext, (const char *id), (id))
MESSAGE(dgettext, (const char *domain, const char *id), (domain, id))
MESSAGE(ngettext, (const char *one, const char *many, unsigned long n), (one, many, n))
MESSAGE(dngettext, (const char *domain, const char *one, const char *many, unsigned long n), (domain, one, many, n))
MASKED_IF(translates(category), char *, dcgettext, (const char *domain, const char *id, int category),
	  (domain, id, category))
MASKED_IF(translates(category), char *, dcngettext,
	  (const char *domain, const char *one, const char *many, unsigned long n, int category),
	  (domain, one, many, n, category))

/* Time zones */

/* zone_is_unread is for the functions that read the zone only if none has before. */
static bool zone_is_unread(void)
{
	static VB_THREAD_LOCAL bool asked;
	bool first = !asked;
	asked = true;
	return first;
}

MASKED_VOID(tzset, (void), ())
MASKED(struct tm *, localtime, (const time_t *when), (when))
MASKED(char *, ctime, (const time_t *when), (when))
MASKED(time_t, mktime, (struct tm *parts), (parts))
MASKED(struct tm *, getdate, (const char *text), (text))
MASKED(int, getdate_r, (const char *text, struct tm *out), (text, out))
MASKED_IF(zone_is_unread(), struct tm *, localtime_r, (const time_t *when, struct tm *out), (when, out))
MASKED_IF(zone_is_unread(), char *, ctime_r, (const time_t *when, char *out), (when, out))
MASKED_IF(zone_is_unread(), struct tm *, gmtime, (const time_t *when), (when))
MASKED_IF(zone_is_unread(), struct tm *, gmtime_r, (const time_t *when, struct tm *out), (when, out))
MASKED_IF(zone_is_unread(), time_t, timegm, (struct tm *parts), (parts))
ALIAS(timelocal, mktime);

/* What libc reads from /proc and /sys */

static bool is_read_from_file(int name)
{
	return name == _SC_NPROCESSORS_ONLN || name == _SC_NPROCESSORS_CONF || name == _SC_NGROUPS_MAX ||
	       name == _SC_SIGQUEUE_MAX;
}

/* Allocators call this as they start, and a lookup may allocate, so it uses libc's other name. */
HOOK(long, sysconf, (int name))
{
	extern long __sysconf(int);
	vb_signals blocked = is_read_from_file(name) ? vb_block_signals() : 0;
	long result = __sysconf(name);
	vb_unblock_signals(blocked);
	return result;
}

MASKED(int, get_nprocs, (void), ())
MASKED(int, get_nprocs_conf, (void), ())
MASKED(int, getloadavg, (double *out, int count), (out, count))
MASKED(int, pthread_getattr_np, (pthread_t thread, pthread_attr_t *out), (thread, out))
MASKED(int, pthread_getname_np, (pthread_t thread, char *out, size_t size), (thread, out, size))
MASKED(int, pthread_setname_np, (pthread_t thread, const char *name), (thread, name))

/* Limits. Calls on RLIMIT_LOCKS are caught, since it carries the process's host. */

static int prlimit_retrying(pid_t pid, int resource, const struct rlimit *set, struct rlimit *old)
{
	vb_result result;
	do
		result = SYSCALL(prlimit64, pid, resource, set, old);
	while (result == -EINTR);
	return (int)vb_return(result);
}

HOOK(int, prlimit, (pid_t pid, int resource, const struct rlimit *set, struct rlimit *old))
{
	return prlimit_retrying(pid, resource, set, old);
}

HOOK(int, getrlimit, (int resource, struct rlimit *old))
{
	return prlimit_retrying(0, resource, NULL, old);
}

HOOK(int, setrlimit, (int resource, const struct rlimit *set))
{
	return prlimit_retrying(0, resource, set, NULL);
}

ALIAS(prlimit64, prlimit);
ALIAS(getrlimit64, getrlimit);
ALIAS(setrlimit64, setrlimit);
