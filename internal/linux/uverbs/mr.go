//go:build linux

package uverbs

import (
	"encoding/binary"
	"math"
	"os"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/linux/abi"
	"github.com/verbena-ib/verbena/internal/linux/direct"
	"github.com/verbena-ib/verbena/internal/linux/memcheck"
	"github.com/verbena-ib/verbena/internal/linux/procmem"
)

// These access flags, from enum ib_uverbs_access_flags, concern Linux and not the adapter.
const (
	accessOnDemand = 1 << 6
	accessHugeTLB  = 1 << 7
	accessFlush    = 1<<8 | 1<<9 // global and persistent
	accessOptional = 0x3ff << 20 // flags that a driver may ignore
	accessRelaxed  = 1 << 20     // the first of those
)

// accessWritable is the flags that let the adapter write to a region, as in Linux's
// ib_access_writable.
const accessWritable = ib.AccessLocalWrite | ib.AccessRemoteWrite | ib.AccessRemoteAtomic |
	ib.AccessWindowBind

// mr is a memory region.
type mr struct {
	*device.MR
	// foreign is the process that registered it, if that is not the one that opened the device.
	foreign *procmem.Process
	watched *memcheck.Region // nil unless it is sanitized
}

func (m *mr) release() {
	if m.foreign != nil {
		m.foreign.Close()
	}
	if m.watched != nil {
		m.watched.Close()
	}
}

const opRegister = "register MR"

// checkOnDemand refuses an operation unless the adapter has on-demand paging.
func (r *request) checkOnDemand(op string) error {
	if adapter := r.device.Adapter; !adapter.Limits.OnDemand {
		return cause.Refuse(op, unix.EOPNOTSUPP, "%v has no on-demand paging: its odp_caps are 0", adapter)
	}
	return nil
}

// checkRegion refuses the regions that Linux would fail to pin. Nothing is pinned here.
func (r *request) checkRegion(in *abi.RegMR) error {
	pageMask := ib.Addr(os.Getpagesize() - 1)
	end := in.Start + ib.Addr(in.Length)
	switch {
	case in.Access&accessFlush != 0:
		return cause.Refuse(opRegister, unix.EOPNOTSUPP, "flushing is not supported")
	case in.Start&pageMask != in.IOVA&pageMask:
		return cause.Refuse(opRegister, unix.EINVAL,
			"the address and the iova must have the same offset in their pages")
	case end < in.Start:
		return cause.Refuse(opRegister, unix.EINVAL,
			"%d bytes at %v wrap around the end of memory", in.Length, in.Start)
	case in.Length == 0 && in.Start&pageMask == 0:
		return cause.Refuse(opRegister, unix.EINVAL,
			"0 bytes at the start of a page (%v) cover no page to pin", in.Start)
	case in.Access&accessOnDemand != 0:
		return r.checkOnDemand(opRegister)
	}
	// Linux rounds the range out to pages, so an empty one that starts inside a page pins that page.
	end = max(end, in.Start+1)
	write := ib.Access(in.Access)&accessWritable != 0
	if err := r.thread.CheckMapped(in.Start, end, write); err != nil {
		return cause.Refuse(opRegister, unix.EFAULT,
			"%v; a region's pages must be mapped, and writable if its access flags let the adapter write", err)
	}
	return nil
}

func (r *request) regMR(in *abi.RegMR) (resp abi.RegMRResp, err error) {
	pd, err := r.pds.get(in.PD)
	if err != nil {
		return resp, err
	}
	if err := r.checkRegion(in); err != nil {
		return resp, err
	}
	m := new(mr)
	process := r.process
	if !process.Has(r.thread) {
		m.foreign, err = procmem.Open(r.thread)
		if err != nil {
			return resp, err
		}
		process = m.foreign
	}
	region := hca.Region{
		Space: process, Addr: in.Start, IOVA: in.IOVA, Len: in.Length,
		Access:   ib.Access(in.Access &^ (accessOnDemand | accessHugeTLB | accessOptional)),
		OnDemand: in.Access&accessOnDemand != 0,
		Relaxed:  in.Access&accessRelaxed != 0,
	}
	if region.OnDemand {
		region.Space = (*procmem.Strict)(process)
	}
	if m.foreign == nil {
		m.watched = r.watchRegion(&region)
	}
	m.MR, err = r.ctx.NewMR(pd, region)
	if err != nil {
		m.release()
		return resp, err
	}
	if m.foreign == nil && !region.OnDemand {
		r.direct.Publish(m.HW()) // the direct path may use it
	}
	return abi.RegMRResp{Handle: r.mrs.add(m), LKey: m.HW().Key(), RKey: m.HW().Key()}, nil
}

func (r *request) deregMR(h *abi.Handle) error {
	m, err := destroy(&r.mrs, *h)
	if err != nil {
		return err
	}
	r.direct.Withdraw(m.HW().Key())
	m.release()
	r.notice = direct.WithdrawnNotice()
	return nil
}

// adviseMR serves UVERBS_METHOD_ADVISE_MR, a request to prefetch on-demand pages. It only checks
// the arguments, since the adapter has no page table of its own to fill.
func (r *request) adviseMR() error {
	const (
		op            = "advise MR"
		prefetchWrite = 1 // IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH_WRITE
		lastAdvice    = 2 // IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT
		flagFlush     = 1 // IB_UVERBS_ADVISE_MR_FLAG_FLUSH
	)
	if err := r.checkContext(op); err != nil {
		return err
	}
	if err := r.checkOnDemand(op); err != nil {
		return err
	}
	pd, err := r.pds.get(abi.Handle(min(r.attr(abi.AttrAdvisePD).Data, math.MaxUint32)))
	if err != nil {
		return err
	}
	list, err := r.input(abi.AttrAdviseSGEs)
	if err != nil {
		return err
	}
	advice := r.attr(abi.AttrAdvice).Data
	if advice > lastAdvice || r.flags(abi.AttrAdviseFlags)&^flagFlush != 0 {
		return cause.Refuse(op, unix.EOPNOTSUPP, "the advice or its flags are unknown")
	}
	var need ib.Access
	if advice == prefetchWrite {
		need = ib.AccessLocalWrite
	}
	sges := make([]ib.SGE, len(list)/binary.Size(ib.SGE{}))
	_, _ = binary.Decode(list, binary.NativeEndian, sges) // the list is long enough
	if err := r.device.Adapter.CheckSGEs(pd.HW(), sges, need); err != nil {
		return cause.Refuse(op, unix.EFAULT, "%v", err)
	}
	return nil
}
