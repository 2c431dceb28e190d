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

// srq is a shared receive queue, like Linux's struct ib_usrq_object.
type srq struct {
	*device.SRQ
	events eventSource
}

type createSRQResponse = response[abi.CreateSRQResp, abi.MapInfo]

// createSRQ creates an SRQ. It ignores srq_limit, which only modifySRQ arms.
func (r *request) createSRQ(in *abi.CreateSRQ) (out createSRQResponse, err error) {
	pd, err := r.pds.get(in.PD)
	if err != nil {
		return out, err
	}
	s := &srq{events: eventSource{file: r.async, cookie: in.Cookie}}
	s.SRQ, err = r.ctx.NewSRQ(pd, hca.SRQConfig{
		Depth:   int(in.Depth),
		SGEs:    int(in.SGEs),
		OnEvent: s.events.postAsync,
	})
	if err != nil {
		return out, err
	}
	ring := rxe.RingOf(s.HW().Queue)
	out.core = abi.CreateSRQResp{Handle: r.srqs.add(s), Depth: uint32(s.HW().Depth()), SGEs: ring.SGEs}
	out.driver = mapInfo(ring)
	return out, nil
}

func (r *request) createXSRQ(in *abi.CreateXSRQ) (createSRQResponse, error) {
	const basic = 0 // IB_SRQT_BASIC
	if in.Type != basic {
		return createSRQResponse{}, cause.Refuse("create SRQ", unix.EOPNOTSUPP,
			"XRC and tag matching are not supported")
	}
	return r.createSRQ(&abi.CreateSRQ{Cookie: in.Cookie, SRQInit: in.SRQInit})
}

const opModifySRQ = "modify SRQ"

func (r *request) modifySRQ(in *abi.ModifySRQ) error {
	const (
		setDepth = 1 // IB_SRQ_MAX_WR
		setLimit = 2 // IB_SRQ_LIMIT
	)
	_, hw, err := use[*hca.SRQ](&r.srqs, in.Handle, opModifySRQ)
	if err != nil {
		return err
	}
	if in.Mask&^(setDepth|setLimit) != 0 {
		return cause.Refuse(opModifySRQ, unix.EINVAL, "attribute mask %#x is unknown", in.Mask)
	}
	var change hca.SRQChange
	if in.Mask&setLimit != 0 {
		change.Limit = new(int(in.Limit))
	}
	if in.Mask&setDepth == 0 {
		return hw.Modify(change)
	}

	// Resizing replaces the ring. Writing where the old one is finds a bad pointer before that.
	change.Depth = new(int(in.Depth))
	if err := r.writeSRQMapInfo(hw); err != nil {
		return err
	}
	if err := hw.Modify(change); err != nil {
		return err
	}
	return r.writeSRQMapInfo(hw)
}

// writeSRQMapInfo tells the provider where to map an SRQ's ring. modify_srq has no response, so the
// driver's input, struct rxe_modify_srq_cmd, is a pointer to write that to.
func (r *request) writeSRQMapInfo(hw *hca.SRQ) error {
	pointer := r.attr(abi.AttrDriverIn)
	if int(pointer.Len) != binary.Size(pointer.Data) {
		return cause.Refuse(opModifySRQ, unix.EINVAL, "the driver's input is missing")
	}
	info := mapInfo(rxe.RingOf(hw.Queue))
	return badPointer(r.memory.Write(abi.Encode(info), ib.Addr(pointer.Data)))
}

func (r *request) querySRQ(in *abi.HandleArgs) (abi.QuerySRQResp, error) {
	_, hw, err := use[*hca.SRQ](&r.srqs, in.Handle, "query SRQ")
	if err != nil {
		return abi.QuerySRQResp{}, err
	}
	return abi.QuerySRQResp{
		Depth: uint32(hw.Depth()),
		SGEs:  uint32(hw.SGEs()),
		Limit: uint32(hw.Limit()),
	}, nil
}

// destroySRQ destroys an SRQ, and returns how many of its events the program has read.
func (r *request) destroySRQ(in *abi.HandleArgs) (uint32, error) {
	s, err := destroy(&r.srqs, in.Handle)
	if err != nil {
		return 0, err
	}
	return s.events.withdraw(), nil
}
