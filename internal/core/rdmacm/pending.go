package rdmacm

import (
	"fmt"
	"time"

	"github.com/verbena-ib/verbena/internal/cause"
)

// pending is a step of an id's that the fabric lists as waiting, from begin until end or abandon.
type pending struct {
	log    *cause.Log
	wait   func() cause.Wait
	unlist func() // nil unless it is listed
}

func (p *pending) begin(id *ID, format string, args ...any) {
	since := time.Now()
	p.log = &id.host.net.Causes
	p.wait = func() cause.Wait {
		return cause.Wait{Who: id.String(), For: fmt.Sprintf(format, args...), Since: since}
	}
	p.unlist = p.log.AddSource(func() []cause.Wait { return []cause.Wait{p.wait()} })
}

func (p *pending) end() {
	if p.unlist != nil {
		p.unlist()
	}
	*p = pending{}
}

// abandon is end for a step whose outcome nobody will hear.
func (p *pending) abandon() {
	if p.unlist != nil {
		p.log.Abandon(p.wait())
	}
	p.end()
}
