package mad

import (
	"context"
	"fmt"
	"syscall"
	"time"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/loop"
	"github.com/verbena-ib/verbena/internal/wire"
)

const opCall = "send MAD"

// Patience is how long a request waits for its response.
type Patience struct {
	Timeout time.Duration // for each try
	Retries int
}

type transaction struct {
	request *wire.MAD
	timer   *loop.Timer
	done    chan struct{}

	response *wire.MAD
	err      error
}

// Call sends a request under a new transaction id and waits for the response.
// It takes the fabric's Loop itself.
func (p *Port) Call(ctx context.Context, request *wire.MAD, to Address, patience Patience) (*wire.MAD, error) {
	t := &transaction{request: request, done: make(chan struct{})}
	p.net.Do(func() { p.begin(t, to, patience) })
	select {
	case <-t.done:
	case <-ctx.Done():
		p.net.Do(func() { p.finish(t, nil, ctx.Err()) })
	}
	return t.response, t.err
}

func (p *Port) begin(t *transaction, to Address, patience Patience) {
	if p.pending == nil {
		p.pending = map[wire.TID]*transaction{}
	}
	p.lastTID++
	t.request.SetTID(p.lastTID)
	p.pending[p.lastTID] = t

	tries := 0
	try := func() {
		var err error
		switch tries++; {
		case p.stopped:
			err = p.errStopped()
		case tries > 1+patience.Retries:
			err = cause.Refuse(opCall, syscall.ETIMEDOUT, "no response to attribute %#x in %d tries", uint16(t.request.Attribute()), tries-1)
		default:
			err = p.send(t.request, to)
		}
		if t.timer.Start(patience.Timeout); err != nil {
			p.finish(t, nil, err)
		}
	}
	t.timer = p.net.NewTimer(try)
	try()
}

func (p *Port) finish(t *transaction, response *wire.MAD, err error) {
	if p.pending[t.request.TID()] != t {
		return
	}
	delete(p.pending, t.request.TID())
	t.timer.Stop()
	t.response, t.err = response, err
	close(t.done)
}

func (p *Port) match(response *wire.MAD) {
	if t := p.pending[response.TID()]; t != nil && t.request.Class() == response.Class() {
		p.finish(t, response, nil)
	} else {
		p.note(fmt.Errorf("a response of class %#x matches no request", uint8(response.Class())))
	}
}

func (p *Port) errStopped() error {
	return cause.Refuse(opCall, syscall.EIO, "%v has been removed", p.port.Node)
}

func (p *Port) stop() {
	p.stopped = true
	for _, t := range p.pending {
		p.finish(t, nil, p.errStopped())
	}
}
