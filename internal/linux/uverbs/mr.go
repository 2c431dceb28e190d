//go:build linux

package uverbs

import (
	"encoding/binary"
	"math"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/linux/abi"
	"github.com/verbena-ib/verbena/internal/linux/procmem"
)

// The access flags that are Linux's business, and not the adapter's.
const (
	accessOnDemand = 1 << 6
	accessHuge     = 1 << 7
	accessFlush    = 3 << 8
	accessOptional = 0x3ff << 20
)

type mr struct {
	*device.MR
	// foreign is set if a process other than the device's opener registered it.
	foreign *procmem.Process
}

func (m *mr) release() {
	if m.foreign != nil {
		m.foreign.Close()
	}
}

const opRegister = "register MR"

// checkRegion makes the checks that pinning would.
func (r *request) checkRegion(in *abi.RegMR) error {
	const pageMask = 4095
	end := in.Start + ib.Addr(in.Length)
	switch {
	case in.Access&accessFlush != 0:
		return cause.Refuse(opRegister, unix.EOPNOTSUPP, "flushing is not supported")
	case in.Start&pageMask != in.IOVA&pageMask:
		return cause.Refuse(opRegister, unix.EINVAL, "the address and the iova must have the same offset in their pages")
	case end < in.Start:
		return cause.Refuse(opRegister, unix.EINVAL, "%d bytes at %v wrap around the end of memory", in.Length, in.Start)
	case in.Length == 0 && in.Start&pageMask == 0:
		return cause.Refuse(opRegister, unix.EINVAL,
			"0 bytes at the start of a page (%v) cover no page to pin", in.Start)
	case in.Access&accessOnDemand != 0:
		return nil
	}
	// Linux rounds the range out to pages, so an empty one that starts inside a page pins that page.
	end = max(end, in.Start+1)
	write := ib.Access(in.Access)&(ib.AccessLocalWrite|ib.AccessRemoteWrite|ib.AccessRemoteAtomic|ib.AccessWindowBind) != 0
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
	m, process := new(mr), r.process
	if !process.Has(r.thread) {
		if m.foreign, err = procmem.Open(r.thread); err != nil {
			return resp, err
		}
		process = m.foreign
	}
	region := hca.Region{
		Space: process, Addr: in.Start, IOVA: in.IOVA, Len: in.Length,
		Access: ib.Access(in.Access &^ (accessOnDemand | accessHuge | accessOptional)),
	}
	onDemand := in.Access&accessOnDemand != 0
	if onDemand {
		region.Space = (*procmem.Strict)(process)
	}
	if m.MR, err = r.ctx.NewMR(pd, region); err != nil {
		m.release()
		return resp, err
	}
	if m.foreign == nil && !onDemand {
		r.direct.Publish(m.HW())
	}
	return abi.RegMRResp{Handle: r.mrs.add(m), LKey: m.HW().Key(), RKey: m.HW().Key()}, nil
}

func (r *request) deregMR(h *abi.Handle) error {
	m, err := destroy(&r.mrs, *h)
	if err == nil {
		r.direct.Withdraw(m.HW().Key())
		m.release()
	}
	return err
}

// adviseMR checks advice to prefetch. Nothing needs doing: the adapter has no
// page table of its own to fill.
func (r *request) adviseMR() error {
	const op, prefetchWrite, lastAdvice, flush = "advise MR", 1, 2, 1
	if err := r.checkContext(op); err != nil {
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
	if advice > lastAdvice || uint32(r.attr(abi.AttrAdviseFlags).Data)&^flush != 0 {
		return cause.Refuse(op, unix.EOPNOTSUPP, "the advice or its flags are unknown")
	}
	var need ib.Access
	if advice == prefetchWrite {
		need = ib.AccessLocalWrite
	}
	sges := make([]ib.SGE, len(list)/binary.Size(ib.SGE{}))
	if _, err = binary.Decode(list, binary.NativeEndian, sges); err == nil {
		err = r.device.Adapter.CheckSGEs(pd.HW(), sges, need)
	}
	if err != nil {
		return cause.Refuse(op, unix.EFAULT, "%v", err)
	}
	return nil
}
