/* The uverbs devices that this process has open. */
#pragma once

#include <sys/types.h>

#include "arena.h"
#include "libc.h"
#include "lock.h"
#include "shared.h"

/* The device at the other end of some QPs. */
struct vb_peer {
	struct vb_arena arena;
	struct vb_peer *next;
	unsigned users; /* QPs */
	pid_t pid;
	vb_addr canary;             /* a page that only its address space has, or 0 */
	_Atomic bool pid_forbidden; /* Yama forbids reaching it by its id */
};

/* What this process keeps to itself about a QP. */
struct vb_qp_local {
	struct vb_peer *peer;    /* only the journal's owner may use this */
	_Atomic uint8_t backoff; /* doorbells to go before waiting for a grant again */
	_Atomic uint8_t posts_without_grant; /* in a row */
	vb_spinlock posting;                 /* held during each post to a sanitized QP */
};

#define VB_LOCALS_IN_BLOCK 64
#define VB_CQS_IN_BLOCK 64

/* Stands for a queue and the stack of a post to it. */
typedef uint64_t vb_call_hash;

#define VB_RECEIVERS 64

struct vb_device {
	int fd;
	pid_t opener;
	pid_t process;                  /* that may use the direct path: the opener, or 0 */
	const struct vb_tables *tables; /* only their header; vb_slot maps the slots */
	struct vb_arena arena;
	struct vb_peer *peers;
	_Atomic vb_call_hash receivers[VB_RECEIVERS]; /* see vb_describe_receiver */
	struct vb_qp_local *_Atomic locals[VB_MAX_QPS / VB_LOCALS_IN_BLOCK];
	struct vb_ibv_context *_Atomic context; /* once it has been wrapped */
	struct vb_cq *_Atomic cqs[VB_MAX_CQS / VB_CQS_IN_BLOCK];
	_Atomic bool refuses_payloads;
};

/* The parts of one QP. */
struct vb_qp {
	unsigned slot_number;
	const struct vb_slot *slot;
	/* These are NULL without the direct path. */
	struct vb_journal *journal;
	struct vb_qp_local *local;
};

/* device.c */

/* vb_opened attaches to a device that has just been opened. */
void vb_opened(int fd);

/* vb_closing frees a device that the table of descriptors has let go of. */
void vb_closing(struct vb_device *device);

/* vb_owns_memory reports whether the address space is the process's own, which it is not in a child
 * of vfork. */
bool vb_owns_memory(void);

/* vb_thread returns the caller's thread id, or 0 if its process may not use the
 * device's direct path. */
pid_t vb_thread(const struct vb_device *device);

/* vb_is_forked reports whether this process is a forked child of the one that has opened the device. */
bool vb_is_forked(const struct vb_device *device);

/* vb_find_local returns what the process keeps about the QP in a slot, or NULL if there is no memory. */
struct vb_qp_local *vb_find_local(struct vb_device *device, unsigned number);

/* vb_find_qp finds the parts of the QP in a slot. It fails if the slot cannot be mapped. */
bool vb_find_qp(struct vb_device *device, unsigned number, struct vb_qp *qp);

/* vb_peer returns the other end of a QP whose journal the caller owns, or NULL. */
struct vb_peer *vb_peer(struct vb_device *device, struct vb_qp_local *local, vb_serial serial);

/* vb_rseq_area returns the thread's struct rseq, or NULL. */
void *vb_rseq_area(void);

/* private.c */

/* vb_open_private_fd asks for a descriptor that a QP's grant could have used. It then shows in the slot. */
void vb_open_private_fd(struct vb_device *device, unsigned slot, enum vb_fd_role role);

/* vb_has_private_fds reports whether the process may have such descriptors. */
bool vb_has_private_fds(void);

/* vb_close_private_fds closes them. */
void vb_close_private_fds(struct vb_device *device);

/* commands.c */

/* vb_command makes one of libibverbs' commands, which is an ioctl on the device. */
vb_result vb_command(struct vb_device *device, void *command);

/* events.c */

/* vb_arm arms a CQ if the engine allows that, and reports whether it has. */
bool vb_arm(const struct vb_device *device, struct vb_cq_state *cq, vb_handle handle, bool solicited_only);

/* vb_await_event goes before the read of a completion event. Waking a core costs more than
 * an answer takes, so a thread whose events have been coming soon polls for a moment first. */
void vb_await_event(int fd);

/* doorbell.c and drain.c */

/* vb_ring_doorbell carries out a write to a device if that is a doorbell, and reports whether it was. */
bool vb_ring_doorbell(int fd, const void *data, size_t size, vb_result *result);

enum vb_outcome {
	VB_DRAINED,  /* the engine need not be woken */
	VB_DECLINED, /* there is a request that only the engine can finish */
	VB_NO_GRANT,
};

/* vb_drain carries out what it can of a send queue. */
enum vb_outcome vb_drain(struct vb_device *device, const struct vb_qp *qp);
