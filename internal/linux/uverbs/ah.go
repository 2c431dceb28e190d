//go:build linux

package uverbs

import (
	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/linux/abi"
	"github.com/verbena-ib/verbena/internal/linux/rxe"
)

// toPath converts an address vector. The fields of the GRH count only if it is global.
func toPath(d abi.QPDest) ib.Path {
	p := ib.Path{Port: d.Port, DLID: d.DLID, SL: d.SL, PathBits: d.PathBits, StaticRate: d.StaticRate}
	if d.Global != 0 {
		p.Global = true
		p.DGID = d.DGID
		p.SGIDIndex = d.SGIDIndex
		p.HopLimit = d.HopLimit
		p.TrafficClass = d.TrafficClass
		p.FlowLabel = d.FlowLabel
	}
	return p
}

func fromPath(p ib.Path) abi.QPDest {
	return abi.QPDest{
		DLID:         p.DLID,
		DGID:         p.DGID,
		SGIDIndex:    p.SGIDIndex,
		HopLimit:     p.HopLimit,
		TrafficClass: p.TrafficClass,
		FlowLabel:    p.FlowLabel,
		LocalRoute:   abi.LocalRouteOf(p),
	}
}

// createAH creates an address handle. rxe's send requests name an AH by a number that the driver
// chooses, and here that number is the handle itself.
func (r *request) createAH(in *abi.CreateAH) (out response[abi.Handle, rxe.AHNumber], err error) {
	pd, err := r.pds.get(in.PD)
	if err != nil {
		return out, err
	}
	path := toPath(abi.QPDest{
		DLID:         in.Attr.DLID,
		DGID:         in.Attr.DGID,
		SGIDIndex:    in.Attr.SGIDIndex,
		HopLimit:     in.Attr.HopLimit,
		TrafficClass: in.Attr.TrafficClass,
		FlowLabel:    in.Attr.FlowLabel,
		LocalRoute:   in.Attr.LocalRoute,
	})
	ah, err := r.ctx.NewAH(pd, path)
	if err != nil {
		return out, err
	}
	out.core = r.ahs.add(ah)
	out.driver = rxe.AHNumber(out.core)
	return out, nil
}

// findAH returns the address handle that a send request names, or nil.
func (f *File) findAH(number rxe.AHNumber) *hca.AH {
	if ah := f.ahs.find(abi.Handle(number)); ah != nil {
		return ah.HW()
	}
	return nil
}

func (r *request) destroyAH(h *abi.Handle) error {
	_, err := destroy(&r.ahs, *h)
	return err
}
