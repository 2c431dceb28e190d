package hca

// ExpireTimer acts as if the QP's timer had run out. Simulated time cannot pass between slices.
func (qp *QP) ExpireTimer() {
	qp.timer.Stop()
	qp.timeout()
}
