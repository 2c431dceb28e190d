/* The table of descriptor numbers. Signal handlers use it too, so it takes no lock and no malloc. */
#include "table.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "device.h"
#include "libc.h"

/* The table grows a leaf at a time. Numbers beyond it are examined on every call. */
#define LEAF_SIZE 256
#define LEAVES 4096

/* No reserved range starts below this unless the hard limit on open files is tiny. */
#define LEAST_RESERVED 16

struct entry {
	struct vb_device *_Atomic device;
	_Atomic enum vb_kind kind;
	_Atomic enum { NOT_ASKED, NOT_RESERVED, RESERVED } reserved;
};

static struct entry first_leaf[LEAF_SIZE];
static struct entry *_Atomic leaves[LEAVES];

/* find returns a number's entry if it has one. */
static struct entry *find(unsigned fd)
{
	if (fd < LEAF_SIZE)
		return &first_leaf[fd];
	struct entry *leaf = fd / LEAF_SIZE < LEAVES ? leaves[fd / LEAF_SIZE] : NULL;
	return leaf ? &leaf[fd % LEAF_SIZE] : NULL;
}

/* make returns a number's entry if it can have one. */
static struct entry *make(unsigned fd)
{
	struct entry *found = find(fd);
	if (found || fd / LEAF_SIZE >= LEAVES)
		return found;
	vb_result leaf = map_anonymous(0, sizeof first_leaf, 0);
	struct entry *none = NULL;
	if (leaf > 0 && !atomic_compare_exchange_strong(&leaves[fd / LEAF_SIZE], &none, (struct entry *)leaf))
		SYSCALL(munmap, leaf, sizeof first_leaf);
	return find(fd);
}

enum vb_kind vb_kind_of(mode_t mode)
{
	enum vb_kind kind = mode & ~S_IFMT;
	switch (kind) {
	case VB_UVERBS:
	case VB_ATTRIBUTE:
		return S_ISREG(mode) ? kind : VB_ORDINARY;
	case VB_NETLINK:
	case VB_ROUTE:
		return S_ISSOCK(mode) ? kind : VB_ORDINARY;
	case VB_CHARDEV:
	case VB_UMAD:
	case VB_EVENTS:
		return S_ISFIFO(mode) ? kind : VB_ORDINARY;
	default:
		return VB_ORDINARY;
	}
}

enum vb_kind vb_stat_kind(int fd)
{
	struct stat st;
	return SYSCALL(fstat, fd, &st, 0, 0, 0, VB_PASS) == 0 ? vb_kind_of(st.st_mode) : VB_UNKNOWN;
}

enum vb_kind vb_kind(int fd)
{
	struct entry *e = find((unsigned)fd);
	enum vb_kind kind = e ? atomic_load_explicit(&e->kind, memory_order_relaxed) : VB_UNKNOWN;
	if (kind == VB_UNKNOWN) {
		kind = vb_stat_kind(fd);
		vb_set_kind(fd, kind);
	}
	return kind;
}

static bool is_served(enum vb_kind kind)
{
	return kind != VB_UNKNOWN && kind != VB_ORDINARY;
}

void vb_set_kind(int fd, enum vb_kind kind)
{
	struct entry *e = kind == VB_UNKNOWN ? find((unsigned)fd) : make((unsigned)fd);
	if (!e)
		return;
	/* A child of vfork shares the table, but has descriptors of its own. */
	if ((is_served(e->kind) || is_served(kind)) && !vb_owns_memory())
		return;
	atomic_store_explicit(&e->kind, kind, memory_order_relaxed);
	struct vb_device *device = e->device ? atomic_exchange(&e->device, NULL) : NULL;
	if (device)
		vb_closing(device);
}

void vb_forget(unsigned first, unsigned last)
{
	for (unsigned fd = first; fd <= last && fd / LEAF_SIZE < LEAVES; fd++) {
		if (find(fd))
			vb_set_kind((int)fd, VB_UNKNOWN);
		else
			fd |= LEAF_SIZE - 1; /* skip the rest of a leaf that is not there */
	}
}

struct vb_device *vb_device(int fd)
{
	struct entry *e = find((unsigned)fd);
	return e ? e->device : NULL;
}

bool vb_set_device(int fd, struct vb_device *device)
{
	struct entry *e = make((unsigned)fd);
	if (e)
		e->device = device;
	return e != NULL;
}

/* probe returns the bits of the filter's answer. There are none without a filter. */
static long probe(int fd)
{
	long bits = -SYSCALL(fcntl, fd, F_GETFD, 0, 0, 0, VB_PROBE) - VB_PROBE_ANSWER;
	return bits < 0 ? 0 : bits;
}

bool vb_is_reserved(int fd)
{
	struct entry *e = fd < LEAST_RESERVED ? NULL : make((unsigned)fd);
	if (e && e->reserved == NOT_ASKED)
		e->reserved = probe(fd) & VB_PROBE_RESERVED ? RESERVED : NOT_RESERVED;
	return e && e->reserved == RESERVED;
}

/* fabric_bits returns those of the filter's answer that hold for every descriptor. */
static long fabric_bits(void)
{
	enum { UNASKED = -1 };
	static _Atomic long bits = UNASKED;
	if (bits == UNASKED)
		bits = probe(-1);
	return bits;
}

bool vb_machine_has_adapter(void)
{
	return fabric_bits() & VB_PROBE_REAL_ADAPTER;
}

bool vb_shows_ipoib(void)
{
	return fabric_bits() & VB_PROBE_SHOW_IPOIB;
}
