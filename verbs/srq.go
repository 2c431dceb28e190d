package verbs

import (
	"cmp"

	"github.com/verbena-ib/verbena/internal/backend"
)

// SRQ is a receive queue that QPs share.
type SRQ struct {
	o     object
	back  backend.SRQ
	recvs receiver
}

// SRQConfig describes a shared receive queue.
type SRQConfig struct {
	Depth int // 0 is 64
	Spans int // in a request; 0 is 1
}

// NewSRQ makes a shared receive queue.
func (pd *PD) NewSRQ(c SRQConfig) (*SRQ, error) {
	d, s := pd.o.device, new(SRQ)
	c = SRQConfig{cmp.Or(c.Depth, defaultDepth), cmp.Or(c.Spans, 1)}
	return orNil(s, d.create(&s.o, kindSRQ, func() (_ backend.Object, err error) {
		if err = d.checkSizes(c.Spans, c.Depth); err == nil {
			s.back, err = pd.back.NewSRQ(c.Depth, c.Spans, d.handler(Event{SRQ: s}))
		}
		s.recvs = receiver{lock: d.back.NewQueueLock(), back: s.back, spans: c.Spans}
		return s.back, err
	}, &pd.o))
}

// PostRecv posts requests in order, until one is refused. It does not allocate.
func (s *SRQ) PostRecv(requests ...Recv) error { return s.recvs.post(&s.o, requests) }

// SetLimit asks for one EventSRQLimit, when fewer than n requests are left.
func (s *SRQ) SetLimit(n int) error {
	return s.o.do("set an SRQ's limit", func() error {
		if n < 0 || n > s.o.device.limits.Depth {
			return invalid("%d is beyond the queue's depth", n)
		}
		return s.back.SetLimit(n)
	})
}

// Close frees the queue.
func (s *SRQ) Close() error { return s.o.close() }
