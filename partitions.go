package verbena

import (
	"github.com/verbena-ib/verbena/internal/cluster"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/verbs"
)

// Partition has members by their places. A limited one can talk only to a full one.
type Partition struct {
	Name          string
	PKey          verbs.PKey
	Full, Limited []string
}

// AddPartition makes a partition, or adds members to the one of that name and key.
func (f *Fabric) AddPartition(p Partition) error {
	return f.change(func() error {
		return f.back.AddPartition(cluster.Partition{Name: p.Name, PKey: ib.PKey(p.PKey), Full: p.Full, Limited: p.Limited})
	})
}

// RemovePartition ends a partition or, given places, their memberships. All ports start
// as full members of "Default", and stay limited ones.
func (f *Fabric) RemovePartition(name string, places ...string) error {
	return f.change(func() error { return f.back.RemovePartition(name, places) })
}
