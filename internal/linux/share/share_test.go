//go:build linux

package share

import (
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/linux/seccomp"
)

// countingFabric gives each guest its number as its result.
type countingFabric struct {
	keeper *Keeper[int32]
	visits atomic.Int32
	ended  atomic.Bool
}

func (f *countingFabric) Admit() Visit[int32] { return numberedVisit(f.visits.Add(1)) }
func (f *countingFabric) End(*int32)          { f.ended.Store(true) }

type numberedVisit int32

func (numberedVisit) Handle(*seccomp.Call) {}
func (v numberedVisit) Finish() *int32     { return new(int32(v)) }

// meet returns a guest and, if it was the first, the fabric that it has started.
func meet(t *testing.T, key string) (guest *Guest[int32], started *countingFabric) {
	t.Helper()
	guest, err := Meet[int32](fmt.Sprint(os.Getpid(), t.Name(), key), func(socket *os.File) (err error) {
		started = new(countingFabric)
		started.keeper, err = NewKeeper[int32](socket)
		if err == nil {
			go started.keeper.Serve(Welcome{Label: 7}, started)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return guest, started
}

// leave lends a listener that has been stopped, and returns the guest's result and warnings.
func leave(t *testing.T, guest *Guest[int32]) (result int32, warnings []string) {
	t.Helper()
	idle, err := unix.Eventfd(0, unix.EFD_CLOEXEC)
	if err != nil {
		t.Fatal(err)
	}
	listener, err := seccomp.NewListener(idle)
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	listener.Stop()
	got, err := guest.Lend(listener, func(warning string) { warnings = append(warnings, warning) })
	if err != nil {
		t.Fatal(err)
	}
	return *got, warnings
}

func TestAFabricLastsUntilItsLastGuestLeaves(t *testing.T) {
	first, fabric := meet(t, "")
	second, again := meet(t, "")
	other, othersFabric := meet(t, "other interfaces")
	defer leave(t, other)
	if fabric == nil || again != nil || othersFabric == nil || second.Label != 7 || second.Keeper != os.Getpid() {
		t.Fatalf("the guests have started %v, %v and %v, and got %+v", fabric, again, othersFabric, second.Welcome)
	}
	if result, _ := leave(t, first); result != 1 || fabric.ended.Load() {
		t.Errorf("the first guest got %d, and the fabric has ended: %v", result, fabric.ended.Load())
	}
	fabric.keeper.Warn("careful")
	result, warnings := leave(t, second)
	if result != 2 || fmt.Sprint(warnings) != "[careful]" || !fabric.ended.Load() {
		t.Errorf("the last guest got %d and %q, and the fabric has ended: %v", result, warnings, fabric.ended.Load())
	}
	next, nextFabric := meet(t, "")
	defer leave(t, next)
	if nextFabric == nil {
		t.Error("a process has become the guest of a fabric that has ended")
	}
}

func TestAKeeperThatFailsToStartFreesItsSocket(t *testing.T) {
	_, err := Meet[int32](fmt.Sprint(os.Getpid(), t.Name(), ""), func(*os.File) error { return unix.ENODEV })
	if !errors.Is(err, unix.ENODEV) {
		t.Errorf("got %v", err)
	}
	guest, fabric := meet(t, "")
	defer leave(t, guest)
	if fabric == nil {
		t.Error("the next guest has started no fabric")
	}
}
