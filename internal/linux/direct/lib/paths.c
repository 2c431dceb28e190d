/* Calls on paths. Those on ordinary paths get the marker and are not caught, so
 * they stay fast and no signal can interrupt them. */
#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "device.h"
#include "libc.h"

/* Whether a relative path may start in a served directory. */
static _Atomic enum { UNKNOWN, OUTSIDE, INSIDE } whereabouts;

/* The engine's copies of served directories have these in their paths too. */
static bool served(const char *path)
{
	return strstr(path, "/sys/class/infiniband") || strstr(path, "/dev/infiniband") || strstr(path, "/sys/class/misc/rdma_cm") ||
	       strstr(path, "/sys/class/net");
}

/* may_be_served covers every other way to spell a served path. */
static bool may_be_served(const char *path)
{
	return strstr(path, "infiniband") || strstr(path, "rdma_cm") || strstr(path, "class/net");
}

static bool inside(void)
{
	if (whereabouts == UNKNOWN) {
		char cwd[512];
		whereabouts = SYSCALL(getcwd, cwd, sizeof cwd) > 0 && served(cwd) ? INSIDE : OUTSIDE;
	}
	return whereabouts == INSIDE;
}

static bool is_type(int dir, const char *path, mode_t type)
{
	struct stat st;
	return SYSCALL(newfstatat, dir, path, &st, *path ? 0 : AT_EMPTY_PATH, 0, VB_MARKER) == 0 && (st.st_mode & S_IFMT) == type;
}

/* Opening these can wait, and then a signal is meant to interrupt it. */
static bool can_wait(int dir, const char *path)
{
	return is_type(dir, path, S_IFIFO) || is_type(dir, path, S_IFCHR);
}

struct call {
	long nr;
	const char *path;
	long args[5];
};

static vb_result invoke(const struct call *c, long marker)
{
	bool opens = c->nr == SYS_openat;
	int old;
	if (opens) /* it is a cancellation point */
		pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, &old);
	vb_result result = vb_syscall(c->nr, c->args[0], c->args[1], c->args[2], c->args[3], c->args[4], marker);
	if (opens)
		pthread_setcanceltype(old, NULL);
	return result;
}

/* worth_asking reports whether the engine may have another answer than the kernel's. */
static bool worth_asking(const struct call *c, vb_result result)
{
	if (result == -ENOENT || result == -EACCES)
		return may_be_served(c->path);
	bool created = c->nr == SYS_openat && c->args[2] & O_CREAT;
	return result >= 0 && c->path && !created && served(c->path);
}

/* on_path lets the kernel try first, which also finds out whether the path can be read. */
static vb_result on_path(const struct call *c)
{
	bool opens = c->nr == SYS_openat;
	vb_result result;
	if (!inside()) {
		result = invoke(c, VB_MARKER);
		if (!worth_asking(c, result))
			return result;
		if (opens && result >= 0)
			SYSCALL(close, result);
	}
	do
		result = invoke(c, 0);
	while (result == -EINTR && !(opens && can_wait((int)c->args[0], c->path)));

	if (opens && result >= 0 && may_be_served(c->path)) {
		if (strstr(c->path, "/dev/infiniband/uverbs"))
			vb_opened((int)result);
		else if (is_type((int)result, "", S_IFDIR))
			whereabouts = INSIDE;
	}
	return result;
}

#define ON_PATH(name, path, ...) ON_PATH5(SYS_##name, path, __VA_ARGS__, 0, 0, 0, 0, 0)
#define ON_PATH5(nr, path, a, b, c, d, e, ...) \
	vb_return(on_path(&(struct call){nr, path, {(long)(a), (long)(b), (long)(c), (long)(d), (long)(e)}}))

static int open_at(int dir, const char *path, int flags, va_list rest)
{
	mode_t mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, mode_t) : 0;
	return (int)ON_PATH(openat, path, dir, path, flags, mode);
}

HOOK(int, open, (const char *path, int flags, ...))
{
	va_list rest;
	va_start(rest, flags);
	int fd = open_at(AT_FDCWD, path, flags, rest);
	va_end(rest);
	return fd;
}

HOOK(int, openat, (int dir, const char *path, int flags, ...))
{
	va_list rest;
	va_start(rest, flags);
	int fd = open_at(dir, path, flags, rest);
	va_end(rest);
	return fd;
}

/* PLAIN is a function that is nothing but a system call. */
#define PLAIN(type, name, parameters, call, ...) \
	HOOK(type, name, parameters) \
	{ \
		return (type)ON_PATH(call, path, __VA_ARGS__); \
	}

PLAIN(int, __open_2, (const char *path, int flags), openat, AT_FDCWD, path, flags)
PLAIN(int, __openat_2, (int dir, const char *path, int flags), openat, dir, path, flags)
PLAIN(int, stat, (const char *path, struct stat *st), newfstatat, AT_FDCWD, path, st)
PLAIN(int, lstat, (const char *path, struct stat *st), newfstatat, AT_FDCWD, path, st, AT_SYMLINK_NOFOLLOW)
PLAIN(int, fstatat, (int dir, const char *path, struct stat *st, int flags), newfstatat, dir, path, st, flags)
PLAIN(int, statx, (int dir, const char *path, int flags, unsigned mask, void *st), statx, dir, path, flags, mask, st)
PLAIN(int, access, (const char *path, int mode), faccessat, AT_FDCWD, path, mode)
PLAIN(ssize_t, readlink, (const char *path, char *out, size_t size), readlinkat, AT_FDCWD, path, out, size)
PLAIN(ssize_t, readlinkat, (int dir, const char *path, char *out, size_t size), readlinkat, dir, path, out, size)
PLAIN(ssize_t, getxattr, (const char *path, const char *name, void *out, size_t size), getxattr, path, name, out, size)
PLAIN(ssize_t, lgetxattr, (const char *path, const char *name, void *out, size_t size), lgetxattr, path, name, out, size)
PLAIN(ssize_t, listxattr, (const char *path, char *out, size_t size), listxattr, path, out, size)
PLAIN(ssize_t, llistxattr, (const char *path, char *out, size_t size), llistxattr, path, out, size)

/* Programs built against glibc before 2.33 use these. */
#define VERSION int version __attribute__((unused))
PLAIN(int, __xstat, (VERSION, const char *path, struct stat *st), newfstatat, AT_FDCWD, path, st)
PLAIN(int, __lxstat, (VERSION, const char *path, struct stat *st), newfstatat, AT_FDCWD, path, st, AT_SYMLINK_NOFOLLOW)
PLAIN(int, __fxstatat, (VERSION, int dir, const char *path, struct stat *st, int flags), newfstatat, dir, path, st, flags)

HOOK(int, faccessat, (int dir, const char *path, int mode, int flags))
{
	int result = (int)(flags ? ON_PATH(faccessat2, path, dir, path, mode, flags) : ON_PATH(faccessat, path, dir, path, mode));
	return result < 0 && errno == ENOSYS ? NEXT(faccessat)(dir, path, mode, flags) : result;
}

HOOK(int, eaccess, (const char *path, int mode))
{
	return hook_faccessat(AT_FDCWD, path, mode, AT_EACCESS);
}

HOOK(DIR *, opendir, (const char *path))
{
	int fd = hook_open(path, O_RDONLY | O_NONBLOCK | O_DIRECTORY | O_CLOEXEC);
	DIR *dir = fd < 0 ? NULL : fdopendir(fd);
	if (fd >= 0 && !dir)
		SYSCALL(close, fd);
	return dir;
}

/* The engine can serve an open, but cannot change our directory for us. */
HOOK(int, chdir, (const char *path))
{
	vb_result result;
	if (!inside()) {
		result = SYSCALL(chdir, path, 0, 0, 0, 0, VB_MARKER);
		if (!worth_asking(&(struct call){.nr = SYS_chdir, .path = path}, result))
			return (int)vb_return(result);
	}
	int fd = hook_open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (fd < 0)
		return -1;
	result = SYSCALL(fchdir, fd);
	SYSCALL(close, fd);
	return (int)vb_return(result);
}

/* libc opens these files itself, so all that can be done is to try again. */
HOOK(FILE *, fopen, (const char *path, const char *mode))
{
	FILE *file;
	do
		file = NEXT(fopen)(path, mode);
	while (!file && errno == EINTR && !can_wait(AT_FDCWD, path));
	return file;
}

/* On 64-bit machines these differ only in name. */
ALIAS(open64, open);
ALIAS(openat64, openat);
ALIAS(__open64_2, __open_2);
ALIAS(__openat64_2, __openat_2);
ALIAS(stat64, stat);
ALIAS(lstat64, lstat);
ALIAS(fstatat64, fstatat);
ALIAS(__xstat64, __xstat);
ALIAS(__lxstat64, __lxstat);
ALIAS(__fxstatat64, __fxstatat);
ALIAS(euidaccess, eaccess);
ALIAS(fopen64, fopen);
