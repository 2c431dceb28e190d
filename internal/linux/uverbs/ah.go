//go:build linux

package uverbs

import (
	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/linux/abi"
	"github.com/verbena-ib/verbena/internal/linux/rxe"
)

func toPath(d abi.QPDest) ib.Path {
	p := ib.Path{Port: d.Port, DLID: d.DLID, SL: d.SL, PathBits: d.PathBits, StaticRate: d.StaticRate}
	if p.Global = d.Global != 0; p.Global {
		p.DGID, p.SGIDIndex, p.HopLimit, p.TrafficClass, p.FlowLabel = d.DGID, d.SGIDIndex, d.HopLimit, d.TrafficClass, d.FlowLabel
	}
	return p
}

func fromPath(p ib.Path) abi.QPDest {
	return abi.QPDest{
		DLID: p.DLID, DGID: p.DGID, SGIDIndex: p.SGIDIndex, HopLimit: p.HopLimit, TrafficClass: p.TrafficClass, FlowLabel: p.FlowLabel,
		LocalRoute: abi.LocalRoute{Port: p.Port, SL: p.SL, PathBits: p.PathBits, StaticRate: p.StaticRate, Global: abi.Flag(p.Global)},
	}
}

// createAH gives send requests the handle itself as the number to name it by.
func (r *request) createAH(in *abi.CreateAH) (out response[abi.Handle, rxe.AHNumber], err error) {
	pd, err := r.pds.get(in.PD)
	if err != nil {
		return out, err
	}
	ah, err := r.ctx.NewAH(pd, toPath(abi.QPDest{
		LocalRoute: in.LocalRoute, DLID: in.DLID,
		DGID: in.DGID, FlowLabel: in.FlowLabel, SGIDIndex: in.SGIDIndex, HopLimit: in.HopLimit, TrafficClass: in.TrafficClass,
	}))
	if err != nil {
		return out, err
	}
	out.core = r.ahs.add(ah)
	out.driver = rxe.AHNumber(out.core)
	return out, nil
}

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
