/* What the library shares with the engine (../layout.go), and with the rxe
 * provider (rdma/rdma_user_rxe.h). */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/uio.h>

#include "filter.h"

#define VB_VERSION 4
#define VB_MAX_QPS (1 << 14)
#define VB_MAX_CQS (1 << 15)
#define VB_KEY_SLOTS (1 << 17)
#define VB_MAX_SGES 32
#define VB_BURST_PACKETS 256
#define VB_WINDOW_SIZE (64 << 20)
#define VB_WINDOWS 256
#define VB_KEYS_OFFSET (8 << 20)
#define VB_SIGNALS_OFFSET (16 << 20)
#define VB_JOURNALS_OFFSET (32 << 20)
#define VB_ATTACH (0xc0001bf0 | sizeof(struct vb_attachment) << 16)
#define VB_NO_DESCRIPTOR (-1)

typedef uint32_t vb_serial; /* of an open device */
typedef uint32_t vb_handle; /* of a QP, a CQ or an address handle */
typedef uint32_t vb_tag;    /* of a ring's holder, or of a free ring */
typedef uint32_t vb_pd;
typedef uint32_t vb_mkey;
typedef uint32_t vb_index; /* into a ring */
typedef uint64_t vb_addr;
typedef uint64_t vb_offset; /* into an arena */

enum vb_opcode { VB_WRITE, VB_WRITE_IMM, VB_SEND, VB_SEND_IMM, VB_READ, VB_COMPARE_SWAP, VB_FETCH_ADD };
enum vb_send_flag { VB_SIGNALED = 2, VB_SOLICITED = 4, VB_INLINE = 8 };
enum vb_access { VB_LOCAL_READ = 0, VB_LOCAL_WRITE = 1, VB_REMOTE_WRITE = 2, VB_REMOTE_READ = 4, VB_REMOTE_ATOMIC = 8 };
enum vb_wc_opcode { VB_WC_SEND, VB_WC_WRITE, VB_WC_READ, VB_WC_COMPARE_SWAP, VB_WC_FETCH_ADD, VB_WC_RECV = 128, VB_WC_RECV_WRITE_IMM };
enum vb_wc_flag { VB_WITH_IMM = 2 };
enum vb_arm { VB_UNARMED, VB_ARM_SOLICITED, VB_ARM_NEXT, VB_ARM_MASK };

struct vb_sge {
	vb_addr addr;
	uint32_t length;
	vb_mkey key;
};

struct vb_send_wqe {
	uint64_t id;
	uint32_t unused0;
	enum vb_opcode opcode;
	enum vb_send_flag flags;
	uint32_t imm;
	union {
		struct {
			vb_addr addr;
			vb_mkey rkey;
		} rdma;
		struct {
			uint64_t addr, compare_add, swap;
			vb_mkey rkey;
		} atomic;
		struct {
			uint32_t qpn, qkey, unused;
			vb_handle ah;
		} ud;
		uint32_t unused1[40];
	};
	uint32_t length;
	uint32_t unused2[2];
	uint32_t sges;
	uint32_t unused3[2];
	struct vb_sge data[];
};

struct vb_recv_wqe {
	uint64_t id;
	uint32_t unused0[5];
	uint32_t sges;
	uint32_t unused1[2];
	struct vb_sge data[];
};

struct vb_wc {
	uint64_t id;
	uint32_t status;
	enum vb_wc_opcode op;
	uint32_t unused0, len, imm, qp, src_qp;
	enum vb_wc_flag flags;
	uint16_t pkey_index, slid;
	uint8_t sl, path_bits, port, unused1;
};

/* One side of a queue. The program's side has only an index. */
struct vb_cursor {
	union {
		_Atomic vb_index index;
		_Atomic uint64_t tagged; /* the index, with a vb_tag above it */
	};
	_Atomic uint32_t watch; /* an SRQ's limit */
	uint32_t unused[29];
};

struct vb_queue {
	uint32_t unused[32];
	struct vb_cursor producer, consumer;
	unsigned char entries[];
};

struct vb_ring {
	vb_offset offset;
	vb_tag free;
	vb_index mask;
	uint32_t shift, sges;
};

/* The bits of enum vb_arm, below a count of the events. */
typedef uint64_t vb_arming;

struct vb_signal {
	_Atomic vb_arming arming;
	uint64_t cookie;
	_Atomic vb_handle lent;
	uint32_t unused[11];
};

struct vb_notice {
	uint32_t cq, channel;
	_Atomic int32_t arena, pipe;
};

struct vb_slot {
	_Atomic vb_handle handle;
	_Atomic int32_t error;
	_Atomic vb_tag tag;
	_Atomic uint32_t expected;
	_Atomic int32_t memory;
	vb_serial peer;
	vb_pd pd, peer_pd, recv_pd;
	enum vb_access rights;
	uint32_t qpn;
	uint8_t port, mtu_shift;
	bool reliable, signal_all;
	uint32_t out_overhead, back_overhead;
	vb_handle ah;
	uint32_t to_qpn, to_qkey;
	struct vb_notice send_notice, recv_notice;
	struct vb_ring sends, send_cq, recvs, recv_cq;
	struct vb_wc recv;
};

struct vb_key {
	_Atomic vb_mkey key;
	vb_pd pd;
	enum vb_access access;
	uint32_t unused;
	vb_addr iova, addr;
	uint64_t len;
	uint64_t padding[3];
};

struct vb_tables {
	_Atomic int32_t error;
	_Atomic uint32_t open;
	uint32_t unused[62];
	struct vb_slot slots[VB_MAX_QPS];
};

enum vb_stage { VB_IDLE, VB_COPYING, VB_COPIED, VB_PUSHING_RECV, VB_NOTIFYING_RECV, VB_RECV_DONE, VB_PUSHING_SEND, VB_NOTIFYING_SEND };

/* A stage and the bits below, with the owner's thread id in the upper half. */
typedef uint64_t vb_state;
#define VB_STAGE_MASK ((vb_state)7)
#define VB_GRANTED ((vb_state)1 << 3)
/* These bits count the commits, and wrap. The lowest says which of the two totals is current. */
#define VB_ONE_COMMIT ((vb_state)1 << 4)
#define VB_COMMITS_MASK (((vb_state)1 << 32) - VB_ONE_COMMIT)

struct vb_totals {
	uint64_t messages, psns, out_packets, out_words, back_packets, back_words, events[2];
};

struct vb_journal {
	_Atomic vb_state state;
	_Atomic uint32_t landed;
	bool only_once, owes_recv, owes_send, solicited;
	struct vb_totals totals[2];
	struct vb_wc recv, send;
	uint64_t operand;
	vb_offset event;
	struct iovec iov[1 + VB_MAX_SGES];
	uint64_t unused[6];
};

enum vb_attach_op { VB_ATTACH_OWN, VB_ATTACH_ARENA, VB_ATTACH_BORROW, VB_ATTACH_KEEP, VB_ATTACH_RETURN };

/* One of the descriptors that a grant can use. */
enum vb_need { VB_NEED_MEMORY, VB_NEED_RECV_ARENA, VB_NEED_RECV_PIPE, VB_NEED_SEND_ARENA, VB_NEED_SEND_PIPE, VB_NEED_NOTHING };

struct vb_attachment {
	uint32_t version;
	enum vb_attach_op op;
	vb_serial peer;
	uint32_t slot;
	enum vb_need need;
	int32_t fd, pid;
	uint32_t direct;
	vb_addr canary;
	bool held[VB_PRIVATE_END - VB_PRIVATE_FIRST];
};
