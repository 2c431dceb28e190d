//go:build linux

package umad

import (
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/core/mad"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/linux/chardev"
	"github.com/verbena-ib/verbena/internal/loop"
)

// issm is an open issmN, which does nothing but hold the port's seat for a subnet manager.
type issm struct{ leave func() }

// ISSMOpener opens the issmN of a port. It serves one open, which is tried again while it waits.
func ISSMOpener(port *mad.Port) chardev.Opener {
	var waiting *issmWait
	return func(pid int, _ chardev.Outlet) (chardev.Device, error) {
		leave, err := port.OpenISSM()
		if err == nil {
			waiting.end()
			return issm{leave}, nil
		}
		if waiting == nil {
			port.Node.Net.Causes.Addf("pid %d: %v, and only one program may hold its issm device", pid, err)
			waiting = newISSMWait(port, pid)
		} else {
			waiting.tried()
		}
		return nil, err
	}
}

// issmWait is an open of an issmN that is taken. Nobody says when its caller gives up, so it
// counts as waiting from its second try until the tries stop.
type issmWait struct {
	log    *cause.Log
	wait   cause.Wait
	lapse  *loop.Timer
	unlist func() // nil unless it is listed
}

func newISSMWait(port *mad.Port, pid int) *issmWait {
	w := &issmWait{log: &port.Node.Net.Causes}
	w.wait = cause.Wait{
		Who:   fmt.Sprintf("pid %d", pid),
		For:   fmt.Sprintf("the subnet manager on %v to close its issm device", port),
		Since: time.Now(),
	}
	w.lapse = port.Node.Net.NewTimer(w.end)
	return w
}

func (w *issmWait) tried() {
	const longerThanBetweenTries = time.Second
	w.lapse.Start(longerThanBetweenTries)
	if w.unlist == nil {
		w.unlist = w.log.AddSource(func() []cause.Wait { return []cause.Wait{w.wait} })
	}
}

// end does nothing to a wait that is nil or has ended.
func (w *issmWait) end() {
	if w != nil && w.unlist != nil {
		w.lapse.Stop()
		w.unlist()
		w.unlist = nil
	}
}

func errNoData() error {
	return cause.Refuse("use issm", unix.EINVAL, "it can only be held open, not read or written")
}

func (issm) Read(chardev.Caller, ib.Addr, int) (int, error)  { return 0, errNoData() }
func (issm) Write(chardev.Caller, ib.Addr, int) (int, error) { return 0, errNoData() }
func (issm) Ioctl(chardev.Caller, uint32, ib.Addr) error     { return unix.ENOTTY }
func (s issm) Close()                                        { s.leave() }
