package cluster

import (
	"slices"

	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/sm/partition"
)

// Membership is an entry of a port's P_Key table.
type Membership struct {
	PKey ib.PKey `json:"pkey"`
	// Name is the partition's, if the built-in subnet manager knows it.
	Name string `json:"name"`
	Full bool   `json:"full"`
}

// Memberships returns the partitions that a port is in by its table, whichever manager has written that.
// A switch is in those of its port 0.
func (c *Cluster) Memberships(p *fabric.Port) []Membership {
	all := []Membership{}
	if p.IsEthernet() || p != p.End() {
		return all
	}
	for index := range uint16(fabric.PKeyTableSize) {
		key := p.PKey(index)
		if key.Partition() != 0 {
			all = append(all, Membership{PKey: key, Name: c.partitionName(key.Partition()), Full: key == key.Full()})
		}
	}
	return all
}

func (c *Cluster) partitionName(key ib.PKey) string {
	if key == partition.Default {
		return "Default"
	}
	if i := slices.IndexFunc(c.partitions, func(d partition.Definition) bool { return d.PKey == key }); i >= 0 {
		return c.partitions[i].Name
	}
	return ""
}
