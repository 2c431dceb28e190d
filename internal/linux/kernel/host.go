//go:build linux

package kernel

import (
	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/access"
	"github.com/verbena-ib/verbena/internal/linux/procmem"
)

// hostLabel marks a value of RLIMIT_LOCKS as a host's number. Linux has not used
// that limit since 2.4, and unlike the environment it survives env -i.
const hostLabel = 0x5642 << 32

// LabelHost puts this process, and those that it starts, on a host.
func LabelHost(index int) error {
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_LOCKS, &limit); err != nil {
		return err
	}
	limit.Cur = hostLabel + uint64(index)
	return unix.Setrlimit(unix.RLIMIT_LOCKS, &limit)
}

func (k *Kernel) hostOf(t procmem.Thread) *access.Host {
	hosts := k.Cluster.Hosts
	if index := t.LocksLimit() - hostLabel; index < uint64(len(hosts)) {
		return hosts[index]
	}
	return hosts[k.Host]
}
