//go:build linux

package main

import (
	"log"
	"slices"
)

// figure is something that can be measured. Those of the same name are the same.
type figure struct {
	name, unit string
	measure    func() (float64, error)
	slow       bool // so it is measured once in a round, and in only three rounds
	samples    []float64
	rounds     int // in which it has been measured
}

func median(samples []float64) float64 { return slices.Sorted(slices.Values(samples))[len(samples)/2] }

// bound says which side of its limit a target lies on.
type bound string

const (
	atMost  bound = "at most"
	atLeast bound = "at least"
	// shown is for a figure that has no target.
	shown bound = ""
)

// target is a limit on a figure or, if over is set, on the ratio of two.
type target struct {
	group    string
	of, over *figure
	bound    bound
	limit    float64
}

// result has a target's value in each round.
type result struct {
	target
	values []float64
}

// figures are those that are to be measured.
type figures []*figure

// add puts the one figure of a name in place of its equal.
func (all *figures) add(f **figure) {
	if *f == nil {
		return
	}
	if i := slices.IndexFunc(*all, func(other *figure) bool { return other.name == (*f).name }); i >= 0 {
		*f = (*all)[i]
	} else {
		*all = append(*all, *f)
	}
}

// take measures a figure in a round, which counts from 1. A slow one may have no value in it.
func (f *figure) take(round int) (value float64, ok bool) {
	const slowRounds = 3
	if f.slow && round > slowRounds {
		return 0, false
	}
	if !f.slow || f.rounds < round {
		sample, err := f.measure()
		if err != nil {
			log.Fatalf("%s: %v", f.name, err)
		}
		f.samples, f.rounds = append(f.samples, sample), round
	}
	return f.samples[len(f.samples)-1], true
}

// measure takes the two sides of each ratio one right after the other, since the speed
// of a shared machine can halve from one second to the next. Then it takes the other figures.
func measure(rounds int, results []result, all figures) {
	for round := 1; round <= rounds; round++ {
		log.Printf("round %d of %d", round, rounds)
		for i := range results {
			r := &results[i]
			value, ok := r.of.take(round)
			if ok && r.over != nil {
				var divisor float64
				divisor, ok = r.over.take(round)
				value /= divisor
			}
			if ok {
				r.values = append(r.values, value)
			}
		}
		for _, f := range all {
			if f.rounds < round {
				f.take(round)
			}
		}
	}
}
