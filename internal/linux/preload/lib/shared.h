/* What the library shares with the rxe provider (rdma/rdma_user_rxe.h), and with the engine. The
 * engine's definitions, in ../../direct/layout.go and journal.go, explain each member, and a test
 * there holds the three together. */
#pragma once

#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/uio.h>

#include "filter.h"

#define VB_VERSION 7

/* The adapter's limits */
#define VB_MAX_QPS (1 << 14)
#define VB_MAX_CQS (1 << 15)
#define VB_KEY_SLOTS (1 << 17)
#define VB_MAX_SGES 32
#define VB_MAX_INLINE 512
#define VB_MAX_BATCH VB_MAX_SGES /* requests that one call copies */
#define VB_BURST_PACKETS 256     /* that one ACK answers */

/* The layout of an arena */
#define VB_WINDOW_SIZE (64 << 20)
#define VB_WINDOWS 256
#define VB_KEYS_OFFSET (8 << 20)
#define VB_CQ_STATES_OFFSET (16 << 20)
#define VB_JOURNALS_OFFSET (32 << 20)

/* What a datagram leaves free at the start of its receive. */
#define VB_GRH_SIZE 40
/* The bits of a memory key below its index. */
#define VB_KEY_TAG_BITS 8

#define VB_NO_DESCRIPTOR (-1)

typedef uint32_t vb_serial;  /* of an open device */
typedef uint32_t vb_handle;  /* of a QP, a CQ or an address handle */
typedef uint32_t vb_channel; /* a completion channel's number within its device */
typedef uint32_t vb_tag;     /* of whoever has locked a ring, or of an unlocked ring */
typedef uint32_t vb_pd;
typedef uint32_t vb_qpn;
typedef uint32_t vb_qkey;
typedef uint32_t vb_mkey;  /* an lkey or an rkey */
typedef uint32_t vb_index; /* into a ring */
typedef uint64_t vb_wr_id;
typedef uint64_t vb_addr;
typedef uint64_t vb_offset; /* into an arena */

/* The provider's queues. The enumerations have the values of libibverbs' own. */

enum vb_opcode { VB_WRITE, VB_WRITE_IMM, VB_SEND, VB_SEND_IMM, VB_READ, VB_COMPARE_SWAP, VB_FETCH_ADD };

enum vb_send_flag { VB_SIGNALED = 2, VB_SOLICITED = 4, VB_INLINE = 8 };

enum vb_access {
	VB_LOCAL_READ = 0,
	VB_LOCAL_WRITE = 1,
	VB_REMOTE_WRITE = 2,
	VB_REMOTE_READ = 4,
	VB_REMOTE_ATOMIC = 8,
};

enum vb_wc_opcode {
	VB_WC_SEND,
	VB_WC_WRITE,
	VB_WC_READ,
	VB_WC_COMPARE_SWAP,
	VB_WC_FETCH_ADD,
	VB_WC_RECV = 128,
	VB_WC_RECV_WRITE_IMM,
};

enum vb_wc_status { VB_SUCCESS, VB_LOCAL_PROTECTION_ERROR = 4 };

enum vb_wc_flag { VB_WITH_IMM = 2 };

/* struct rxe_sge */
struct vb_sge {
	vb_addr addr;
	uint32_t length;
	vb_mkey key;
};

/* struct rxe_send_wqe */
struct vb_send_wqe {
	vb_wr_id id;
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
			vb_addr addr;
			uint64_t compare_add, swap;
			vb_mkey rkey;
		} atomic;
		struct {
			vb_qpn qpn;
			vb_qkey qkey;
			uint32_t unused;
			vb_handle ah;
		} ud;
		uint32_t unused1[40];
	};
	uint32_t length;
	uint32_t unused2[2];
	uint32_t sges;
	uint32_t unused3[2];
	struct vb_sge data[]; /* or inline data */
};

/* struct rxe_recv_wqe */
struct vb_recv_wqe {
	vb_wr_id id;
	uint32_t unused0[5];
	uint32_t sges;
	uint32_t unused1[2];
	struct vb_sge data[];
};

/* struct ib_uverbs_wc */
struct vb_wc {
	vb_wr_id id;
	enum vb_wc_status status;
	enum vb_wc_opcode op;
	uint32_t payload_length; /* in the place of vendor_err */
	uint32_t len, imm;
	vb_qpn qp, src_qp;
	enum vb_wc_flag flags;
	uint16_t pkey_index, slid;
	uint8_t sl, path_bits, port, unused1;
};

/* An entry of a completion queue that the library polls. A ring's entries may end before this does. */
#define VB_MAX_PAYLOAD 200
struct vb_cqe {
	struct vb_wc wc;
	vb_addr buffer;
	unsigned char payload[VB_MAX_PAYLOAD];
};

#define VB_ENGINE_TAG ((vb_tag)0xffffffff)
/* This is added to the tag of an owner that has moved a ring's index on, and keeps the ring locked. */
#define VB_ADVANCED ((vb_tag)1 << 30)

/* The producer's or the consumer's side of a queue. The program's side has only an index. */
struct vb_side {
	union {
		_Atomic vb_index index;
		_Atomic uint64_t lock_word; /* the index, with a vb_tag above it */
	};
	_Atomic uint32_t srq_limit;
	uint32_t unused[29];
};

/* struct rxe_queue_buf */
struct vb_queue {
	uint32_t unused[32];
	struct vb_side producer, consumer;
	unsigned char entries[];
};

/* The engine's tables */

/* Where a queue is, and its shape. */
struct vb_ring {
	vb_offset offset;
	vb_tag unlocked;
	vb_index mask;
	uint32_t shift, sges;
};

/* Where a CQ is that the library polls. */
struct vb_location {
	struct vb_ring ring;
	_Atomic vb_tag tag;
};

enum vb_arm { VB_UNARMED, VB_ARM_SOLICITED, VB_ARM_NEXT, VB_ARM_MASK };

/* The bits of enum vb_arm, below a count of the events. */
typedef uint64_t vb_arming;

struct vb_cq_state {
	_Atomic vb_arming arming;
	uint64_t cookie;
	_Atomic vb_handle armable;
	_Atomic uint32_t wrapped;
	struct vb_location location;
	uint32_t unused[2];
};

struct vb_event_route {
	uint32_t cq;
	vb_channel channel;
	_Atomic int32_t arena, pipe;
};

/* A QP and its grant. */
struct vb_slot {
	_Atomic vb_handle handle;
	_Atomic int32_t error;
	_Atomic vb_tag tag;
	_Atomic uint32_t grant_expected;
	_Atomic int32_t memory;
	vb_serial peer;
	vb_pd pd, peer_pd, recv_pd;
	enum vb_access rights;
	vb_qpn qpn;
	uint8_t port, mtu_shift;
	bool reliable, signal_all;
	uint32_t out_overhead, back_overhead;
	vb_handle ah;
	vb_qpn to_qpn;
	vb_qkey to_qkey;
	uint32_t max_payload, unused;
	struct vb_event_route send_events, recv_events;
	struct vb_ring sends, send_cq, recvs, recv_cq;
	struct vb_wc recv_wc;
};

/* A memory region. */
struct vb_key {
	_Atomic vb_mkey key;
	vb_pd pd;
	enum vb_access access;
	uint32_t unused;
	vb_addr iova, addr;
	uint64_t len;
	uint64_t padding[3];
};

enum vb_checks { VB_FAULTS_SET = 1, VB_SANITIZED = 2 };

struct vb_tables {
	_Atomic int32_t error;
	_Atomic uint32_t open;
	_Atomic enum vb_checks checks;
	vb_serial serial;
	uint32_t unused[60];
	struct vb_slot slots[VB_MAX_QPS];
};

/* Journals */

enum vb_stage {
	VB_IDLE,
	VB_COPYING,
	VB_COPIED,
	VB_PUSHING_RECV,
	VB_NOTIFYING_RECV,
	VB_RECV_DONE,
	VB_PUSHING_SEND,
	VB_NOTIFYING_SEND,
};

/* A stage and the bits below, with the owner's thread id in the upper half. */
typedef uint64_t vb_state;
#define VB_STAGE_MASK ((vb_state)7)
#define VB_GRANTED ((vb_state)1 << 3)
/* These bits count the commits, and wrap. The lowest says which of the two totals is current. */
#define VB_ONE_COMMIT ((vb_state)1 << 4)
#define VB_COMMITS_MASK (((vb_state)1 << VB_OWNER_SHIFT) - VB_ONE_COMMIT)
#define VB_OWNER_SHIFT 32
#define VB_OWNER_MASK (~(vb_state)0 << VB_OWNER_SHIFT)

struct vb_totals {
	uint64_t messages;
	uint64_t out_packets, out_words;
	uint64_t back_packets, back_words;
	uint32_t psns;
	uint32_t recv_events, send_events;
	uint32_t writes, reads, atomics;
};

struct vb_journal {
	_Atomic vb_state state;
	_Atomic uint32_t executed;
	bool at_most_once, needs_recv_wc, needs_send_wc, solicited;
	struct vb_totals totals[2];
	struct vb_cqe recv_cqe;
	struct vb_wc send_wc;
	uint64_t operand;
	vb_offset event_offset;
	struct iovec iov[1 + VB_MAX_SGES];
	uint64_t unused[4];
};

/* Requests to the engine, which are an ioctl on the device */

#define VB_ATTACH (0xc0001bf0 | sizeof(struct vb_attachment) << 16)

enum vb_attach_op {
	VB_ATTACH_OWN,
	VB_ATTACH_ARENA,
	VB_ATTACH_OPEN_FD,
	VB_ATTACH_REGISTER_FD,
	VB_ATTACH_RELEASE_FDS,
	VB_ATTACH_DELIVER,
	VB_ATTACH_REFUSE_PAYLOADS,
};

/* What a grant uses a private descriptor for. */
enum vb_fd_role {
	VB_ROLE_MEMORY,
	VB_ROLE_RECV_ARENA,
	VB_ROLE_RECV_PIPE,
	VB_ROLE_SEND_ARENA,
	VB_ROLE_SEND_PIPE,
	VB_ROLE_NONE,
};

struct vb_attachment {
	uint32_t version;
	enum vb_attach_op op;
	vb_serial peer;
	uint32_t slot;
	enum vb_fd_role role;
	int32_t fd, pid;
	uint32_t direct;
	vb_addr canary;
	vb_addr payload, buffer;
	uint32_t length;
	vb_qpn qpn;
	bool released[VB_PRIVATE_END - VB_PRIVATE_FIRST];
};

/* What the engine tells the library about a command of libibverbs' */

#define VB_VERBS_IOCTL 0xc0181b01
#define VB_NOTICE_CQS 2

enum vb_notice_kind {
	VB_NOTICE_NONE,
	VB_NOTICE_CQ_CREATED,
	VB_NOTICE_CQ_MUST_BE_LOCKED,
	VB_NOTICE_QP_CREATED,
	VB_NOTICE_QP_EMPTIED,
	VB_NOTICE_KEY_WITHDRAWN,
};

struct vb_notice {
	enum vb_notice_kind kind;
	vb_qpn qpn;
	vb_handle cqs[VB_NOTICE_CQS];
	vb_addr object;
};

/* Calls of the data path, which are another ioctl on the device */

#define VB_CALL (0xc0001bf1 | sizeof(struct vb_call) << 16)
#define VB_MAX_FRAMES 32
#define VB_MAX_RANGES 64
#define VB_UNMAPPED_SIGNAL SIGURG

enum vb_call_op {
	VB_CALL_START,
	VB_CALL_POST_SEND,
	VB_CALL_POST_RECV,
	VB_CALL_POST_SRQ_RECV,
	VB_CALL_POLL_CQ,
	VB_CALL_ADMIT_SOME,
	VB_CALL_ADMIT_ALL_OR_NONE,
	VB_CALL_WAIT,
	VB_CALL_UNMAPPED,
	VB_CALL_WRITTEN,
	VB_CALL_ARMED_LATE,
};

struct vb_call {
	enum vb_call_op op;
	vb_handle handle;
	int32_t count;
	uint32_t depth;
	vb_addr data;
	vb_addr frames[VB_MAX_FRAMES];
};

struct vb_tools {
	vb_addr shadow_offset;
	uint32_t shadow_scale;
	bool valgrind, handles_signal;
	uint16_t unused;
};

struct vb_range {
	vb_addr start, end;
};

/* What goes with each of libibverbs' commands. */
struct vb_envelope {
	struct vb_notice notice;
	struct vb_call call; /* only its stack, and only for a sanitized device */
};
