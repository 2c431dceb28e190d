package cli

import (
	"fmt"

	"github.com/docker/go-units"
	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/core/device"
)

// parseMemlock reads the value of --memlock. It returns nil for no limit.
func parseMemlock(text string) (*device.MemoryLimit, error) {
	if text == "unlimited" {
		return nil, nil //nolint:nilnil // nil is no limit
	}
	size, err := units.RAMInBytes(text)
	if err != nil || size < 0 {
		return nil, fmt.Errorf("--memlock is a size such as 64K, 8M or 1G, or unlimited, not %.40q", text)
	}
	return new(device.MemoryLimit(size)), nil
}

// showMemlock has the fabric's programs see a limit as their RLIMIT_MEMLOCK, as far as the hard limit allows.
func showMemlock(limit device.MemoryLimit) error {
	var now unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_MEMLOCK, &now); err != nil {
		return err
	}
	shown := min(uint64(limit), now.Max)
	return unix.Setrlimit(unix.RLIMIT_MEMLOCK, &unix.Rlimit{Cur: shown, Max: shown})
}
