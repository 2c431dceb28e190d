package verbs

import (
	"cmp"

	"github.com/verbena-ib/verbena/internal/backend"
)

// SRQ is a shared receive queue, from which several QPs take their receive requests.
type SRQ struct {
	o     object
	back  backend.SRQ
	recvs recvQueue
}

// SRQConfig describes a shared receive queue.
type SRQConfig struct {
	Depth int // the most requests in the queue; 0 means 64, or the device's limit if lower
	Spans int // the most spans in one request; 0 means 1
}

// NewSRQ creates a shared receive queue. A QP uses it by naming it in [QPConfig].
func (pd *PD) NewSRQ(c SRQConfig) (*SRQ, error) {
	if pd.isZero() {
		return nil, failed("create SRQ", backend.ZeroValue("PD"))
	}
	d := pd.o.device
	depth := cmp.Or(c.Depth, min(defaultDepth, d.limits.SRQDepth))
	spans := cmp.Or(c.Spans, 1)
	s := new(SRQ)
	err := d.create(&s.o, kindSRQ, func() (backend.Object, error) {
		if err := d.checkSRQSize(depth, spans); err != nil {
			return nil, err
		}
		back, err := pd.back.NewSRQ(depth, spans, d.eventHandler(Event{SRQ: s}))
		s.back = back
		s.recvs = recvQueue{lock: d.back.NewQueueLock(), back: back, maxSpans: spans}
		return back, err
	}, &pd.o)
	return orNil(s, err)
}

func (d *Device) checkSRQSize(depth, spans int) error {
	depthFits := depth >= 1 && depth <= d.limits.SRQDepth
	spansFit := spans >= 1 && spans <= d.limits.SRQSpans
	if !depthFits || !spansFit {
		return invalid("a queue has from 1 to %d requests (max_srq_wr), of 1 to %d spans (max_srq_sge)",
			d.limits.SRQDepth, d.limits.SRQSpans)
	}
	return nil
}

// PostRecv posts receive requests, as [QP.PostRecv] does.
func (s *SRQ) PostRecv(requests ...Recv) error {
	if s.isZero() {
		return failed(opPostRecv, backend.ZeroValue("SRQ"))
	}
	return s.recvs.post(&s.o, requests)
}

// SetLimit asks for one [EventSRQLimit], to come when fewer than n requests are left in the queue.
func (s *SRQ) SetLimit(n int) error {
	const op = "set an SRQ's limit"
	if s.isZero() {
		return failed(op, backend.ZeroValue("SRQ"))
	}
	return s.o.do(op, func() error {
		if n < 0 || n > s.o.device.limits.SRQDepth {
			return invalid("%d is beyond the queue's depth", n)
		}
		return s.back.SetLimit(n)
	})
}

// Close destroys the queue. It fails with EBUSY while a QP still uses it.
func (s *SRQ) Close() error {
	if s.isZero() {
		return failed("close", backend.ZeroValue("SRQ"))
	}
	return s.o.close()
}
