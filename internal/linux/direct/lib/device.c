/* Attaching to devices and to their peers. */
#include "device.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <unistd.h>

#include "libc.h"

/* Devices get descriptors below this. */
#define MAX_FD 4096

static struct vb_device *_Atomic devices[MAX_FD];

/* This page is zeroed in a forked child, however the child was made. */
static struct {
	_Atomic pid_t pid;
	_Atomic vb_addr canary;
	pthread_mutex_t peers_lock; /* and of channels */
} *self;

/* Where glibc 2.35 and later keep each thread's struct rseq. */
static const ptrdiff_t *rseq_offset;

static void *map(size_t size, int protection, int fd, vb_offset offset)
{
	int flags = fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED;
	vb_result addr = SYSCALL(mmap, NULL, size, protection, flags, fd, offset);
	if (addr < 0)
		return NULL;
	SYSCALL(madvise, addr, size, MADV_DONTDUMP);
	return (void *)addr;
}

static void unmap(const void *addr, size_t size)
{
	if (addr)
		SYSCALL(munmap, addr, size);
}

static void map_self(void)
{
	void *page = map(sizeof *self, PROT_READ | PROT_WRITE, -1, 0);
	if (page && SYSCALL(madvise, page, sizeof *self, MADV_WIPEONFORK) == 0)
		self = page;
	rseq_offset = dlsym(RTLD_DEFAULT, "__rseq_offset");
}

void *vb_rseq_area(void)
{
	struct {
		int32_t unused, cpu; /* negative unless the kernel has it */
	} *area = rseq_offset ? (void *)((char *)__builtin_thread_pointer() + *rseq_offset) : NULL;
	return area && area->cpu >= 0 ? area : NULL;
}

/* map_canary returns a page at a random one of 2^30 places, where nothing is mapped unasked, or 0. */
static vb_addr map_canary(void)
{
	uint32_t place;
	if (SYSCALL(getrandom, &place, sizeof place, GRND_NONBLOCK) != sizeof place)
		return 0;
	vb_addr wanted = ((vb_addr)1 << 45) + ((vb_addr)(place >> 2) << 12);
	vb_result page = SYSCALL(mmap, wanted, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
	return page > 0 && SYSCALL(madvise, page, 1, MADV_DONTFORK) == 0 ? (vb_addr)page : 0;
}

static bool attach(int fd, struct vb_attachment *a)
{
	vb_result result;
	a->version = VB_VERSION;
	do
		result = SYSCALL(ioctl, fd, VB_ATTACH, a);
	while (result == -EINTR);
	return result == 0;
}

/* map_part maps part of the arena that an attachment asks for. The descriptor
 * that it gets is the engine's, so the mapping does not keep the device open. */
static void *map_part(int fd, struct vb_attachment *a, vb_offset offset, size_t size, int protection)
{
	if (!attach(fd, a))
		return NULL;
	void *addr = map(size, protection, a->arena, offset);
	SYSCALL(close, a->arena);
	return addr;
}

void *vb_map(struct vb_device *device, struct vb_arena *arena, vb_offset offset)
{
	unsigned char *_Atomic *place = &arena->windows[offset / VB_WINDOW_SIZE];
	unsigned char *window = *place;
	if (!window) {
		struct vb_attachment a = {.peer = arena->serial};
		unsigned char *fresh = map_part(device->fd, &a, offset - offset % VB_WINDOW_SIZE, VB_WINDOW_SIZE, PROT_READ | PROT_WRITE);
		if (!fresh)
			return NULL;
		if (atomic_compare_exchange_strong(place, &window, fresh))
			window = fresh;
		else
			unmap(fresh, VB_WINDOW_SIZE);
	}
	return window + offset % VB_WINDOW_SIZE;
}

struct vb_signal *vb_signal(struct vb_device *device, struct vb_arena *arena, uint32_t cq)
{
	return vb_map(device, arena, VB_SIGNALS_OFFSET + cq * sizeof(struct vb_signal));
}

const struct vb_channel *vb_channel(struct vb_device *device, struct vb_arena *arena, const struct vb_notice *notice)
{
	for (struct vb_channel *c = arena->channels; notice->channel && c < arena->channels + VB_CHANNELS; c++) {
		if (!c->serial && pthread_mutex_trylock(&self->peers_lock) == 0) {
			struct vb_attachment a = {.peer = arena->serial, .channel = notice->channel};
			if (!c->serial && attach(device->fd, &a)) {
				c->arena = a.arena;
				c->pipe = a.pipe;
				c->serial = notice->channel;
			}
			pthread_mutex_unlock(&self->peers_lock);
		}
		if (!c->serial || c->serial == notice->channel)
			return c->serial == notice->channel ? c : NULL;
	}
	return NULL;
}

static void unmap_arena(struct vb_arena *arena)
{
	for (struct vb_channel *c = arena->channels; c < arena->channels + VB_CHANNELS && c->serial; c++) {
		SYSCALL(close, c->arena);
		SYSCALL(close, c->pipe);
	}
	unmap(arena->tables, sizeof *arena->tables);
	for (unsigned i = 0; i < VB_WINDOWS; i++)
		unmap(arena->windows[i], VB_WINDOW_SIZE);
}

static void free_peer(struct vb_peer *peer)
{
	if (peer->memory >= 0)
		SYSCALL(close, peer->memory);
	unmap_arena(&peer->arena);
	free(peer);
}

static struct vb_peer *new_peer(int fd, vb_serial serial)
{
	struct vb_attachment memory = {.peer = serial, .memory = -1}, tables = {.peer = serial};
	struct vb_peer *peer = calloc(1, sizeof *peer);
	if (!peer)
		return NULL;
	peer->arena.serial = serial;
	peer->memory = attach(fd, &memory) ? memory.memory : -1;
	peer->pid = memory.pid;
	peer->canary = memory.canary;
	if (peer->memory >= 0)
		peer->arena.tables = map_part(fd, &tables, 0, sizeof(struct vb_tables), PROT_READ);
	if (peer->arena.tables)
		return peer;
	free_peer(peer);
	return NULL;
}

struct vb_peer *vb_peer(struct vb_device *device, unsigned slot)
{
	vb_serial serial = device->arena.tables->slots[slot].peer;
	struct vb_peer *old = device->peer_of[slot], *peer = NULL;
	if (old && old->arena.serial == serial)
		return old;
	/* Rather than wait, leave this one request to the engine. */
	if (pthread_mutex_trylock(&self->peers_lock) != 0)
		return NULL;
	if (old)
		old->users--;
	for (struct vb_peer **link = &device->peers, *p; (p = *link);) {
		if (p->arena.serial == serial)
			peer = p;
		if (p == peer || p->users > 0) {
			link = &p->next;
		} else {
			*link = p->next;
			free_peer(p);
		}
	}
	if (!peer && (peer = new_peer(device->fd, serial))) {
		peer->next = device->peers;
		device->peers = peer;
	}
	if (peer)
		peer->users++;
	device->peer_of[slot] = peer;
	pthread_mutex_unlock(&self->peers_lock);
	return peer;
}

pid_t vb_thread(const struct vb_device *device)
{
	static __thread __attribute__((tls_model("initial-exec"))) struct {
		pid_t process, id;
	} thread;
	if (!device->process || device->process != self->pid)
		return 0;
	if (thread.process != device->process) {
		thread.id = (pid_t)SYSCALL(gettid, 0);
		thread.process = device->process;
	}
	return thread.id;
}

struct vb_device *vb_device(int fd)
{
	return fd >= 0 && fd < MAX_FD ? devices[fd] : NULL;
}

static void free_device(struct vb_device *device)
{
	for (struct vb_peer *peer = device->peers, *next; peer; peer = next) {
		next = peer->next;
		free_peer(peer);
	}
	unmap_arena(&device->arena);
	unmap(device, sizeof *device);
}

void vb_closing(int fd)
{
	struct vb_device *device = vb_device(fd);
	if (!device)
		return;
	/* A child of vfork shares our memory but closes descriptors of its own. */
	if (self->pid && self->pid != SYSCALL(getpid, 0))
		return;
	if (atomic_compare_exchange_strong(&devices[fd], &device, NULL))
		free_device(device);
}

void vb_opened(int fd)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, map_self);
	if (!self || fd >= MAX_FD)
		return;
	self->pid = (pid_t)SYSCALL(getpid, 0);
	/* One that was closed behind our back may have lost its peers' descriptors
	 * too, so it is forgotten and not freed. */
	devices[fd] = NULL;

	struct vb_device *device = map(sizeof *device, PROT_READ | PROT_WRITE, -1, 0);
	if (!device)
		return;
	if (!self->canary)
		self->canary = map_canary();
	struct vb_attachment a = {.canary = self->canary};
	device->fd = fd;
	device->arena.tables = map_part(fd, &a, 0, sizeof(struct vb_tables), PROT_READ);
	if (!device->arena.tables) {
		free_device(device);
		return;
	}
	if (a.direct && (device->journals = vb_map(device, &device->arena, VB_JOURNALS_OFFSET))) {
		device->process = self->pid;
		/* Under Yama, this lets the fabric's other programs reach us. */
		SYSCALL(prctl, PR_SET_PTRACER, a.pid);
	}
	devices[fd] = device;
}
