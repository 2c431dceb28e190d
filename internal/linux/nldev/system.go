//go:build linux

package nldev

// This file has the settings of a host's RDMA subsystem, and says which requests need privilege.

import (
	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/linux/abi"
)

// needsAdmin reports whether Linux marks a type of request with RDMA_NL_ADMIN_PERM.
func needsAdmin(typ netlink.HeaderType) bool {
	switch typ {
	case cmdSet, cmdNewLink, cmdDelLink, cmdSysSet, cmdStatSet, cmdStatDel, cmdNewDev, cmdDelDev,
		cmdResQPGetRaw, cmdResCQGetRaw, cmdResMRGetRaw, cmdResSRQGetRaw:
		return true
	default:
		return false
	}
}

// describeSystem says that devices are shared among network namespaces, who may use controlled
// Q_Keys, and that fork needs no care. That is so because no memory is pinned.
func describeSystem(c Caller) attrWriter {
	return func(e *netlink.AttributeEncoder) {
		e.Uint8(attrNetnsMode, 1)
		e.Uint8(attrPrivilegedQKeyMode, abi.Flag(c.QKeys.IsOpen(c.Host)))
		e.Uint8(attrCopyOnFork, 1)
	}
}

// setSystem serves `rdma system set`. As in Linux, a request changes one setting.
func setSystem(c Caller, t target) error {
	const op = "set the RDMA subsystem's mode"
	shared, setsNetns := t.modes[attrNetnsMode]
	open, setsQKeys := t.modes[attrPrivilegedQKeyMode]
	switch {
	case setsNetns && shared == 1:
		return nil
	case setsNetns && shared == 0:
		return cause.Refuse(op, unix.EOPNOTSUPP, "adapters are always shared among network namespaces")
	case !setsNetns && setsQKeys && open <= 1:
		c.QKeys.SetOpen(c.Host, open == 1)
		return nil
	default:
		return cause.Refuse(op, unix.EINVAL, "it takes a netns or a privileged-qkey mode of 0 or 1")
	}
}
