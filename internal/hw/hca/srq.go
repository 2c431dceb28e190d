package hca

import (
	"cmp"

	"github.com/verbena-ib/verbena/internal/ib"
)

// SRQConfig describes a shared receive queue.
type SRQConfig struct {
	PD          PD
	Depth, SGEs int
	OnEvent     ib.EventHandler
	Program     *Program // nil unless the SRQ is sanitized
}

// SRQ is a shared receive queue.
type SRQ struct {
	Queue   RecvQueue
	adapter *Adapter
	config  SRQConfig
	limit   int
	posted  postedRecvs // if it is sanitized
}

// NewSRQ makes a shared receive queue.
func (a *Adapter) NewSRQ(storage Storage, config SRQConfig) (*SRQ, error) {
	const op = "create SRQ"
	if err := cmp.Or(
		a.checkLimit(op, "max_wr", config.Depth, 1, a.srqDepthLimit()),
		a.checkLimit(op, "max_sge", config.SGEs, 0, limit{"max_srq_sge", a.Limits.SRQSGEs}),
	); err != nil {
		return nil, err
	}
	config.SGEs = max(config.SGEs, 1)
	queue, err := storage.NewRecvQueue(config.Depth, config.SGEs)
	if err != nil {
		return nil, err
	}
	return &SRQ{Queue: queue, adapter: a, config: config}, nil
}

func (a *Adapter) srqDepthLimit() limit { return limit{"max_srq_wr", a.Limits.SRQWRs} }

// Destroy frees the queue.
func (s *SRQ) Destroy() { s.Queue.Close() }

// Depth returns how many requests the SRQ is said to hold, which is within the adapter's limit even
// if its storage has rounded up past that.
func (s *SRQ) Depth() int { return min(s.Queue.Cap(), s.adapter.Limits.SRQWRs) }

// SGEs returns how many scatter/gather elements a request may have.
func (s *SRQ) SGEs() int { return s.config.SGEs }

// Limit returns the limit that the SRQ is armed with, or 0.
func (s *SRQ) Limit() int { return s.limit }

// SRQChange is a change to an SRQ. A nil field stays as it is.
type SRQChange struct {
	Depth *int
	// Limit asks for one EventSRQLimit, when fewer requests than this are left.
	Limit *int
}

// Modify applies all of a change or none of it.
func (s *SRQ) Modify(change SRQChange) error {
	const op = "modify SRQ"
	depth := s.Depth()
	if change.Depth != nil {
		depth = *change.Depth
	}
	limit := s.limit
	if change.Limit != nil {
		limit = *change.Limit
	}
	if err := checkRange(op, "srq_limit", limit, 0, depth); err != nil {
		return err
	}
	if change.Depth != nil {
		if err := s.adapter.resize(op, s.Queue, depth, s.adapter.srqDepthLimit()); err != nil {
			return err
		}
	}
	s.setLimit(limit)
	return nil
}

func (s *SRQ) setLimit(n int) {
	s.limit = n
	s.Queue.SetLimit(n)
}

// checkLimit raises the limit event, once, if taking a request has left too few.
func (s *SRQ) checkLimit() {
	if s.limit == 0 {
		return
	}
	if left, err := s.Queue.Len(); err == nil && left < s.limit {
		s.setLimit(0)
		s.config.OnEvent.Raise(ib.EventSRQLimit)
	}
}
