// Package system gives the packages verbs, cm and mad the machine's own adapters, or those
// of the `verbena run` that the program is in.
//
// It loads libibverbs, and librdmacm and libibumad when they are first needed, from
// rdma-core 32 or newer. Building it takes cgo, on Linux for amd64 or arm64, but no
// RDMA headers. Elsewhere it builds too, and Host fails.
package system

import (
	"github.com/verbena-ib/verbena/internal/backend"
	"github.com/verbena-ib/verbena/internal/backend/native"
	"github.com/verbena-ib/verbena/verbs"
)

// Host returns this machine.
func Host() (*verbs.Host, error) {
	h, err := native.NewHost()
	if err != nil {
		why, kind := backend.Explain(err)
		return nil, &verbs.Error{Op: "use this machine's adapters", Cause: why, Err: kind}
	}
	return (*verbs.Host)(backend.NewRef(h)), nil
}
