/* The functions of libc that go through directories, and may call the program back. */
#include <dirent.h>
#include <fcntl.h>
#include <fts.h>
#include <ftw.h>
#include <glob.h>

#include "sigmask.h"

typedef int glob_callback(const char *path, int error);
typedef int ftw_callback(const char *path, const struct stat *st, int type);
typedef int nftw_callback(const char *path, const struct stat *st, int type, struct FTW *place);

/* A call that is in progress, with the program's callback, which libc gets a stand-in for. */
struct walk {
	union {
		glob_callback *glob;
		ftw_callback *ftw;
		nftw_callback *nftw;
	} callback;
	vb_signals blocked;
};

/* The walk whose code in libc this thread is running. A callback may start other walks and jump
 * out of them, so this is set whenever libc is entered, and read only as libc calls back. */
static VB_THREAD_LOCAL struct walk *current;

static void enter_libc(struct walk *w)
{
	w->blocked = vb_block_signals();
	current = w;
}

static struct walk *leave_libc(void)
{
	struct walk *w = current;
	vb_unblock_signals(w->blocked);
	return w;
}

static int on_glob_error(const char *path, int error)
{
	struct walk *w = leave_libc();
	int result = w->callback.glob(path, error);
	enter_libc(w);
	return result;
}

static int on_ftw_entry(const char *path, const struct stat *st, int type)
{
	struct walk *w = leave_libc();
	int result = w->callback.ftw(path, st, type);
	enter_libc(w);
	return result;
}

static int on_nftw_entry(const char *path, const struct stat *st, int type, struct FTW *place)
{
	struct walk *w = leave_libc();
	int result = w->callback.nftw(path, st, type, place);
	enter_libc(w);
	return result;
}

typedef int glob_function(const char *pattern, int flags, glob_callback *on_error, glob_t *out);

static int masked_glob(glob_function *original, const char *pattern, int flags, glob_callback *on_error, glob_t *out)
{
	if (flags & GLOB_ALTDIRFUNC) /* the program's own functions make the calls */
		return original(pattern, flags, on_error, out);
	struct walk w = {.callback.glob = on_error};
	enter_libc(&w);
	int result = original(pattern, flags, on_error ? on_glob_error : NULL, out);
	vb_unblock_signals(w.blocked);
	return result;
}

#define GLOB(name, function, binding, version) \
	VERSIONED_HOOK(int, name, function binding version, \
		       (const char *pattern, int flags, glob_callback *on_error, glob_t *out)) \
	{ \
		return masked_glob(FIND_REAL(function, version), pattern, flags, on_error, out); \
	}

/* Since 2.27 it calls gl_lstat, which older programs leave unset. */
GLOB(glob, "glob", "@@", "GLIBC_2.27")
GLOB(glob64, "glob64", "@@", "GLIBC_2.27")
GLOB(old_glob, "glob", "@", FIRST_GLIBC)
GLOB(old_glob64, "glob64", "@", FIRST_GLIBC)

HOOK(int, ftw, (const char *path, ftw_callback *on_entry, int descriptors))
{
	struct walk w = {.callback.ftw = on_entry};
	enter_libc(&w);
	int result = REAL(ftw)(path, on_ftw_entry, descriptors);
	vb_unblock_signals(w.blocked);
	return result;
}
ALIAS(ftw64, ftw);

typedef int nftw_function(const char *path, nftw_callback *on_entry, int descriptors, int flags);

static int masked_nftw(nftw_function *original, const char *path, nftw_callback *on_entry, int descriptors, int flags)
{
	struct walk w = {.callback.nftw = on_entry};
	enter_libc(&w);
	int result = original(path, on_nftw_entry, descriptors, flags);
	vb_unblock_signals(w.blocked);
	return result;
}

#define NFTW(name, function, binding, version) \
	VERSIONED_HOOK(int, name, function binding version, \
		       (const char *path, nftw_callback *on_entry, int descriptors, int flags)) \
	{ \
		return masked_nftw(FIND_REAL(function, version), path, on_entry, descriptors, flags); \
	}

#if defined(__x86_64__)
/* Before 2.3.3 it ignored the flags that it did not know. */
NFTW(nftw, "nftw", "@@", "GLIBC_2.3.3")
NFTW(nftw64, "nftw64", "@@", "GLIBC_2.3.3")
NFTW(old_nftw, "nftw", "@", FIRST_GLIBC)
NFTW(old_nftw64, "nftw64", "@", FIRST_GLIBC)
#else
NFTW(nftw, "nftw", "@@", FIRST_GLIBC)
NFTW(nftw64, "nftw64", "@@", FIRST_GLIBC)
#endif

/* These call back only to compare two entries. */
MASKED(FTS *, fts_open, (char *const *paths, int options, int (*compare)(const FTSENT **, const FTSENT **)),
       (paths, options, compare))
MASKED(FTSENT *, fts_read, (FTS *walk), (walk))
MASKED(FTSENT *, fts_children, (FTS *walk, int options), (walk, options))
ALIAS(fts64_open, fts_open);
ALIAS(fts64_read, fts_read);
ALIAS(fts64_children, fts_children);

typedef int entry_filter(const struct dirent *);
typedef int entry_order(const struct dirent **, const struct dirent **);

/* Only opening the directory is caught, which comes before any callback, so these can start again. */
HOOK(int, scandirat, (int dir, const char *path, struct dirent ***out, entry_filter *filter, entry_order *order))
{
	int before = errno;
	int count;
	do {
		errno = before;
		count = REAL(scandirat)(dir, path, out, filter, order);
	} while (count < 0 && errno == EINTR);
	return count;
}

HOOK(int, scandir, (const char *path, struct dirent ***out, entry_filter *filter, entry_order *order))
{
	return hook_scandirat(AT_FDCWD, path, out, filter, order);
}

ALIAS(scandirat64, scandirat);
ALIAS(scandir64, scandir);
