package verbena

import (
	"github.com/verbena-ib/verbena/internal/cluster"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/verbs"
)

// Partition is a set of ports that share a P_Key.
type Partition struct {
	Name string
	// PKey names the partition. Its membership bit is ignored.
	PKey verbs.PKey
	// Full and Limited are the members' places, or "ALL". A limited member can talk only to a
	// full one.
	Full, Limited []string
	// IPoIB gives the partition the broadcast group that IP multicast needs.
	IPoIB bool
}

// Partitions returns the partitions, the default one first, with each member port's place.
func (f *Fabric) Partitions() (all []Partition, err error) {
	partitions, err := f.running().Partitions()
	for _, p := range partitions {
		all = append(all, Partition{
			Name:    p.Name,
			PKey:    verbs.PKey(p.PKey),
			Full:    p.Full,
			Limited: p.Limited,
			IPoIB:   p.IPoIB,
		})
	}
	return all, err
}

// AddPartition makes a partition, or adds members to the one of that name and P_Key.
func (f *Fabric) AddPartition(p Partition) error {
	return f.running().AddPartition(cluster.Partition{
		Name:    p.Name,
		PKey:    ib.PKey(p.PKey),
		Full:    p.Full,
		Limited: p.Limited,
		IPoIB:   p.IPoIB,
	})
}

// RemovePartition removes a partition or, given places, only their memberships. All ports start
// as full members of "Default", and always stay limited members of it.
func (f *Fabric) RemovePartition(name string, places ...string) error {
	return f.running().RemovePartition(name, places)
}
