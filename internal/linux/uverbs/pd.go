//go:build linux

package uverbs

import (
	"github.com/verbena-ib/verbena/internal/linux/abi"
)

func (r *request) allocPD(*abi.NoArgs) (abi.Handle, error) {
	pd, err := r.ctx.NewPD()
	if err != nil {
		return 0, err
	}
	return r.pds.add(pd), nil
}

func (r *request) deallocPD(h *abi.Handle) error {
	_, err := destroy(&r.pds, *h)
	return err
}
