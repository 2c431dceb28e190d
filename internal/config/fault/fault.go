// Package fault describes what can be done to a fabric on purpose. Commands, fabric files and the Go
// library all write a fault as [Settings], and [Parse] checks those. Package cluster injects it.
package fault

import (
	"syscall"
	"time"

	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
)

// Action is what a fault does, by the name of its command.
type Action string

// The actions remove and restore adapters, cut, mend and impair cables, power switches off and
// on, crash and start hosts, give ports' counters values, and make something fail.
const (
	Disable    Action = "hca disable"
	Enable     Action = "hca enable"
	LinkDown   Action = "link down"
	LinkUp     Action = "link up"
	Impair     Action = "link impair"
	SwitchDown Action = "switch down"
	SwitchUp   Action = "switch up"
	HostDown   Action = "host down"
	HostUp     Action = "host up"
	SetCounter Action = "counter set"
	Fail       Action = "fail"
)

// Besides the names of calls, these can be a Fault's What.
const (
	// Completion gives a send request an error status.
	Completion = "completion"
	// QP, CQ and SRQ give such objects a fatal asynchronous event at once.
	QP  = "qp"
	CQ  = "cq"
	SRQ = "srq"
	// Nothing withdraws the failures that have yet to happen.
	Nothing = "nothing"
)

// Every is the Nth of a failure that happens each time.
const Every = 0

// Settings is a fault as it is written, by the names of its flags or keys.
type Settings map[string]string

// At returns the settings of a fault that has nothing but a place.
func At(action Action, place string) Settings { return Settings{"do": string(action), "place": place} }

// Fault is one change to a fabric.
type Fault struct {
	Action Action
	Place  string
	// After is how long after the fabric's start a fabric file's fault is injected.
	After time.Duration

	// Orderly has Disable remove adapters as unloading their driver does.
	Orderly bool

	// Impairment is for Impair. The zero value mends the cables.
	Impairment fabric.Impairment

	// Counter and Value are for SetCounter.
	Counter Counter
	Value   uint64

	// What is the thing that Fail makes fail: one of Calls, or one of the constants above.
	What string
	// Nth says which call or request fails, counting from the next as 1, or is Every.
	Nth int
	// Errno is what a call fails with.
	Errno syscall.Errno
	// Status is what a completion fails with.
	Status ib.WCStatus
	// Number chooses one QP, CQ or SRQ. Zero chooses all.
	Number uint64

	// Settings is how the fault was written.
	Settings Settings
}

// Calls maps the names that users give calls, which are C's without a prefix, to the names that
// their operations have in causes.
func Calls() map[string]string {
	return map[string]string{
		"open_device":         "open context",
		"query_device":        "query device",
		"query_port":          "query port",
		"query_gid":           "query GID",
		"alloc_pd":            "create PD",
		"dealloc_pd":          "destroy PD",
		"reg_mr":              "create MR",
		"dereg_mr":            "destroy MR",
		"alloc_mw":            "create MW",
		"dealloc_mw":          "destroy MW",
		"create_ah":           "create AH",
		"destroy_ah":          "destroy AH",
		"create_comp_channel": "create completion channel",
		"create_cq":           "create CQ",
		"resize_cq":           "resize CQ",
		"req_notify_cq":       "arm CQ",
		"destroy_cq":          "destroy CQ",
		"create_qp":           "create QP",
		"modify_qp":           "modify QP",
		"query_qp":            "query QP",
		"destroy_qp":          "destroy QP",
		"attach_mcast":        "attach to a multicast group",
		"detach_mcast":        "detach from a multicast group",
		"create_srq":          "create SRQ",
		"modify_srq":          "modify SRQ",
		"query_srq":           "query SRQ",
		"destroy_srq":         "destroy SRQ",
		"post_send":           "post send",
		"post_recv":           "post receive",
		"poll_cq":             "poll CQ",
		"umad_register":       "create MAD agent",
		"umad_send":           "send MAD",
		"create_id":           "create id",
		"bind_addr":           "bind",
		"resolve_addr":        "resolve address",
		"resolve_route":       "resolve route",
		"listen":              "listen",
		"connect":             "connect",
		"accept":              "accept",
		"reject":              "reject",
		"disconnect":          "disconnect",
		"join_multicast":      "join a group",
	}
}

// errnos returns those that a call can be made to fail with, by name.
func errnos() map[string]syscall.Errno {
	return map[string]syscall.Errno{
		"EACCES":        syscall.EACCES,
		"EADDRINUSE":    syscall.EADDRINUSE,
		"EADDRNOTAVAIL": syscall.EADDRNOTAVAIL,
		"EBUSY":         syscall.EBUSY,
		"ECONNREFUSED":  syscall.ECONNREFUSED,
		"ECONNRESET":    syscall.ECONNRESET,
		"EFAULT":        syscall.EFAULT,
		"EHOSTUNREACH":  syscall.EHOSTUNREACH,
		"EINVAL":        syscall.EINVAL,
		"EIO":           syscall.EIO,
		"EMFILE":        syscall.EMFILE,
		"ENETUNREACH":   syscall.ENETUNREACH,
		"ENOBUFS":       syscall.ENOBUFS,
		"ENODEV":        syscall.ENODEV,
		"ENOENT":        syscall.ENOENT,
		"ENOMEM":        syscall.ENOMEM,
		"ENOSYS":        syscall.ENOSYS,
		"EOPNOTSUPP":    syscall.EOPNOTSUPP,
		"EPERM":         syscall.EPERM,
		"ETIMEDOUT":     syscall.ETIMEDOUT,
	}
}

// NameOf returns the name of an errno that calls can fail with, or else the empty string.
func NameOf(errno syscall.Errno) string {
	for name, e := range errnos() {
		if e == errno {
			return name
		}
	}
	return ""
}
