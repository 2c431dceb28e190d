package cluster_test

import (
	"testing"

	"github.com/verbena-ib/verbena/internal/cluster"
	"github.com/verbena-ib/verbena/internal/config/topology"
	. "github.com/verbena-ib/verbena/internal/testing/fabrictest"
)

func BenchmarkStartOfALargeFatTree(b *testing.B) {
	description := Must(topology.FatTree(11664, 1))
	for b.Loop() {
		Must(cluster.Start(b.Context(), description, cluster.Options{})).Close()
	}
}

func BenchmarkRouteCheckOfALargeFatTree(b *testing.B) {
	f := Start(b, Must(topology.FatTree(11664, 1)), cluster.Options{})
	for b.Loop() {
		Must(f.CheckRoutes())
	}
}
