//go:build linux

package launch

import (
	"github.com/verbena-ib/verbena/internal/linux/rawpoll"
)

// dedicatedThread runs functions on a thread that nothing else uses, since a filter
// cannot be taken off again. Closing it ends the thread, and so sends its
// children their death signal.
type dedicatedThread chan func()

func newDedicatedThread() dedicatedThread {
	t := make(dedicatedThread)
	go rawpoll.OnOwnThread(func() error { //nolint:errcheck,unparam // there is none
		for f := range t {
			f()
		}
		return nil
	})
	return t
}

func (t dedicatedThread) do(f func()) {
	done := make(chan struct{})
	t <- func() { f(); close(done) }
	<-done
}
