package rdmacm

import (
	"fmt"
	"time"

	"github.com/verbena-ib/verbena/internal/cause"
)

// waitEntry lists an operation among the fabric's waits, from begin until end or abandon.
type waitEntry struct {
	log    *cause.Log
	wait   func() cause.Wait
	unlist func() // nil while it is not listed
}

// begin lists the ID as waiting for what the format describes.
func (w *waitEntry) begin(id *ID, format string, args ...any) {
	since := time.Now()
	w.log = &id.host.net.Causes
	w.wait = func() cause.Wait {
		return cause.Wait{Who: id.String(), For: fmt.Sprintf(format, args...), Since: since}
	}
	w.unlist = w.log.AddSource(func() []cause.Wait { return []cause.Wait{w.wait()} })
}

func (w *waitEntry) end() {
	if w.unlist != nil {
		w.unlist()
	}
	*w = waitEntry{}
}

// abandon is end for an operation that is given up before it completes. That is recorded as a cause.
func (w *waitEntry) abandon() {
	if w.unlist != nil {
		w.log.Abandon(w.wait())
	}
	w.end()
}
