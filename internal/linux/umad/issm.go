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

// issm is an open issmN. A subnet manager holds it open to set IsSM in its port's capability mask,
// and only one program can at a time.
type issm struct{ release func() }

// ISSMOpener returns the open method of a port's issmN. It serves one open, which is tried again
// for as long as another program holds the device.
func ISSMOpener(port *mad.Port) chardev.Opener {
	var waiting *issmWait
	return func(pid int, _ chardev.ReadQueue) (chardev.Device, error) {
		release, err := port.OpenISSM()
		if err == nil {
			waiting.end()
			return issm{release: release}, nil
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

// issmWait lists a blocked open of an issmN among the fabric's waits. Nobody says when its caller
// gives up, so it counts as waiting from its second try until the tries stop.
type issmWait struct {
	log    *cause.Log
	wait   cause.Wait
	expiry *loop.Timer // ends the wait when the tries have stopped
	unlist func()      // nil unless it is listed
}

func newISSMWait(port *mad.Port, pid int) *issmWait {
	w := &issmWait{log: &port.Node.Net.Causes}
	w.wait = cause.Wait{
		Who:   fmt.Sprintf("pid %d", pid),
		For:   fmt.Sprintf("the subnet manager on %v to close its issm device", port),
		Since: time.Now(),
	}
	w.expiry = port.Node.Net.NewTimer(w.end)
	return w
}

// tried notes that the open has been tried again.
func (w *issmWait) tried() {
	const longerThanBetweenTries = time.Second
	w.expiry.Start(longerThanBetweenTries)
	if w.unlist == nil {
		w.unlist = w.log.AddSource(func() []cause.Wait { return []cause.Wait{w.wait} })
	}
}

// end does nothing to a wait that is nil or has ended.
func (w *issmWait) end() {
	if w != nil && w.unlist != nil {
		w.expiry.Stop()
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
func (s issm) Close()                                        { s.release() }
