package ib

// Limits are what a channel adapter lets its programs have. The comments give the names in struct
// ibv_device_attr.
type Limits struct {
	QPs, CQs, SRQs     int // max_qp, max_cq and max_srq
	PDs, MRs, MWs, AHs int // max_pd, max_mr, max_mw and max_ah

	WRs, SGEs       int // max_qp_wr and max_sge, for each of a QP's queues
	SRQWRs, SRQSGEs int // max_srq_wr and max_srq_sge
	CQEs            int // max_cqe
	Inline          int // the most max_inline_data of a QP, which no query reports

	RdAtomic     int // max_qp_init_rd_atom: a QP's outstanding RDMA reads and atomics as requester
	DestRdAtomic int // max_qp_rd_atom: the same as responder

	Atomics  bool // atomic_cap is not IBV_ATOMIC_NONE
	OnDemand bool // regions may be registered for on-demand paging
}
