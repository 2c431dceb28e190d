/* The operations that take the place of the provider's, in a context and in its extended CQs and QPs. */
#pragma once

#include "cq.h"

/* operations.c */

/* The provider's own operations, as the first context had them. */
extern struct vb_ibv_context vb_provider;

/* vb_wrap_context replaces the operations of a context, and reports whether they are now the library's. */
bool vb_wrap_context(struct vb_ibv_context *context);

/* vb_is_providers reports whether a member holds a function of the provider's. known remembers the last. */
bool vb_is_providers(vb_operation member, vb_operation _Atomic *known);

/* vb_wrap_extended_cq replaces the operations of an extended CQ. It leaves a plain one as it is. */
void vb_wrap_extended_cq(struct vb_ibv_cq *verbs);

/* posts.c */

int vb_post_send_list(struct vb_ibv_qp *qp, struct vb_ibv_send_wr *list, struct vb_ibv_send_wr **bad);
int vb_post_recv_list(struct vb_ibv_qp *qp, struct vb_ibv_recv_wr *list, struct vb_ibv_recv_wr **bad);
int vb_post_srq_recv_list(struct vb_ibv_srq *srq, struct vb_ibv_recv_wr *list, struct vb_ibv_recv_wr **bad);

/* vb_wrap_extended_qp is vb_wrap_extended_cq for a QP. */
void vb_wrap_extended_qp(struct vb_ibv_qp *qp);
