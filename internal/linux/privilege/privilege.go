//go:build linux

// Package privilege judges the calls for which Linux asks for a capability, as its capable() does.
// It looks at the calling thread's effective set. Verbena's own user namespace stands for the hosts'
// initial one, so the root of a container inside a fabric has no such privilege.
//
// Start reading at [Capability.Require]. Only [QKeys] needs the fabric's Loop held.
package privilege

import (
	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/linux/procmem"
)

// Capability is one of those in capabilities(7).
type Capability struct {
	number int
	name   string
}

// NetAdmin is CAP_NET_ADMIN.
func NetAdmin() Capability { return Capability{unix.CAP_NET_ADMIN, "CAP_NET_ADMIN"} }

// NetBindService is CAP_NET_BIND_SERVICE.
func NetBindService() Capability {
	return Capability{unix.CAP_NET_BIND_SERVICE, "CAP_NET_BIND_SERVICE"}
}

// NetRaw is CAP_NET_RAW.
func NetRaw() Capability { return Capability{unix.CAP_NET_RAW, "CAP_NET_RAW"} }

// HeldBy reports whether a thread, which must be blocked in a call, has the capability.
func (c Capability) HeldBy(t procmem.Thread) bool { return t.Capable(c.number) }

// Require refuses an operation with an errno unless a thread has the capability. what is the thing
// that needs it, such as "a port below 1024".
func (c Capability) Require(t procmem.Thread, op string, errno unix.Errno, what string) error {
	if c.HeldBy(t) {
		return nil
	}
	return cause.Refuse(op, errno, "%s needs %s, as on Linux", what, c.name)
}

// QKeys says who may use the controlled Q_Keys, which have the high bit set. In the zero value that
// takes CAP_NET_RAW on every host.
type QKeys struct{ open map[*device.Host]bool }

// IsOpen reports whether a host lets everybody use them.
func (q *QKeys) IsOpen(h *device.Host) bool { return q.open[h] }

// SetOpen is `rdma system set privileged-qkey`.
func (q *QKeys) SetOpen(h *device.Host, open bool) {
	if q.open == nil {
		q.open = map[*device.Host]bool{}
	}
	q.open[h] = open
}

// Check refuses to give a QP a Q_Key that a thread on a host may not use.
func (q *QKeys) Check(t procmem.Thread, h *device.Host, op string, key ib.QKey) error {
	if !key.Controlled() || q.IsOpen(h) {
		return nil
	}
	what := "unless `rdma system set privileged-qkey on`, a Q_Key with the high bit (" + key.String() + ")"
	return NetRaw().Require(t, op, unix.EPERM, what)
}
