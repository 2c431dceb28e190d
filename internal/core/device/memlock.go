package device

import (
	"os"
	"syscall"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/hw/hca"
)

// MemoryLimit is a number of bytes that a process may lock, like RLIMIT_MEMLOCK.
type MemoryLimit uint64

// LockedMemory counts the pages that one process has pinned on all adapters, as Linux's pinned_vm does.
// Each region counts in whole pages, even those that another has too. A nil LockedMemory has no limit.
type LockedMemory struct {
	limit  MemoryLimit
	pinned uint64 // pages
}

// NewLockedMemory returns the count of a new process, or nil if there is no limit.
func NewLockedMemory(limit *MemoryLimit) *LockedMemory {
	if limit == nil {
		return nil
	}
	return &LockedMemory{limit: *limit}
}

// pin counts a region's pages, and returns the function that takes them off again.
func (l *LockedMemory) pin(region *hca.Region) (unpin func(), err error) {
	const op = "register MR"
	if l == nil || region.OnDemand {
		return func() {}, nil
	}
	if l.limit == 0 {
		return nil, cause.Refuse(op, syscall.EPERM, "the limit on locked memory (ulimit -l) is 0")
	}
	pageSize := uint64(os.Getpagesize())
	pages := region.Len/pageSize + (uint64(region.IOVA)%pageSize+region.Len%pageSize+pageSize-1)/pageSize
	if pages > uint64(l.limit)/pageSize-l.pinned {
		const kib = 1024
		return nil, cause.Refuse(op, syscall.ENOMEM,
			"it needs %d KiB of locked memory, other regions have %d KiB, and the limit (ulimit -l) is %d KiB",
			pages*(pageSize/kib), l.pinned*(pageSize/kib), l.limit/kib)
	}
	l.pinned += pages
	return func() { l.pinned -= pages }, nil
}
