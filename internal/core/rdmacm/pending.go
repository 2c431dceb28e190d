package rdmacm

import (
	"fmt"
	"time"

	"github.com/verbena-ib/verbena/internal/cause"
)

// waitEntry is a step of an id's that the fabric lists as waiting, from begin until end or abandon.
type waitEntry struct {
	log    *cause.Log
	wait   func() cause.Wait
	unlist func() // nil unless it is listed
}

func (p *waitEntry) begin(id *ID, format string, args ...any) {
	since := time.Now()
	p.log = &id.host.net.Causes
	p.wait = func() cause.Wait {
		return cause.Wait{Who: id.String(), For: fmt.Sprintf(format, args...), Since: since}
	}
	p.unlist = p.log.AddSource(func() []cause.Wait { return []cause.Wait{p.wait()} })
}

func (p *waitEntry) end() {
	if p.unlist != nil {
		p.unlist()
	}
	*p = waitEntry{}
}

// abandon is end for a step whose outcome nobody will hear.
func (p *waitEntry) abandon() {
	if p.unlist != nil {
		p.log.Abandon(p.wait())
	}
	p.end()
}
