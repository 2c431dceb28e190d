package hca

// This file has an adapter's limits, and the checks against them.

import (
	"fmt"
	"syscall"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/ib"
)

// These are the limits of the largest adapter. Adapter.Limits may be lower.
const (
	MaxQPs      = 1 << 14
	MaxCQs      = 1 << 15
	MaxSRQs     = 1 << 14
	MaxPDs      = 1 << 15
	MaxAHs      = 1 << 17
	MaxMRs      = 1 << 16
	MaxMWs      = 1 << 15
	MaxWRs      = 1<<15 - 1
	MaxCQEs     = 1<<19 - 1
	MaxSGEs     = 32
	MaxInline   = 512
	MaxRdAtomic = 16
)

// These limits are the same on every adapter.
const (
	MaxMessage      = 1 << 30
	MaxGroups       = 1024
	MaxGroupMembers = 256
)

// FullLimits returns the limits of the largest adapter, which a new one has.
func FullLimits() ib.Limits {
	return ib.Limits{
		QPs: MaxQPs, CQs: MaxCQs, SRQs: MaxSRQs,
		PDs: MaxPDs, MRs: MaxMRs, MWs: MaxMWs, AHs: MaxAHs,
		WRs: MaxWRs, SGEs: MaxSGEs,
		SRQWRs: MaxWRs, SRQSGEs: MaxSGEs,
		CQEs: MaxCQEs, Inline: MaxInline,
		RdAtomic: MaxRdAtomic, DestRdAtomic: MaxRdAtomic,
		Atomics: true, OnDemand: true,
	}
}

// limitsFor returns the limits of a QP. The adapter's do not bind the stack's own QPs.
func (a *Adapter) limitsFor(config *QPConfig) ib.Limits {
	if config.Internal {
		return FullLimits()
	}
	return a.Limits
}

// limit is one of an adapter's limits, with the name that causes give it.
type limit struct {
	name string
	most int
}

// checkLimit refuses a size that is below least or above one of the adapter's limits.
func (a *Adapter) checkLimit(op, what string, n, least int, l limit) error {
	if n > l.most {
		return cause.Refuse(op, syscall.EINVAL, "%s must be from %d to %d, not %d: that is the %s of %v",
			what, least, l.most, n, l.name, a)
	}
	return checkRange(op, what, n, least, l.most)
}

// checkAtomics returns an error unless the adapter has atomic operations.
func (a *Adapter) checkAtomics() error {
	if !a.Limits.Atomics {
		return fmt.Errorf("%v has no atomic operations: its atomic_cap is IBV_ATOMIC_NONE", a)
	}
	return nil
}
