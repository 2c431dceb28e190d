/* libc's realpath makes a caught call for each part of a path, and a compiler calls it for
 * each header. This one makes the same calls through the hooks. */
#include <limits.h>
#include <stdbool.h>
#include <string.h>
#include <unistd.h>

#include "libc.h"
#include "real.h"

#define MAX_LINKS 40

/* A path that is being resolved. */
struct walk {
	char done[PATH_MAX]; /* the part that has been, which is empty for the root */
	size_t length;       /* of that */
	char todo[PATH_MAX];
	char *next; /* in todo */
	unsigned links;
};

static bool fail(int error)
{
	errno = error;
	return false;
}

static bool append(struct walk *w, const char *name, size_t size)
{
	if (w->length + 1 + size >= PATH_MAX)
		return fail(ENAMETOOLONG);
	w->done[w->length] = '/';
	memcpy(w->done + w->length + 1, name, size);
	w->length += 1 + size;
	w->done[w->length] = '\0';
	return true;
}

static void go_up(struct walk *w)
{
	while (w->length > 0 && w->done[--w->length] != '/')
		;
	w->done[w->length] = '\0';
}

/* follow puts a link's target in its place, before the rest of the path. */
static bool follow(struct walk *w)
{
	char target[PATH_MAX];
	ssize_t size = readlink(w->done, target, sizeof target);
	size_t rest = strlen(w->next) + 1;
	if (size < 0) /* EINVAL means that it is no link */
		return errno == EINVAL;
	if (++w->links > MAX_LINKS)
		return fail(ELOOP);
	if ((size_t)size + rest > PATH_MAX)
		return fail(ENAMETOOLONG);
	memmove(w->todo + size, w->next, rest);
	w->next = memcpy(w->todo, target, (size_t)size);
	do
		go_up(w);
	while (*target == '/' && w->length > 0);
	return true;
}

/* step takes the next part, which follows a slash. Where that is no name, what is before it must be a directory. */
static bool step(struct walk *w)
{
	w->next += strspn(w->next, "/");
	const char *name = w->next;
	size_t size = strcspn(name, "/");
	w->next += size;
	bool is_name = size > 2 || strspn(name, ".") < size; /* and not empty, "." or ".." */
	if (is_name)
		return append(w, name, size) && follow(w);
	if (!append(w, "", 0))
		return false;
	bool is_directory = access(w->done, F_OK) == 0;
	go_up(w);
	if (is_directory && size == 2)
		go_up(w);
	return is_directory;
}

static bool start_walk(struct walk *w, const char *path)
{
	if (!path)
		return fail(EINVAL);
	if (!*path)
		return fail(ENOENT);
	if (strlen(path) >= PATH_MAX)
		return fail(ENAMETOOLONG);
	if (*path == '/')
		*w->done = '\0';
	else if (!getcwd(w->done, sizeof w->done))
		return false;
	w->length = strcmp(w->done, "/") == 0 ? 0 : strlen(w->done);
	w->next = strcpy(w->todo, path);
	w->links = 0;
	return true;
}

static char *resolve(const char *path, char *out)
{
	struct walk w;
	int before = errno;
	if (!start_walk(&w, path))
		return NULL;
	bool found = true;
	while (found && *w.next)
		found = step(&w);
	const char *result = w.length ? w.done : "/";
	if (out) /* after a failure too, as far as it got */
		strcpy(out, result);
	if (!found)
		return NULL;
	errno = before;
	return out ? out : strdup(result);
}

#if defined(__x86_64__)
VERSIONED_HOOK(char *, realpath, "realpath@@GLIBC_2.3", (const char *path, char *out))
{
	return resolve(path, out);
}

/* Before 2.3 it did not allocate the result. */
VERSIONED_HOOK(char *, old_realpath, "realpath@" FIRST_GLIBC, (const char *path, char *out))
{
	if (out)
		return resolve(path, out);
	errno = EINVAL;
	return NULL;
}
#else
HOOK(char *, realpath, (const char *path, char *out))
{
	return resolve(path, out);
}
#endif

HOOK(char *, __realpath_chk, (const char *path, char *out, size_t room))
{
	return room >= PATH_MAX ? resolve(path, out) : REAL(__realpath_chk)(path, out, room);
}

HOOK(char *, canonicalize_file_name, (const char *path))
{
	return resolve(path, NULL);
}
