/* The uverbs devices that this process has open. */
#pragma once

#include <sys/types.h>

#include "shared.h"

/* The descriptors that a completion channel's events go from and to. */
struct vb_channel {
	_Atomic uint32_t serial;
	int arena, pipe;
};

/* The events of any further channels of a device are left to the engine. */
#define VB_CHANNELS 8

/* A device's arena, this process's own or a peer's. */
struct vb_arena {
	vb_serial serial; /* 0 for our own */
	const struct vb_tables *tables;
	unsigned char *_Atomic windows[VB_WINDOWS];
	struct vb_channel channels[VB_CHANNELS];
};

struct vb_peer {
	struct vb_arena arena;
	struct vb_peer *next;
	unsigned users;
	pid_t pid;
	vb_addr canary;         /* a page that only its address space has, or 0 */
	int memory;             /* its /proc/PID/mem */
	_Atomic bool protected; /* Yama forbids reaching it by pid */
};

struct vb_device {
	int fd;
	pid_t process; /* that may use the direct path, or 0 */
	struct vb_arena arena;
	struct vb_journal *journals;
	struct vb_peer *peers;
	struct vb_peer *peer_of[VB_MAX_QPS]; /* each belongs to its journal's owner */
	_Atomic uint8_t slowness; /* how often the wait for a grant has been too short */
	_Atomic uint8_t impatience[VB_MAX_QPS]; /* doorbells to go before waiting for a grant again */
};

/* vb_opened and vb_closing keep track of which descriptors are devices. */
void vb_opened(int fd);
void vb_closing(int fd);

/* vb_device returns the device that a descriptor is, or NULL. */
struct vb_device *vb_device(int fd);

/* vb_thread returns the caller's thread id, or 0 if its process may not use the
 * device's direct path. */
pid_t vb_thread(const struct vb_device *device);

/* vb_peer returns the other end of a QP whose journal the caller owns, or NULL. */
struct vb_peer *vb_peer(struct vb_device *device, unsigned slot);

/* vb_map returns the address of an offset, or NULL. */
void *vb_map(struct vb_device *device, struct vb_arena *arena, vb_offset offset);

/* vb_signal returns how a CQ is armed, or NULL. */
struct vb_signal *vb_signal(struct vb_device *device, struct vb_arena *arena, uint32_t cq);

/* vb_channel returns a CQ's channel, or NULL. */
const struct vb_channel *vb_channel(struct vb_device *device, struct vb_arena *arena, const struct vb_notice *notice);

/* vb_arm carries out an ioctl, if that only arms a CQ. */
bool vb_arm(int fd, const void *argument);

/* vb_await_event goes before the read of a completion event. Waking a core costs more than
 * an answer takes, so a thread whose events have been coming soon looks for a moment first. */
void vb_await_event(int fd);

/* vb_rseq_area returns the thread's struct rseq, or NULL. */
void *vb_rseq_area(void);

/* vb_write is write for any descriptor but a uverbs device, given libc's. */
ssize_t vb_write(ssize_t (*next)(int, const void *, size_t), int fd, const void *data, size_t size);

/* vb_changing says that a descriptor is about to be closed, or to take one of RDMA's ioctls. */
void vb_changing(int fd, bool closing);

enum vb_outcome {
	VB_DRAINED,  /* the engine need not be woken */
	VB_DECLINED, /* there is a request that only the engine can finish */
	VB_NO_GRANT,
};

/* vb_drain carries out what it can of a send queue. */
enum vb_outcome vb_drain(struct vb_device *device, unsigned slot);
