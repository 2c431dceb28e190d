/* Calls on paths. A served path is one that the engine answers for, in /dev/infiniband or in sysfs.
 * Calls on any other get VB_PASS and are not caught, so they stay fast and no signal can fail them. */
#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "device.h"
#include "libc.h"
#include "paths.h"
#include "table.h"

/* Whether the process may be in, or have open, one of the engine's copies of served directories. */
static _Atomic enum { UNKNOWN, NO, YES } may_hold_copy;

static bool starts_with(const char *path, const char *start)
{
	return strncmp(path, start, strlen(start)) == 0;
}

static bool surely_served(const char *path)
{
	return starts_with(path, "/sys/class/infiniband") || starts_with(path, "/dev/infiniband/");
}

/* may_be_served covers the served paths at which the machine may have something too, and those that
 * can be told from any start. */
static bool may_be_served(const char *path)
{
	return strstr(path, "infiniband") || strstr(path, "rdma_cm") || strstr(path, "class/net") ||
	       strstr(path, "virtual/net") || strstr(path, VB_PCI_DOMAIN ":") || strstr(path, VB_BACKING_NAME);
}

/* may_be_host_file covers the machine's files that each host has a version of, such as /etc/hosts. */
static bool may_be_host_file(const char *path)
{
	static const char *const names[] = {"hosts", "hostname", "machine-id", "boot_id"};
	const char *slash = strrchr(path, '/');
	for (size_t i = 0; i < sizeof names / sizeof *names; i++)
		if (strcmp(slash ? slash + 1 : path, names[i]) == 0)
			return true;
	return strcmp(path, "/proc/modules") == 0;
}

static vb_result stat_uncaught(int dir, const char *path, struct stat *st)
{
	return SYSCALL(newfstatat, dir, path, st, AT_EMPTY_PATH, 0, VB_PASS);
}

static bool is_copy(int dir)
{
	struct stat st;
	return stat_uncaught(dir, "", &st) == 0 && S_ISDIR(st.st_mode) && (st.st_mode & (S_ISVTX | S_IWOTH)) == S_ISVTX;
}

bool vb_starts_in_copy(int dir)
{
	if (may_hold_copy == UNKNOWN)
		may_hold_copy = is_copy(AT_FDCWD) ? YES : NO;
	return may_hold_copy == YES && is_copy(dir);
}

/* may_be_shared reports whether a directory may be one of the machine's in which a host has entries too. */
static bool may_be_shared(const struct stat *dir)
{
	static _Atomic dev_t sysfs, dev_device;
	static _Atomic ino_t dev_inode;
	static _Atomic bool known;
	struct stat st;
	if (!known && stat_uncaught(AT_FDCWD, "/sys", &st) == 0)
		sysfs = st.st_dev;
	if (!known && stat_uncaught(AT_FDCWD, "/dev", &st) == 0) {
		dev_device = st.st_dev;
		dev_inode = st.st_ino;
	}
	known = true;
	return dir->st_dev == sysfs || (dir->st_dev == dev_device && dir->st_ino == dev_inode);
}

/* may_lead_inside reports whether a path may be served, given what the kernel has made of it. */
static bool may_lead_inside(int dir, const char *path, vb_result found)
{
	struct stat start;
	if (may_be_served(path) || may_be_host_file(path))
		return true;
	if (starts_with(path, "/proc/self/cwd/"))
		return vb_starts_in_copy(AT_FDCWD);
	if (*path == '/')
		return found == -ENOENT && starts_with(path + strspn(path, "/"), "sys/");
	if (vb_starts_in_copy(dir))
		return true;
	if (found != -ENOENT)
		return false;
	return strstr(path, "sys/module/") || (stat_uncaught(dir, "", &start) == 0 && may_be_shared(&start));
}

/* Opening a FIFO or a serial line can wait, and then a signal is meant to interrupt it. */
static bool can_wait(int dir, const char *path)
{
	enum { TTY = 4, ACM = 166, USB_SERIAL = 188, SERIAL = 204 }; /* major device numbers */
	struct stat st;
	if (surely_served(path) || stat_uncaught(dir, path, &st) != 0)
		return false;
	unsigned driver = S_ISCHR(st.st_mode) ? major(st.st_rdev) : 0;
	return S_ISFIFO(st.st_mode) || driver == TTY || driver == ACM || driver == USB_SERIAL || driver == SERIAL;
}

/* is_beside_real_adapter reports whether a file system is one that holds files of the machine's own adapter. */
static bool is_beside_real_adapter(dev_t device)
{
	static const char *const homes[] = {
		"/sys/devices", "/sys/class", "/sys/class/infiniband", "/dev", "/dev/infiniband",
	};
	enum { HOMES = sizeof homes / sizeof *homes };
	static _Atomic dev_t devices[HOMES];
	static _Atomic bool known;
	struct stat st;
	for (unsigned i = 0; i < HOMES && !known; i++)
		devices[i] = stat_uncaught(AT_FDCWD, homes[i], &st) == 0 ? st.st_dev : 0;
	known = true;
	for (unsigned i = 0; i < HOMES; i++)
		if (device == devices[i])
			return true;
	return false;
}

/* A system call on a path. */
struct call {
	long nr;
	const char *path; /* which is among the arguments too */
	long args[5];
};

enum { OPENAT_FLAGS = 2 }; /* the index of that argument */

/* dir_of returns where a call's path starts. A call that has a directory has it before the path. */
static int dir_of(const struct call *c)
{
	return c->args[0] == (long)c->path ? AT_FDCWD : (int)c->args[0];
}

/* marker_for decides who answers a call. The kernel must not try first: on a machine with an
 * adapter of its own, it would open that adapter's file. It only looks the path up, which also
 * shows whether the path can be read. */
static vb_marker marker_for(const struct call *c)
{
	struct stat st;
	vb_result found = stat_uncaught(dir_of(c), c->path, &st);
	if (found == -EFAULT || found == -ENAMETOOLONG)
		return VB_PASS; /* to the same error */
	if (!c->path || !*c->path) {
		bool is_fstat = c->nr == SYS_newfstatat || c->nr == SYS_statx;
		return is_fstat && found == 0 && vb_shows_as_device(vb_kind_of(st.st_mode)) ? VB_CATCH : VB_PASS;
	}
	if (surely_served(c->path))
		return VB_CATCH;
	if (may_lead_inside(dir_of(c), c->path, found))
		return VB_UNMARKED;
	if (c->nr == SYS_openat && found == 0 && S_ISDIR(st.st_mode) && may_be_shared(&st))
		return VB_UNMARKED;
	if (!vb_machine_has_adapter())
		return VB_PASS;
	/* Symbolic links may lead to one of its files, or to a new one among them. */
	if (found == 0)
		return is_beside_real_adapter(st.st_dev) ? VB_UNMARKED : VB_PASS;
	bool creates = c->nr == SYS_openat && c->args[OPENAT_FLAGS] & O_CREAT;
	return creates ? VB_UNMARKED : VB_PASS;
}

static vb_result invoke(const struct call *c, vb_marker marker)
{
	if (c->nr == SYS_openat)
		return vb_cancellable(c->nr, c->args[0], c->args[1], c->args[2], c->args[3], c->args[4], marker);
	return vb_syscall(c->nr, c->args[0], c->args[1], c->args[2], c->args[3], c->args[4], marker);
}

/* note_opened finds out what the engine has opened. */
static void note_opened(int fd)
{
	vb_set_kind(fd, VB_UNKNOWN);
	if (vb_kind(fd) == VB_UVERBS)
		vb_opened(fd);
	else if (may_hold_copy != YES && is_copy(fd))
		may_hold_copy = YES;
}

/* open_issm_again follows an open of issmN that a signal has failed. That was right only if
 * another subnet manager holds the device, so that the open had to wait. */
static vb_result open_issm_again(struct call c, vb_marker marker)
{
	long flags = c.args[OPENAT_FLAGS];
	vb_result fd;
	c.args[OPENAT_FLAGS] |= O_NONBLOCK;
	do
		fd = invoke(&c, marker);
	while (fd == -EINTR);
	if (flags & O_NONBLOCK)
		return fd;
	if (fd >= 0)
		SYSCALL(fcntl, fd, F_SETFL, flags);
	return fd == -EAGAIN ? -EINTR : fd;
}

/* retry follows a caught call that a signal has failed. */
static vb_result retry(const struct call *c, vb_marker marker)
{
	bool opens = c->nr == SYS_openat;
	vb_result result = -EINTR;
	if (opens && strstr(c->path, "infiniband/issm"))
		return open_issm_again(*c, marker);
	while (result == -EINTR && !(opens && can_wait(dir_of(c), c->path)))
		result = invoke(c, marker);
	return result;
}

static vb_result on_path(const struct call *c)
{
	bool opens = c->nr == SYS_openat;
	/* A call that only looks, where there is nothing to hide, can stand in for that look-up. */
	if (!opens && c->path && !vb_machine_has_adapter()) {
		vb_result seen = invoke(c, VB_PASS);
		if (seen == -EFAULT || seen == -ENAMETOOLONG)
			return seen;
		if (*c->path && !may_lead_inside(dir_of(c), c->path, seen))
			return seen;
	}
	vb_marker marker = marker_for(c);
	vb_result result = invoke(c, marker);
	if (result == -EINTR && marker != VB_PASS)
		result = retry(c, marker);

	if (opens && result >= 0 && marker == VB_PASS)
		vb_set_kind((int)result, VB_ORDINARY);
	else if (opens && result >= 0)
		note_opened((int)result);
	return result;
}

/* ON_PATH makes a system call of up to five arguments on a path, and returns as libc does. */
#define ON_PATH(name, path, ...) ON_PATH5(SYS_##name, path, __VA_ARGS__, 0, 0, 0, 0, 0)
#define ON_PATH5(nr, path, a, b, c, d, e, ...) \
	vb_return(on_path(&(struct call){nr, path, {(long)(a), (long)(b), (long)(c), (long)(d), (long)(e)}}))

static int open_at(int dir, const char *path, int flags, va_list rest)
{
	bool has_mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE;
	mode_t mode = has_mode ? va_arg(rest, mode_t) : 0;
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
PLAIN(int, statfs, (const char *path, void *st), statfs, path, st)
PLAIN(int, access, (const char *path, int mode), faccessat, AT_FDCWD, path, mode)
PLAIN(ssize_t, readlink, (const char *path, char *out, size_t size), readlinkat, AT_FDCWD, path, out, size)
PLAIN(ssize_t, readlinkat, (int dir, const char *path, char *out, size_t size), readlinkat, dir, path, out, size)
PLAIN(ssize_t, getxattr, (const char *path, const char *name, void *out, size_t size), getxattr, path, name, out, size)
PLAIN(ssize_t, lgetxattr, (const char *path, const char *name, void *out, size_t size),
      lgetxattr, path, name, out, size)
PLAIN(ssize_t, listxattr, (const char *path, char *out, size_t size), listxattr, path, out, size)
PLAIN(ssize_t, llistxattr, (const char *path, char *out, size_t size), llistxattr, path, out, size)

/* Programs built against glibc before 2.33 use these. */
#define VERSION int version __attribute__((unused))
PLAIN(int, __xstat, (VERSION, const char *path, struct stat *st), newfstatat, AT_FDCWD, path, st)
PLAIN(int, __lxstat, (VERSION, const char *path, struct stat *st), newfstatat, AT_FDCWD, path, st, AT_SYMLINK_NOFOLLOW)
PLAIN(int, __fxstatat, (VERSION, int dir, const char *path, struct stat *st, int flags),
      newfstatat, dir, path, st, flags)

HOOK(int, faccessat, (int dir, const char *path, int mode, int flags))
{
	int result;
	if (flags)
		result = (int)ON_PATH(faccessat2, path, dir, path, mode, flags);
	else
		result = (int)ON_PATH(faccessat, path, dir, path, mode);
	return result < 0 && errno == ENOSYS ? REAL(faccessat)(dir, path, mode, flags) : result;
}

HOOK(int, eaccess, (const char *path, int mode))
{
	return hook_faccessat(AT_FDCWD, path, mode, AT_EACCESS);
}

/* libc makes an fstat of its own, which is caught for a high number. */
HOOK(DIR *, fdopendir, (int fd))
{
	DIR *dir;
	do
		dir = REAL(fdopendir)(fd);
	while (!dir && errno == EINTR);
	return dir;
}

HOOK(DIR *, opendir, (const char *path))
{
	int fd = hook_open(path, O_RDONLY | O_NONBLOCK | O_DIRECTORY | O_CLOEXEC);
	DIR *dir = fd < 0 ? NULL : hook_fdopendir(fd);
	if (fd >= 0 && !dir)
		close(fd);
	return dir;
}

/* The engine adds a host's entries to some listings, so getdents64 is caught for a reserved number. */
HOOK(struct dirent *, readdir, (DIR *dir))
{
	int before = errno;
	struct dirent *entry;
	do {
		errno = 0;
		entry = REAL(readdir)(dir);
	} while (!entry && errno == EINTR && vb_is_reserved(dirfd(dir)));
	if (errno == 0)
		errno = before;
	return entry;
}

/* The engine can serve an open, but cannot change our directory for us. */
HOOK(int, chdir, (const char *path))
{
	if (marker_for(&(struct call){.nr = SYS_chdir, .path = path, .args = {(long)path}}) == VB_PASS)
		return (int)vb_return(SYSCALL(chdir, path, 0, 0, 0, 0, VB_PASS));
	int fd = hook_open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (fd < 0)
		return -1;
	vb_result result = SYSCALL(fchdir, fd);
	close(fd);
	return (int)vb_return(result);
}

/* libc opens these files itself, so all that can be done is to try again. */
HOOK(FILE *, fopen, (const char *path, const char *mode))
{
	FILE *file;
	do
		file = REAL(fopen)(path, mode);
	while (!file && errno == EINTR && !can_wait(AT_FDCWD, path));
	if (file)
		vb_set_kind(fileno(file), VB_UNKNOWN);
	return file;
}

/* On 64-bit machines these differ only in name. */
ALIAS(open64, open);
ALIAS(openat64, openat);
ALIAS(__open64_2, __open_2);
ALIAS(__openat64_2, __openat_2);
ALIAS(stat64, stat);
ALIAS(statfs64, statfs);
ALIAS(lstat64, lstat);
ALIAS(fstatat64, fstatat);
ALIAS(__xstat64, __xstat);
ALIAS(__lxstat64, __lxstat);
ALIAS(__fxstatat64, __fxstatat);
ALIAS(euidaccess, eaccess);
ALIAS(fopen64, fopen);
ALIAS(readdir64, readdir);
