package cluster

import (
	"fmt"
	"slices"

	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/core/rdmacm"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/ib"
)

// ProcessResources is what one process holds on one adapter.
type ProcessResources struct {
	PID int `json:"pid"`
	// Command is the process's name, which the cluster does not know and leaves empty.
	Command string   `json:"command"`
	Adapter string   `json:"adapter"`
	Objects []Object `json:"objects"`
}

// Object describes a verbs object, a MAD agent or an rdma_cm id.
type Object struct {
	// Name is the object's kind and number, as in "QP 0x12".
	Name   string `json:"name"`
	Detail string `json:"detail"`
	// Uses names the objects that this one keeps from being destroyed.
	Uses []string `json:"uses"`
	// Port and Peer are the places between which a connected QP's packets go, if both are in the fabric.
	Port string `json:"port,omitempty"`
	Peer string `json:"peer,omitempty"`
}

// programContexts returns the contexts that programs, and not the stack itself, have on adapters.
func programContexts(slots []slot) (all []*device.Context) {
	for _, s := range slots {
		d := s.device()
		if d == nil {
			continue
		}
		for _, ctx := range d.Contexts() {
			if ctx.Owner.Client == "" {
				all = append(all, ctx)
			}
		}
	}
	return all
}

// Resources returns what programs hold at a place.
func (c *Cluster) Resources(place string) (all []ProcessResources, err error) {
	slots, err := c.slotsAt(place)
	if err != nil {
		return nil, err
	}
	type holder struct {
		pid    int
		device *device.Device
	}
	index := map[holder]int{}
	peers := peerFinder{cluster: c, byGID: map[ib.GID]string{}}
	for _, ctx := range programContexts(slots) {
		h := holder{ctx.Owner.PID, ctx.Device}
		if _, known := index[h]; !known {
			index[h] = len(all)
			all = append(all, ProcessResources{PID: h.pid, Adapter: h.device.String(), Objects: []Object{}})
		}
		resources := &all[index[h]]
		for _, o := range ctx.Objects() {
			described := describeObject(o)
			if qp, isQP := o.HWObject().(*hca.QP); isQP {
				described.Port, described.Peer = peers.endsOf(qp, ctx.Device.Adapter.Node)
			}
			resources.Objects = append(resources.Objects, described)
		}
	}
	return all, nil
}

// peerFinder finds the places that QPs are addressed to.
type peerFinder struct {
	cluster *Cluster
	byGID   map[ib.GID]string // those found so far
}

// endsOf returns a QP's port and its peer's, or nothing. On InfiniBand the peer is the LID that the QP was given.
func (f peerFinder) endsOf(qp *hca.QP, adapter *fabric.Node) (port, peer string) {
	attributes := qp.Query()
	own := adapter.Port(attributes.Port)
	if attributes.DestQP == 0 || own == nil {
		return "", ""
	}
	if !own.IsEthernet() {
		return own.String(), fmt.Sprint(lidPrefix, attributes.Path.DLID)
	}
	gid := attributes.Path.DGID
	if _, known := f.byGID[gid]; !known {
		f.byGID[gid] = ""
		for _, p := range f.cluster.adapterPorts() {
			if p.IsEthernet() && p.HasGID(gid) {
				f.byGID[gid] = p.String()
			}
		}
	}
	if f.byGID[gid] == "" {
		return "", ""
	}
	return own.String(), f.byGID[gid]
}

func describeObject(o *device.Object) Object {
	uses := []string{}
	for _, used := range o.Uses() {
		uses = append(uses, used.String())
	}
	return Object{Name: o.String(), Detail: detail(o.HWObject()), Uses: slices.Compact(uses)}
}

func detail(part device.HWObject) string {
	switch part := part.(type) {
	case *hca.MR:
		return fmt.Sprintf("%d bytes at %v, %v", part.Len, part.IOVA, part.Access)
	case *hca.CQ:
		return fmt.Sprintf("%d entries", part.Depth())
	case *hca.SRQ:
		return fmt.Sprintf("%d entries", part.Depth())
	case *hca.QP:
		if a := part.Query(); a.DestQP != 0 {
			return fmt.Sprintf("%v, %v, to %s", part.Transport(), a.State, part.DescribePeer())
		}
		return fmt.Sprintf("%v, %v", part.Transport(), part.State())
	case rdmacm.DeviceObject:
		if part.Dst.Family == rdmacm.Unspecified {
			return "at " + part.Src.String()
		}
		return fmt.Sprintf("from %v to %v", part.Src, part.Dst)
	}
	return ""
}
