package verbena

// This file makes calls, work requests and objects fail.

import (
	"errors"
	"fmt"
	"strconv"
	"syscall"

	"github.com/verbena-ib/verbena/internal/config/fault"
	"github.com/verbena-ib/verbena/verbs"
)

// Failure is something that is to fail.
type Failure struct {
	// What is one of the constants whose names start with Fail. A call's is its name in C
	// without the prefix, such as "reg_mr".
	What string
	// Nth says which call or request fails, counting from now. 0 and 1 are the next, and
	// [EveryTime] is all of them.
	Nth int
	// Errno is what a call fails with. 0 is ENOMEM.
	Errno syscall.Errno
	// Status is what a completion fails with. 0 is [verbs.RetriesExceeded].
	Status verbs.Status
	// Number chooses one QP, CQ or SRQ by the number in its [Object.Name], which for a QP is
	// its QPN. It also goes with [FailCompletion]. 0 chooses all.
	Number uint32
}

// EveryTime is the Nth of a [Failure] that goes on until it is withdrawn.
const EveryTime = -1

// These are the values of [Failure.What] that are not calls.
const (
	// FailCompletion gives a send request an error status, which puts its QP in the error state.
	FailCompletion = fault.Completion
	// FailQP gives QPs a fatal asynchronous event at once.
	FailQP = fault.QP
	// FailCQ gives CQs, and the QPs that use them, a fatal asynchronous event at once.
	FailCQ = fault.CQ
	// FailSRQ gives SRQs, and the QPs that use them, a fatal asynchronous event at once.
	FailSRQ = fault.SRQ
	// FailNothing withdraws the failures that have yet to happen.
	FailNothing = fault.Nothing
)

// These are the values of [Failure.What] that make a call fail. Beside each is where a program
// in Go makes that call.
const (
	FailOpenDevice    = "open_device"    // verbs.Host.Open
	FailQueryDevice   = "query_device"   // verbs.Host.Open, which asks for the limits
	FailQueryPort     = "query_port"     // verbs.Device.Port
	FailAllocPD       = "alloc_pd"       // verbs.Device.NewPD
	FailDeallocPD     = "dealloc_pd"     // verbs.PD.Close
	FailRegMR         = "reg_mr"         // verbs.PD.Register
	FailDeregMR       = "dereg_mr"       // verbs.Region.Close
	FailAllocMW       = "alloc_mw"       // verbs.PD.NewWindow
	FailDeallocMW     = "dealloc_mw"     // verbs.Window.Close
	FailCreateAH      = "create_ah"      // verbs.PD.NewAH
	FailDestroyAH     = "destroy_ah"     // verbs.AH.Close
	FailCreateCQ      = "create_cq"      // verbs.Device.NewCQ
	FailReqNotifyCQ   = "req_notify_cq"  // verbs.CQ.Wait and Next, when they have to wait
	FailDestroyCQ     = "destroy_cq"     // verbs.CQ.Close
	FailCreateQP      = "create_qp"      // verbs.PD.NewQP
	FailModifyQP      = "modify_qp"      // verbs.QP.Modify and Connect
	FailQueryQP       = "query_qp"       // verbs.QP.Query
	FailDestroyQP     = "destroy_qp"     // verbs.QP.Close
	FailAttachMcast   = "attach_mcast"   // verbs.QP.Attach
	FailDetachMcast   = "detach_mcast"   // verbs.QP.Detach
	FailCreateSRQ     = "create_srq"     // verbs.PD.NewSRQ
	FailModifySRQ     = "modify_srq"     // verbs.SRQ.SetLimit
	FailDestroySRQ    = "destroy_srq"    // verbs.SRQ.Close
	FailPostSend      = "post_send"      // every request that a verbs.QP posts to its send queue
	FailPostRecv      = "post_recv"      // every receive that a verbs.QP or a verbs.SRQ posts
	FailPollCQ        = "poll_cq"        // verbs.CQ.Poll, Wait and Next
	FailUmadRegister  = "umad_register"  // mad.Open and Listen
	FailUmadSend      = "umad_send"      // every MAD that package mad sends
	FailCreateID      = "create_id"      // cm.Dial, Listen and Join
	FailBindAddr      = "bind_addr"      // cm.Listen
	FailResolveAddr   = "resolve_addr"   // cm.Dial and Join
	FailResolveRoute  = "resolve_route"  // cm.Dial
	FailListen        = "listen"         // cm.Listen
	FailConnect       = "connect"        // cm.Dial
	FailAccept        = "accept"         // cm.Request.Accept
	FailReject        = "reject"         // cm.Request.Reject
	FailJoinMulticast = "join_multicast" // cm.Join
)

// Fail sets a failure on the adapters at a place or, given no place, on all of them.
func (f *Fabric) Fail(place string, failure Failure) error {
	settings := fault.Settings{"what": failure.What}
	if failure.Nth == EveryTime {
		settings["nth"] = "all"
	} else if failure.Nth != 0 {
		settings["nth"] = strconv.Itoa(failure.Nth)
	}
	if failure.Number != 0 {
		settings["number"] = fmt.Sprint(failure.Number)
	}
	if failure.Status != verbs.Success {
		settings["status"] = failure.Status.Error()
	}
	if failure.Errno != 0 {
		name := fault.NameOf(failure.Errno)
		if name == "" {
			return errors.New("no call fails with " + failure.Errno.Error())
		}
		settings["errno"] = name
	}
	return f.apply(fault.Fail, place, settings)
}
