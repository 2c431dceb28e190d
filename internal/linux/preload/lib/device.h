/* The uverbs devices that this process has open. */
#pragma once

#include <sys/types.h>

#include "arena.h"
#include "libc.h"
#include "shared.h"

/* The device at the other end of some QPs. */
struct vb_peer {
	struct vb_arena arena;
	struct vb_peer *next;
	unsigned users;
	pid_t pid;
	vb_addr canary;         /* a page that only its address space has, or 0 */
	_Atomic bool protected; /* Yama forbids reaching it by pid */
};

/* What this process keeps to itself about a QP. */
struct vb_qp_local {
	struct vb_peer *peer;       /* belongs to the journal's owner */
	_Atomic uint8_t impatience; /* doorbells to go before waiting for a grant again */
};

#define VB_LOCALS_IN_BLOCK 64

struct vb_device {
	int fd;
	pid_t process; /* that may use the direct path, or 0 */
	const struct vb_tables *tables; /* of which the slots are reached through the arena */
	struct vb_arena arena;
	struct vb_peer *peers;
	struct vb_qp_local *_Atomic senders[VB_MAX_QPS / VB_LOCALS_IN_BLOCK];
	_Atomic uint8_t slowness; /* how often the wait for a grant has been too short */
};

/* The parts of one QP. */
struct vb_qp {
	unsigned number; /* of its slot */
	const struct vb_slot *slot;
	struct vb_journal *journal; /* this and the next are NULL without the direct path */
	struct vb_qp_local *sender;
};

/* vb_opened attaches to a device that has just been opened. */
void vb_opened(int fd);

/* vb_closing frees a device that the table of descriptors has let go of. */
void vb_closing(struct vb_device *device);

/* vb_owns_memory reports false in a child of vfork. */
bool vb_owns_memory(void);

/* vb_thread returns the caller's thread id, or 0 if its process may not use the
 * device's direct path. */
pid_t vb_thread(const struct vb_device *device);

/* vb_find_qp fails if the slot cannot be mapped. */
bool vb_find_qp(struct vb_device *device, unsigned number, struct vb_qp *qp);

/* vb_peer returns the other end of a QP whose journal the caller owns, or NULL. */
struct vb_peer *vb_peer(struct vb_device *device, struct vb_qp_local *sender, vb_serial serial);

/* vb_open_private_fd asks for a descriptor that a QP's grant could have used. It then shows in the slot. */
void vb_open_private_fd(struct vb_device *device, unsigned slot, enum vb_need need);

/* vb_has_private_fds reports whether the process may hold such descriptors. */
bool vb_has_private_fds(void);

/* vb_close_private_fds closes them. */
void vb_close_private_fds(struct vb_device *device);

/* vb_arm carries out an ioctl, if that only arms a CQ. */
bool vb_arm(int fd, const void *argument);

/* vb_await_event goes before the read of a completion event. Waking a core costs more than
 * an answer takes, so a thread whose events have been coming soon looks for a moment first. */
void vb_await_event(int fd);

/* vb_rseq_area returns the thread's struct rseq, or NULL. */
void *vb_rseq_area(void);

/* vb_ring_doorbell carries out a write to a device, if that is a doorbell. */
bool vb_ring_doorbell(int fd, const void *data, size_t size, vb_result *result);

enum vb_outcome {
	VB_DRAINED,  /* the engine need not be woken */
	VB_DECLINED, /* there is a request that only the engine can finish */
	VB_NO_GRANT,
};

/* vb_drain carries out what it can of a send queue. */
enum vb_outcome vb_drain(struct vb_device *device, const struct vb_qp *qp);
