package cluster

import (
	"fmt"
	"slices"

	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/core/rdmacm"
	"github.com/verbena-ib/verbena/internal/hw/hca"
)

func programContexts(slots []slot) (all []*device.Context) {
	for _, s := range slots {
		if d := s.device(); d != nil {
			for _, ctx := range d.Contexts() {
				if ctx.Owner.Client == "" {
					all = append(all, ctx)
				}
			}
		}
	}
	return all
}

// ProcessResources is what one process holds on one adapter.
type ProcessResources struct {
	PID     int      `json:"pid"`
	Command string   `json:"command"` // left to whoever can find it out
	Adapter string   `json:"adapter"`
	Objects []Object `json:"objects"`
}

// Object is an object, and those that it keeps alive.
type Object struct {
	Name   string   `json:"name"`
	Detail string   `json:"detail"`
	Uses   []string `json:"uses"`
}

// Resources returns what programs hold at a place.
func (c *Cluster) Resources(place string) (all []ProcessResources, err error) {
	type key struct {
		pid    int
		device *device.Device
	}
	slots, err := c.slotsAt(place)
	index := map[key]int{}
	for _, ctx := range programContexts(slots) {
		k := key{ctx.Owner.PID, ctx.Device}
		if _, known := index[k]; !known {
			index[k], all = len(all), append(all, ProcessResources{PID: k.pid, Adapter: k.device.String(), Objects: []Object{}})
		}
		for _, o := range ctx.Objects() {
			object := Object{o.String(), detail(o.HWObject()), []string{}}
			for _, used := range o.Uses() {
				object.Uses = append(object.Uses, used.String())
			}
			object.Uses = slices.Compact(object.Uses)
			all[index[k]].Objects = append(all[index[k]].Objects, object)
		}
	}
	return all, err
}

func detail(part device.HWObject) string {
	switch part := part.(type) {
	case *hca.MR:
		return fmt.Sprintf("%d bytes at %v, %v", part.Len, part.IOVA, part.Access)
	case *hca.CQ:
		return fmt.Sprintf("%d entries", part.Queue.Cap())
	case *hca.SRQ:
		return fmt.Sprintf("%d entries", part.Queue.Cap())
	case *hca.QP:
		if a := part.Query(); a.DestQP != 0 {
			return fmt.Sprintf("%v, %v, to QP %v at LID %d", part.Transport(), a.State, a.DestQP, a.Path.DLID)
		}
		return fmt.Sprintf("%v, %v", part.Transport(), part.State())
	case rdmacm.Anchor:
		if part.Dst.Family == rdmacm.Unspecified {
			return "at " + part.Src.String()
		}
		return fmt.Sprintf("from %v to %v", part.Src, part.Dst)
	}
	return ""
}
