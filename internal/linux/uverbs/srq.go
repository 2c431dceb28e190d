//go:build linux

package uverbs

import (
	"encoding/binary"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/linux/abi"
	"github.com/verbena-ib/verbena/internal/linux/rxe"
)

type srq struct {
	*device.SRQ
	events eventSource
}

type createSRQResponse = response[abi.CreateSRQResp, abi.MapInfo]

// createSRQ ignores the limit, which only modifySRQ arms.
func (r *request) createSRQ(in *abi.CreateSRQ) (out createSRQResponse, err error) {
	pd, err := r.pds.get(in.PD)
	if err != nil {
		return out, err
	}
	s := &srq{events: eventSource{file: r.async, cookie: in.Cookie}}
	if s.SRQ, err = r.ctx.NewSRQ(pd, hca.SRQConfig{Depth: int(in.Depth), SGEs: int(in.SGEs), OnEvent: s.events.postAsync}); err != nil {
		return out, err
	}
	ring := rxe.RingOf(s.HW().Queue)
	return createSRQResponse{abi.CreateSRQResp{Handle: r.srqs.add(s), Depth: uint32(ring.Cap()), SGEs: ring.SGEs}, mapInfo(ring)}, nil
}

func (r *request) createXSRQ(in *abi.CreateXSRQ) (createSRQResponse, error) {
	if in.Type != 0 {
		return createSRQResponse{}, cause.Refuse("create SRQ", unix.EOPNOTSUPP, "XRC and tag matching are not supported")
	}
	return r.createSRQ(&abi.CreateSRQ{Cookie: in.Cookie, SRQInit: in.SRQInit})
}

func (r *request) modifySRQ(in *abi.ModifySRQ) error {
	const op, setDepth, setLimit = "modify SRQ", 1, 2
	_, hw, err := use[*hca.SRQ](&r.srqs, in.Handle, op)
	if err != nil {
		return err
	}
	if in.Mask&^(setDepth|setLimit) != 0 {
		return cause.Refuse(op, unix.EINVAL, "attribute mask %#x is unknown", in.Mask)
	}
	var change hca.SRQChange
	if in.Mask&setLimit != 0 {
		change.Limit = new(int(in.Limit))
	}
	if in.Mask&setDepth == 0 {
		return hw.Modify(change)
	}

	// The driver's input says where to tell the provider of the new ring.
	change.Depth = new(int(in.Depth))
	tell := func() error {
		to := r.attr(abi.AttrDriverIn)
		if int(to.Len) != binary.Size(to.Data) {
			return cause.Refuse(op, unix.EINVAL, "the driver's input is missing")
		}
		return badPointer(r.memory.Write(abi.Encode(mapInfo(rxe.RingOf(hw.Queue))), ib.Addr(to.Data)))
	}
	if err := tell(); err != nil {
		return err
	}
	if err := hw.Modify(change); err != nil {
		return err
	}
	return tell()
}

func (r *request) querySRQ(in *abi.HandleArgs) (abi.QuerySRQResp, error) {
	_, hw, err := use[*hca.SRQ](&r.srqs, in.Handle, "query SRQ")
	if err != nil {
		return abi.QuerySRQResp{}, err
	}
	return abi.QuerySRQResp{Depth: uint32(hw.Queue.Cap()), SGEs: uint32(hw.SGEs()), Limit: uint32(hw.Limit())}, nil
}

func (r *request) destroySRQ(in *abi.HandleArgs) (uint32, error) {
	s, err := destroy(&r.srqs, in.Handle)
	if err != nil {
		return 0, err
	}
	return s.events.withdraw(), nil
}
