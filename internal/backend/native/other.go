//go:build !(linux && cgo && (amd64 || arm64))

// Package native is the back end of the machine's own RDMA libraries.
package native

import (
	"errors"
	"fmt"

	"github.com/verbena-ib/verbena/internal/backend"
)

// NewHost fails.
func NewHost() (backend.Host, error) {
	return nil, fmt.Errorf("%w: it takes a build with cgo, for Linux on amd64 or arm64", errors.ErrUnsupported)
}
