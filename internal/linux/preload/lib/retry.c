/* Retrying the caught calls that a signal has failed.
 *
 * A signal that comes before the engine has received a caught call makes it
 * fail with EINTR, unless its handler has SA_RESTART. The call has had no effect
 * then, so it can be made again. */
#include <linux/sockios.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "device.h"
#include "libc.h"
#include "paths.h"
#include "table.h"

#define RDMA_IOCTL_MAGIC 0x1b
#define IOCTL_TYPE(request) ((request) >> 8 & 0xff)

/* The last parameter of ioctl is variadic, which on both
 * architectures is passed like any other. */
HOOK(int, ioctl, (int fd, unsigned long request, void *arg))
{
	bool caught = IOCTL_TYPE(request) == RDMA_IOCTL_MAGIC || request == SIOCGIFHWADDR || request == SIOCGIFFLAGS;
	int result;
	struct vb_device *device = (uint32_t)request == VB_VERBS_IOCTL ? vb_device(fd) : NULL;
	if (device)
		return (int)vb_return(vb_command(device, arg));
	do
		result = REAL(ioctl)(fd, request, arg);
	while (result < 0 && errno == EINTR && caught);
	return result;
}

/* These are caught only on a machine that has an adapter of its own. None of them waits. */
#define RETRY(name, parameters, arguments) \
	HOOK(int, name, parameters) \
	{ \
		int result; \
		do \
			result = REAL(name) arguments; \
		while (result < 0 && errno == EINTR); \
		return result; \
	}

/* is_served_from reports whether a change would land in the engine's copy of a served directory, and do nothing. */
static bool is_served_from(int dir, const char *path)
{
	return vb_starts_in_copy(dir) && path && *path != '/';
}

/* CHANGE is RETRY for a call that makes or removes the file at a path. */
#define CHANGE(name, dir, path, parameters, arguments) \
	HOOK(int, name, parameters) \
	{ \
		int result; \
		if (is_served_from(dir, path)) \
			return (int)vb_return(-EPERM); \
		do \
			result = REAL(name) arguments; \
		while (result < 0 && errno == EINTR); \
		return result; \
	}

RETRY(truncate, (const char *path, off_t size), (path, size))
RETRY(chmod, (const char *path, mode_t mode), (path, mode))
RETRY(chown, (const char *path, uid_t user, gid_t group), (path, user, group))
RETRY(lchown, (const char *path, uid_t user, gid_t group), (path, user, group))
RETRY(fchownat, (int dir, const char *path, uid_t user, gid_t group, int flags), (dir, path, user, group, flags))
RETRY(utime, (const char *path, const void *times), (path, times))
RETRY(utimes, (const char *path, const void *times), (path, times))
RETRY(utimensat, (int dir, const char *path, const void *times, int flags), (dir, path, times, flags))
RETRY(futimens, (int fd, const void *times), (fd, times))
RETRY(setxattr, (const char *path, const char *name, const void *value, size_t size, int flags),
      (path, name, value, size, flags))
RETRY(lsetxattr, (const char *path, const char *name, const void *value, size_t size, int flags),
      (path, name, value, size, flags))
RETRY(removexattr, (const char *path, const char *name), (path, name))
RETRY(lremovexattr, (const char *path, const char *name), (path, name))
CHANGE(unlink, AT_FDCWD, path, (const char *path), (path))
CHANGE(unlinkat, dir, path, (int dir, const char *path, int flags), (dir, path, flags))
CHANGE(rmdir, AT_FDCWD, path, (const char *path), (path))
CHANGE(remove, AT_FDCWD, path, (const char *path), (path))
CHANGE(mkdir, AT_FDCWD, path, (const char *path, mode_t mode), (path, mode))
CHANGE(mkdirat, dir, path, (int dir, const char *path, mode_t mode), (dir, path, mode))
CHANGE(mkfifo, AT_FDCWD, path, (const char *path, mode_t mode), (path, mode))
CHANGE(symlink, AT_FDCWD, path, (const char *target, const char *path), (target, path))
CHANGE(symlinkat, dir, path, (const char *target, int dir, const char *path), (target, dir, path))
CHANGE(link, AT_FDCWD, to, (const char *from, const char *to), (from, to))
CHANGE(linkat, to_dir, to,
       (int from_dir, const char *from, int to_dir, const char *to, int flags),
       (from_dir, from, to_dir, to, flags))
CHANGE(rename, AT_FDCWD, from, (const char *from, const char *to), (from, to))
CHANGE(renameat, from_dir, from,
       (int from_dir, const char *from, int to_dir, const char *to),
       (from_dir, from, to_dir, to))
CHANGE(renameat2, from_dir, from,
       (int from_dir, const char *from, int to_dir, const char *to, unsigned flags),
       (from_dir, from, to_dir, to, flags))
ALIAS(truncate64, truncate);

/* These are caught on any machine: a bind mount, and the statfs that libc makes for statvfs. */
RETRY(statvfs, (const char *path, void *st), (path, st))
ALIAS(statvfs64, statvfs);
RETRY(mount, (const char *from, const char *to, const char *type, unsigned long flags, const void *data),
      (from, to, type, flags, data))

/* AddressSanitizer refuses to start after a preloaded library unless told so. */
HOOK(const char *, __asan_default_options, (void))
{
	return "verify_asan_link_order=0";
}
