//go:build linux

package uverbs

import (
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/linux/abi"
)

func (r *request) allocMW(in *abi.AllocMW) (resp abi.AllocMWResp, err error) {
	pd, err := r.pds.get(in.PD)
	if err != nil {
		return resp, err
	}
	mw, err := r.ctx.NewMW(pd, ib.WindowType(in.Type))
	if err != nil {
		return resp, err
	}
	return abi.AllocMWResp{Handle: r.mws.add(mw), RKey: mw.HW().Key()}, nil
}

func (r *request) deallocMW(h *abi.Handle) error {
	_, err := destroy(&r.mws, *h)
	return err
}
