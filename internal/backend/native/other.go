//go:build !(linux && cgo && (amd64 || arm64))

// Package native is the Go library's back end for the machine's own adapters. In this build it
// is not available.
package native

import (
	"errors"
	"fmt"

	"github.com/verbena-ib/verbena/internal/backend"
)

// NewHost fails, and says which builds have the back end.
func NewHost() (backend.Host, error) {
	return nil, fmt.Errorf("%w: it takes a build with cgo, for Linux on amd64 or arm64", errors.ErrUnsupported)
}
