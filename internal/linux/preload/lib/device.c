/* Attaching to devices and to their peers. */
#include "device.h"

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>
#include <sys/prctl.h>

#include "calls.h"
#include "libc.h"
#include "table.h"

#define GETRANDOM_NONBLOCK 1

/* A canary is any page of this range, where nothing is mapped unasked. */
#define CANARY_BASE ((vb_addr)1 << 45)
#define CANARY_RANGE ((vb_addr)1 << 42)

/* The process's own state. Its page is zeroed in a forked child, however the child was made. */
static struct {
	_Atomic pid_t pid;
	_Atomic vb_addr canary;
	_Atomic unsigned devices; /* that this process has opened itself */
	pthread_mutex_t peers_lock;
} *self;

/* Where glibc 2.35 and later keep each thread's struct rseq. */
static const ptrdiff_t *rseq_offset;

static void claim_self(void)
{
	self->pid = (pid_t)SYSCALL(getpid, 0);
}

static void map_self(void)
{
	vb_result page = map_anonymous(0, sizeof *self, 0);
	if (page > 0 && SYSCALL(madvise, page, sizeof *self, MADV_WIPEONFORK) == 0) {
		self = (void *)page;
		pthread_atfork(NULL, NULL, claim_self);
	}
}

bool vb_owns_memory(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, map_self);
	if (self && !self->pid)
		claim_self();
	return !self || self->pid == SYSCALL(getpid, 0);
}

/* The first claim must not be left to a child of vfork. */
__attribute__((constructor)) static void claim_at_start(void)
{
	vb_owns_memory();
}

/* gcc before 11 has no __builtin_thread_pointer on amd64. */
static char *thread_pointer(void)
{
	char *pointer;
#if defined(__x86_64__)
	__asm__("mov %%fs:0, %0" : "=r"(pointer));
#else
	pointer = __builtin_thread_pointer();
#endif
	return pointer;
}

void *vb_rseq_area(void)
{
	struct rseq_start {
		int32_t cpu_id_start;
		int32_t cpu_id; /* negative unless the area is registered with the kernel */
	};
	if (!rseq_offset)
		return NULL;
	struct rseq_start *area = (void *)(thread_pointer() + *rseq_offset);
	return area->cpu_id >= 0 ? area : NULL;
}

/* map_canary returns a page at a random address, which a forked child does not have, or 0. */
static vb_addr map_canary(void)
{
	uint32_t random;
	if (SYSCALL(getrandom, &random, sizeof random, GETRANDOM_NONBLOCK) != sizeof random)
		return 0;
	vb_addr wanted = CANARY_BASE + random * (vb_addr)getpagesize() % CANARY_RANGE;
	vb_result page = map_anonymous(wanted, 1, MAP_FIXED_NOREPLACE);
	if (page <= 0 || SYSCALL(madvise, page, 1, MADV_DONTFORK) != 0)
		return 0;
	return (vb_addr)page;
}

static void free_peer(struct vb_peer *peer)
{
	vb_close_arena(&peer->arena);
	free(peer);
}

static struct vb_peer *new_peer(int fd, vb_serial serial)
{
	struct vb_attachment a = {.op = VB_ATTACH_ARENA, .peer = serial};
	struct vb_peer *peer = calloc(1, sizeof *peer);
	if (!peer || !vb_attach(fd, &a)) {
		free(peer);
		return NULL;
	}
	struct vb_arena *arena = &peer->arena;
	arena->fd = fd;
	arena->serial = serial;
	peer->pid = a.pid;
	peer->canary = a.canary;
	/* What every peer needs is mapped while the descriptor is at hand. */
	vb_map_part(arena, a.fd, &arena->cq_states, VB_CQ_STATES_OFFSET, 1, PROT_READ | PROT_WRITE);
	close_uncaught(a.fd);
	return peer;
}

/* find_peer returns the peer of a serial number, or NULL. On its way it frees the others that no QP uses. */
static struct vb_peer *find_peer(struct vb_device *device, vb_serial serial)
{
	struct vb_peer *found = NULL;
	struct vb_peer **link = &device->peers;
	while (*link) {
		struct vb_peer *peer = *link;
		if (peer->arena.serial == serial)
			found = peer;
		if (peer == found || peer->users > 0) {
			link = &peer->next;
		} else {
			*link = peer->next;
			free_peer(peer);
		}
	}
	return found;
}

static struct vb_peer *find_or_add_peer(struct vb_device *device, vb_serial serial)
{
	struct vb_peer *peer = find_peer(device, serial);
	if (peer)
		return peer;
	peer = new_peer(device->fd, serial);
	if (peer) {
		peer->next = device->peers;
		device->peers = peer;
	}
	return peer;
}

struct vb_peer *vb_peer(struct vb_device *device, struct vb_qp_local *local, vb_serial serial)
{
	struct vb_peer *old = local->peer;
	if (old && old->arena.serial == serial)
		return old;
	/* Rather than wait, leave this one request to the engine. */
	if (pthread_mutex_trylock(&self->peers_lock) != 0)
		return NULL;
	if (old)
		old->users--;
	struct vb_peer *peer = find_or_add_peer(device, serial);
	if (peer)
		peer->users++;
	local->peer = peer;
	pthread_mutex_unlock(&self->peers_lock);
	return peer;
}

struct vb_qp_local *vb_find_local(struct vb_device *device, unsigned number)
{
	struct vb_qp_local *_Atomic *place = &device->locals[number / VB_LOCALS_IN_BLOCK];
	if (!*place) {
		struct vb_qp_local *fresh = calloc(VB_LOCALS_IN_BLOCK, sizeof *fresh);
		struct vb_qp_local *none = NULL;
		if (!atomic_compare_exchange_strong(place, &none, fresh))
			free(fresh);
	}
	struct vb_qp_local *block = *place;
	return block ? &block[number % VB_LOCALS_IN_BLOCK] : NULL;
}

bool vb_find_qp(struct vb_device *device, unsigned number, struct vb_qp *qp)
{
	*qp = (struct vb_qp){.slot_number = number, .slot = vb_slot(&device->arena, number)};
	if (device->process) {
		qp->journal = vb_journal(&device->arena, number);
		qp->local = vb_find_local(device, number);
	}
	return qp->slot != NULL;
}

bool vb_is_forked(const struct vb_device *device)
{
	return device->opener != self->pid;
}

pid_t vb_thread(const struct vb_device *device)
{
	static VB_THREAD_LOCAL struct {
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

static void free_device(struct vb_device *device)
{
	for (struct vb_peer *peer = device->peers, *next; peer; peer = next) {
		next = peer->next;
		free_peer(peer);
	}
	for (unsigned i = 0; i < VB_MAX_QPS / VB_LOCALS_IN_BLOCK; i++)
		free(device->locals[i]);
	for (unsigned i = 0; i < VB_MAX_CQS / VB_CQS_IN_BLOCK; i++)
		free(device->cqs[i]);
	vb_close_arena(&device->arena);
	free(device);
}

void vb_closing(struct vb_device *device)
{
	if (device->process == self->pid && --self->devices == 0)
		vb_close_private_fds(device);
	free_device(device);
}

/* attach_own maps what every device needs, and reports whether the doorbell can be served. */
static bool attach_own(struct vb_device *device)
{
	struct vb_arena *arena = &device->arena;
	if (!self->canary) {
		rseq_offset = dlsym(RTLD_DEFAULT, "__rseq_offset");
		self->canary = map_canary();
	}
	struct vb_attachment a = {.op = VB_ATTACH_OWN, .canary = self->canary};
	if (!vb_attach(device->fd, &a))
		return false;
	device->tables = (void *)vb_map_part(arena, a.fd, &arena->slots, 0, 1, PROT_READ);
	if (device->tables && a.direct) {
		vb_map_part(arena, a.fd, &arena->journals, VB_JOURNALS_OFFSET, 1, PROT_READ | PROT_WRITE);
		vb_map_part(arena, a.fd, &arena->cq_states, VB_CQ_STATES_OFFSET, 1, PROT_READ | PROT_WRITE);
		device->process = self->pid;
		/* Under Yama, this lets the fabric's other programs reach us. */
		SYSCALL(prctl, PR_SET_PTRACER, a.pid);
	}
	close_uncaught(a.fd);
	return device->tables != NULL;
}

void vb_opened(int fd)
{
	if (!vb_owns_memory() || !self)
		return;
	struct vb_device *device = calloc(1, sizeof *device);
	if (!device)
		return;
	device->fd = fd;
	device->arena.fd = fd;
	device->opener = self->pid;
	if (!attach_own(device) || !vb_set_device(fd, device)) {
		free_device(device);
		return;
	}
	if (device->process)
		self->devices++;
	if (vb_is_sanitized(device))
		vb_start_sanitizing(device);
}
