package sm_test

import (
	"fmt"
	"testing"

	"github.com/verbena-ib/verbena/internal/cluster"
	"github.com/verbena-ib/verbena/internal/config/topology"
	. "github.com/verbena-ib/verbena/internal/testing/fabrictest"
)

// BenchmarkChange times a fault and its repair together.
func BenchmarkChange(b *testing.B) {
	for _, hosts := range []int{2000, 20000} {
		b.Run(fmt.Sprint(hosts), func(b *testing.B) {
			f := Start(b, Must(topology.FatTree(hosts, 1)), cluster.Options{})
			for _, c := range changesOf(f) {
				b.Run(c.name, func(b *testing.B) {
					for b.Loop() {
						f.Change(func() { c.set(true) })
						f.Change(func() { c.set(false) })
					}
				})
			}
		})
	}
}

// change is a fault that can be made and undone.
type change struct {
	name string
	set  func(faulty bool)
}

// changesOf returns one change of each kind in a fat tree.
func changesOf(f *Fabric) []change {
	host := f.Port("node100")
	leaf := host.Peer().Node
	uplink := leaf.Port(leaf.NumPorts())
	return []change{
		{"host link", host.SetCut},
		{"adapter", host.Node.SetOff},
		{"trunk", uplink.SetCut},
		{"manager's trunk", f.Switches[0].Port(leaf.NumPorts()/2 + 1).SetCut},
		{"leaf", leaf.SetOff},
		{"spine", uplink.Peer().Node.SetOff},
	}
}
