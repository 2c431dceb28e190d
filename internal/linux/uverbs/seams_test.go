//go:build linux

package uverbs

import (
	"cmp"
	"maps"
	"slices"

	"github.com/verbena-ib/verbena/internal/hw/hca"
)

// StepByHand stops the engine's thread from hearing the open devices' doorbells, and returns
// those devices in the order of their opening. See rxe.Arena.Interleave for the arguments.
func (s *Server) StepByHand(doorbells int, onStep func()) []*File {
	files := slices.SortedFunc(maps.Values(s.files), func(a, b *File) int { return cmp.Compare(a.serial, b.serial) })
	for _, f := range files {
		s.doorbells.remove(f)
		f.arena.Interleave(doorbells, onStep)
	}
	return files
}

// Drain does what the engine's thread does after a doorbell.
func (f *File) Drain() { f.drain() }

// QPs returns the device's queue pairs.
func (f *File) QPs() (all []*hca.QP) {
	for q := range f.qps.all {
		all = append(all, q.HW())
	}
	return all
}
