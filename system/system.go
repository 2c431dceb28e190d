// Package system lets the packages verbs, cm and mad use the machine's own adapters. Under
// `verbena run`, those are the adapters of Verbena's fabric.
//
// It loads libibverbs when [Host] is called, and librdmacm and libibumad when they are first
// needed. They must be of rdma-core 32 or newer. Building it needs cgo, and Linux on amd64 or
// arm64, but no RDMA headers. In other builds it compiles too, and Host fails.
package system

import (
	"github.com/verbena-ib/verbena/internal/backend"
	"github.com/verbena-ib/verbena/internal/backend/native"
	"github.com/verbena-ib/verbena/verbs"
)

// Host returns this machine. It fails with ENOSYS if libibverbs cannot be loaded, and with
// errors.ErrUnsupported in a build that cannot call it. A machine without adapters is no error.
func Host() (*verbs.Host, error) {
	h, err := native.NewHost()
	if err != nil {
		why, kind := backend.Explain(err)
		return nil, &verbs.Error{Op: "use this machine's adapters", Cause: why, Err: kind}
	}
	return (*verbs.Host)(backend.NewRef(h)), nil
}
