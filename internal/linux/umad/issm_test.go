//go:build linux

package umad

import (
	"errors"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/linux/chardev"
	. "github.com/verbena-ib/verbena/internal/testing/fabrictest"
)

// issmOpen returns a function that makes one try of one open of the issm device of the host b.
func issmOpen(f *Fabric) func() (chardev.Device, error) {
	port := f.Port("b")
	var opener chardev.Opener
	f.Net.Do(func() { opener = ISSMOpener(f.MAD.Port(port)) })
	return func() (d chardev.Device, err error) {
		f.Net.Do(func() { d, err = opener(7, nil) })
		return d, err
	}
}

func TestHoldingISSMSetsIsSMAndNothingElse(t *testing.T) {
	simulate(t, func(t *testing.T, f *Fabric) {
		port := f.Port("b")
		isSM := func() (set bool) {
			f.Net.Do(func() { set = port.Caps()&ib.CapIsSM != 0 })
			return set
		}
		p := &program{t: t, fabric: f, device: Must(issmOpen(f)())}
		if !isSM() {
			t.Error("IsSM is not set")
		}
		p.want(unix.EINVAL, p.readError(anySize))
		p.want(unix.ENOTTY, p.ioctl(0, nil))
		f.Net.Do(p.device.Close)
		if isSM() {
			t.Error("IsSM is still set")
		}
	})
}

func TestASecondOpenOfISSMWaitsWhileItIsTried(t *testing.T) {
	simulate(t, func(t *testing.T, f *Fabric) {
		holder := Must(issmOpen(f)())
		open := issmOpen(f)
		mustBlock := func() {
			if _, err := open(); !errors.Is(err, unix.EAGAIN) {
				t.Fatalf("a second open gave %v", err)
			}
		}
		// The built-in manager has waits of its own, for the program that holds the device.
		wantListed := func(want bool) {
			t.Helper()
			waits := strings.Join(f.Waits(), "\n")
			if strings.Contains(waits, "to close its issm device") != want {
				t.Errorf("the waits are %q; want the open among them: %v", waits, want)
			}
		}
		mustBlock()
		f.WantCause("only one program may hold its issm device")
		wantListed(false) // it may have had O_NONBLOCK

		mustBlock()
		wantListed(true)
		time.Sleep(time.Minute)
		wantListed(false) // it has been given up

		mustBlock()
		f.Net.Do(holder.Close)
		Must(open())
		wantListed(false)
	})
}
