//go:build linux

package uverbs

// This file serves direct.CallRequest, by which the preloaded library tells of posts and polls.

import (
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/linux/abi"
	"github.com/verbena-ib/verbena/internal/linux/direct"
	"github.com/verbena-ib/verbena/internal/linux/seccomp"
)

// UpdateFaults tells the libraries whether a fault is set for their posts and polls. It must be called
// when that may have changed.
func (s *Server) UpdateFaults() {
	for _, f := range s.files {
		f.updateFaults()
	}
}

func (f *File) updateFaults() { f.direct.SetFaults(f.device.Host.FailsDataPath) }

// ServeOwnCall serves a direct.CallRequest that a process makes on a device of its own, and reports false
// for any other. There is one for each post, so it goes by the device's serial number, which is far cheaper
// than identifying the descriptor.
func (s *Server) ServeOwnCall(call *seccomp.Call) (served bool, err error) {
	f := s.bySerial[direct.Serial(call.Args[3])]
	if f == nil || !call.Thread.IsOf(f.process.PID) {
		return false, nil
	}
	r := &request{File: f, thread: call.Thread, memory: call.Thread, byOpener: true}
	return true, f.logRefusal(r.serveCall(call.Args[2].Addr(), call.Args[0].Int()))
}

func (r *request) readCall(at ib.Addr) (direct.Call, error) {
	var b [unsafe.Sizeof(direct.Call{})]byte
	err := r.memory.Read(b[:], at)
	return abi.Decode[direct.Call](b[:]), badPointer(err)
}

// serveCall serves the Call at an address. fd is the caller's descriptor of the device.
func (r *request) serveCall(at ib.Addr, fd int) error {
	call, err := r.readCall(at)
	if err != nil {
		return err
	}
	if op, mayFail := faultOpOf(&call); mayFail && r.ctx != nil {
		if err := r.ctx.CheckDataPath(op); err != nil {
			return err
		}
	}
	if call.Op == direct.CallArmedLate {
		if c := r.cqs.find(abi.Handle(call.Handle)); c != nil && !c.Gone() {
			c.HW().NotifyIfNotEmpty()
		}
		return nil
	}
	if r.opener.sanitized == nil {
		return nil
	}
	switch call.Op {
	case direct.CallStart:
		return r.startSanitizing(call.Data, fd)
	case direct.CallUnmapped:
		r.server.concludeLoss(r.opener.sanitized, r.thread, &call)
		return nil
	case direct.CallWritten:
		return r.giveWritten(at, call.Data)
	case direct.CallPostSend, direct.CallPollCQ:
		return nil
	default:
		defer r.beginCall(call.Stack())()
		return r.servePostOrWait(at, &call)
	}
}

// faultOpOf returns the operation that a call is about to carry out, if a fault may be set for it.
func faultOpOf(call *direct.Call) (op string, ok bool) {
	switch call.Op {
	case direct.CallPostSend:
		return device.OpPostSend, true
	case direct.CallPostRecv, direct.CallPostSRQRecv:
		return device.OpPostRecv, true
	case direct.CallPollCQ:
		return device.OpPollCQ, true
	default:
		return "", false
	}
}

// servePostOrWait tells a sanitized adapter of a call. An object that has gone is the provider's to find.
func (r *request) servePostOrWait(at ib.Addr, call *direct.Call) error {
	handle := abi.Handle(call.Handle)
	switch call.Op {
	case direct.CallWait:
		if holdsRest := r.opener.sanitized.program.Waits(); holdsRest {
			_ = r.memory.Write(abi.Encode(int32(1)), at+direct.CountOffset) // it has just been read
		}
	case direct.CallPostRecv:
		if q := r.qps.find(handle); q != nil && !q.Gone() {
			q.HW().NoteRecvs()
		}
	case direct.CallPostSRQRecv:
		if s := r.srqs.find(handle); s != nil && !s.Gone() {
			s.HW().NoteRecvs()
		}
	case direct.CallAdmitSome:
		return r.admit(at, handle, hca.AdmitSome)
	case direct.CallAdmitAllOrNone:
		return r.admit(at, handle, hca.AdmitAllOrNone)
	default:
		return cause.Refuse("serve the preloaded library", unix.EINVAL, "there is no call %d", call.Op)
	}
	return nil
}

// admit serves the doorbell of a sanitized QP, whose Call is at an address.
func (r *request) admit(at ib.Addr, handle abi.Handle, admission hca.Admission) error {
	q := r.doorbellQP(handle)
	if q == nil || q.Gone() {
		return nil
	}
	refused, err := q.HW().Admit(admission)
	if refused > 0 {
		_ = r.memory.Write(abi.Encode(int32(refused)), at+direct.CountOffset) // it has just been read
	}
	return err
}
