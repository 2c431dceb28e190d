package device_test

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/mem"
)

// lockingProcess returns one process's contexts on two adapters.
func lockingProcess(limit device.MemoryLimit) (contexts []*device.Context) {
	locked := device.NewLockedMemory(&limit)
	host := new(device.Host)
	for _, adapter := range adapters(2) {
		c := open(host, adapter, hca.Local{}, nil)
		c.Locked = locked
		contexts = append(contexts, c)
	}
	return contexts
}

func register(c *device.Context, region hca.Region) (*device.MR, error) {
	region.Space = &mem.Buffer{}
	return c.NewMR(must(c.NewPD()), region)
}

func wantRegistration(t *testing.T, c *device.Context, region hca.Region, want error) {
	t.Helper()
	if _, err := register(c, region); !errors.Is(err, want) {
		t.Errorf("registering %d bytes at %v gives %v, want %v", region.Len, region.IOVA, err, want)
	}
}

func TestARegionLocksWholePages(t *testing.T) {
	page := uint64(os.Getpagesize())
	for _, c := range []struct{ start, length, pages uint64 }{
		{0, 1, 1}, {0, page, 1}, {0, page + 1, 2}, {page - 1, 1, 1}, {page - 1, 2, 2}, {1, 2 * page, 3},
	} {
		region := hca.Region{IOVA: ib.Addr(c.start), Len: c.length}
		enough := device.MemoryLimit(c.pages * page)
		wantRegistration(t, lockingProcess(enough)[0], region, nil)
		wantRegistration(t, lockingProcess(enough - 1)[0], region, syscall.ENOMEM)
	}
}

func TestLockedMemoryIsCountedOverAllAdaptersUntilItIsFreed(t *testing.T) {
	page := os.Getpagesize()
	contexts := lockingProcess(device.MemoryLimit(2 * page))
	onePage := hca.Region{Len: 1}
	first := must(register(contexts[0], onePage))
	must(register(contexts[1], onePage)) // the same page counts again
	_, err := register(contexts[0], onePage)
	want := fmt.Sprintf("it needs %d KiB of locked memory, other regions have %d KiB", page>>10, 2*page>>10)
	if !errors.Is(err, syscall.ENOMEM) || !strings.Contains(err.Error(), want) {
		t.Errorf("a third page gives %v, want %s", err, want)
	}

	if err := first.Destroy(); err != nil {
		t.Fatal(err)
	}
	wantRegistration(t, contexts[1], onePage, nil)
	wantRegistration(t, contexts[1], onePage, syscall.ENOMEM)
	contexts[1].Close()
	wantRegistration(t, contexts[0], hca.Region{Len: uint64(2 * page)}, nil)
}

func TestARegionThatIsRefusedLocksNothing(t *testing.T) {
	c := lockingProcess(device.MemoryLimit(os.Getpagesize()))[0]
	wantRegistration(t, c, hca.Region{Len: 1, Access: ib.AccessRemoteWrite}, syscall.EINVAL)
	wantRegistration(t, c, hca.Region{Len: 1}, nil)
}

func TestALimitOfZeroAllowsOnlyRegionsOnDemand(t *testing.T) {
	c := lockingProcess(0)[0]
	wantRegistration(t, c, hca.Region{Len: 1}, syscall.EPERM)
	wantRegistration(t, c, hca.Region{Len: 1 << 30, OnDemand: true}, nil)
}
