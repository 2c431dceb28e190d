package verbs

import (
	"slices"
	"sync"

	"github.com/verbena-ib/verbena/internal/backend"
	"github.com/verbena-ib/verbena/internal/ib"
)

const opPostRecv = "post a receive"

// Recv is a work request for a receive queue (an ibv_recv_wr).
type Recv struct {
	ID    uint64 // comes back in the completion
	Spans []Span // where the message goes; their regions need LocalWrite
}

// PostRecv posts receive requests in order. If one is refused, those before it stay posted,
// and [Error.Posted] counts them. It does not allocate.
func (qp *QP) PostRecv(requests ...Recv) error {
	if qp.isZero() {
		return failed(opPostRecv, backend.ZeroValue("QP"))
	}
	if qp.config.SRQ != nil {
		return qp.o.do(opPostRecv, func() error { return invalid("%s takes its receives from an SRQ", qp.o.name) })
	}
	return qp.recvs.post(&qp.o, requests)
}

// recvQueue is the receive queue of a QP or an SRQ.
type recvQueue struct {
	lock     sync.Locker
	back     backend.Receiver
	maxSpans int
	scratch  []ib.RecvWR // reused, so that posting does not allocate
}

func (q *recvQueue) post(owner *object, requests []Recv) error {
	q.lock.Lock()
	defer q.lock.Unlock()
	if err := owner.usable(); err != nil {
		return failed(opPostRecv, err)
	}
	valid, refusal := q.convert(owner.device, requests)
	if len(valid) > 0 {
		if posted, err := q.back.PostRecv(valid); err != nil {
			return owner.device.failedAfter(posted, opPostRecv, err)
		}
	}
	return owner.device.failedAfter(len(valid), opPostRecv, refusal)
}

// convert converts the requests up to the first that is wrong, and says what is wrong with it.
func (q *recvQueue) convert(d *Device, requests []Recv) (valid []ib.RecvWR, err error) {
	q.scratch = slices.Grow(q.scratch[:0], len(requests))[:len(requests)]
	for i := range requests {
		wr := &q.scratch[i]
		wr.ID = ib.WRID(requests[i].ID)
		wr.SGEs, err = appendSGEs(wr.SGEs[:0], requests[i].Spans, d, q.maxSpans)
		if err != nil {
			return q.scratch[:i], err
		}
	}
	return q.scratch, nil
}

// appendSGEs checks a request's spans and converts them. It leaves out empty ones, because
// some adapters take a length of 0 for 2 GiB.
func appendSGEs(sges []ib.SGE, spans []Span, d *Device, maxSpans int) ([]ib.SGE, error) {
	if len(spans) > maxSpans {
		return sges, invalid("it has %d spans, and the queue takes %d", len(spans), maxSpans)
	}
	for i := range spans {
		sge, err := spans[i].sge(d)
		if err != nil {
			return sges, err
		}
		if sge.Len > 0 {
			sges = append(sges, sge)
		}
	}
	return sges, nil
}
