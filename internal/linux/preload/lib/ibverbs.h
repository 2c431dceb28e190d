/* The part of libibverbs' ABI that the library wraps, so that it builds without RDMA's headers.
 * Programs call these operations inline, so their places can never change. Each structure ends with
 * the last member that is used, and a test holds them against infiniband/verbs.h. */
#pragma once

#include <pthread.h>
#include <stddef.h>
#include <stdint.h>

#include "shared.h"

struct vb_ibv_cq;
struct vb_ibv_qp;
struct vb_ibv_srq;

/* A member that is a function of the provider's, and is left alone. */
typedef void (*vb_operation)(void);

/* struct ibv_recv_wr. A struct ibv_sge has the layout of a struct vb_sge. */
struct vb_ibv_recv_wr {
	vb_wr_id wr_id;
	struct vb_ibv_recv_wr *next;
	struct vb_sge *sg_list;
	int num_sge;
};

/* struct ibv_send_wr */
struct vb_ibv_send_wr {
	vb_wr_id wr_id;
	struct vb_ibv_send_wr *next;
};

typedef int (*vb_post_send)(struct vb_ibv_qp *, struct vb_ibv_send_wr *, struct vb_ibv_send_wr **);

/* struct ibv_context. A struct ibv_wc has the layout of a struct vb_wc. */
struct vb_ibv_context {
	void *device;
	vb_operation before_poll_cq[11];
	int (*poll_cq)(struct vb_ibv_cq *, int, struct vb_wc *);
	int (*req_notify_cq)(struct vb_ibv_cq *, int);
	vb_operation before_post_srq_recv[7];
	int (*post_srq_recv)(struct vb_ibv_srq *, struct vb_ibv_recv_wr *, struct vb_ibv_recv_wr **);
	vb_operation before_post_send[4];
	vb_post_send post_send;
	int (*post_recv)(struct vb_ibv_qp *, struct vb_ibv_recv_wr *, struct vb_ibv_recv_wr **);
	vb_operation after_post_recv[5];
	int cmd_fd;
};

/* struct ibv_srq */
struct vb_ibv_srq {
	struct vb_ibv_context *context;
	void *srq_context, *pd;
	vb_handle handle;
};

/* The operations of a struct ibv_cq_ex. */
struct vb_ibv_cq_operations {
	int (*start_poll)(struct vb_ibv_cq *, void *);
	int (*next_poll)(struct vb_ibv_cq *);
	void (*end_poll)(struct vb_ibv_cq *);
	enum vb_wc_opcode (*read_opcode)(struct vb_ibv_cq *);
	uint32_t (*read_vendor_err)(struct vb_ibv_cq *);
	uint32_t (*read_byte_len)(struct vb_ibv_cq *);
	uint32_t (*read_imm_data)(struct vb_ibv_cq *);
	vb_qpn (*read_qp_num)(struct vb_ibv_cq *);
	vb_qpn (*read_src_qp)(struct vb_ibv_cq *);
	enum vb_wc_flag (*read_wc_flags)(struct vb_ibv_cq *);
	uint32_t (*read_slid)(struct vb_ibv_cq *);
	uint8_t (*read_sl)(struct vb_ibv_cq *);
	uint8_t (*read_dlid_path_bits)(struct vb_ibv_cq *);
};

/* struct ibv_cq_ex, which starts as a struct ibv_cq. The provider allocates all of it for either,
 * and leaves the operations of a plain one null. */
struct vb_ibv_cq {
	struct vb_ibv_context *context;
	void *channel, *cq_context;
	vb_handle handle;
	int cqe;
	pthread_mutex_t mutex;
	pthread_cond_t cond;
	uint32_t comp_events_completed, async_events_completed;
	uint32_t comp_mask;
	enum vb_wc_status status;
	vb_wr_id wr_id;
	struct vb_ibv_cq_operations ex;
};

/* struct ibv_data_buf */
struct vb_ibv_data_buf {
	void *addr;
	size_t length;
};

/* The operations of a struct ibv_qp_ex that begin and end a batch of requests. */
struct vb_ibv_batch_operations {
	void (*wr_start)(struct vb_ibv_qp *);
	int (*wr_complete)(struct vb_ibv_qp *);
	void (*wr_abort)(struct vb_ibv_qp *);
};

/* struct ibv_qp_ex, which starts as a struct ibv_qp, and is allocated likewise. */
struct vb_ibv_qp {
	struct {
		struct vb_ibv_context *context;
		void *qp_context, *pd, *send_cq, *recv_cq, *srq;
		uint32_t handle, qp_num, state, qp_type;
		pthread_mutex_t mutex;
		pthread_cond_t cond;
		uint32_t events_completed;
	} qp_base;
	uint64_t comp_mask;
	vb_wr_id wr_id;
	unsigned wr_flags;
	vb_operation before_inline_data[13];
	void (*wr_set_inline_data)(struct vb_ibv_qp *, void *, size_t);
	void (*wr_set_inline_data_list)(struct vb_ibv_qp *, size_t, const struct vb_ibv_data_buf *);
	vb_operation before_batch[2];
	struct vb_ibv_batch_operations batch;
};
