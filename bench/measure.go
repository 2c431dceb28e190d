//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"time"
)

const (
	// usualTimeout is how long one measurement may take before its programs are killed.
	usualTimeout = 2 * time.Minute
	// longTimeout is for the measurements that take a minute or so even when all goes well.
	longTimeout = 15 * time.Minute
	// slowRounds is the number of rounds in which a slow figure is measured.
	slowRounds = 3
)

// measureFunc takes one sample. It gives up when its context ends.
type measureFunc func(context.Context) (float64, error)

// figure is a quantity that can be measured. Figures with the same name are the same.
type figure struct {
	name, unit string
	measure    measureFunc
	// timeout limits each call of measure. Zero means usualTimeout.
	timeout time.Duration
	// slow is set for a figure that is measured only once in a round, and only in slowRounds.
	slow bool

	samples []float64
	// timeouts counts the measurements that have timed out, and so gave no sample.
	timeouts int
	// lastRound is the latest round in which the figure was measured, and lastTimedOut tells
	// whether that gave no sample.
	lastRound    int
	lastTimedOut bool
}

func median(samples []float64) float64 {
	return slices.Sorted(slices.Values(samples))[len(samples)/2]
}

// take returns a sample of the figure in a round, which counts from 1. There is none if the
// measurement times out, or if the figure is slow and has had its rounds.
func (f *figure) take(ctx context.Context, round int) (sample float64, ok bool, err error) {
	if f.slow && round > slowRounds {
		return 0, false, nil
	}
	if !f.slow || f.lastRound < round {
		f.lastRound = round
		if err := f.measureOnce(ctx); err != nil {
			return 0, false, err
		}
	}
	if f.lastTimedOut {
		return 0, false, nil
	}
	return f.samples[len(f.samples)-1], true, nil
}

// measureOnce adds a sample, or counts a time-out. A time-out is not an error here, so that one
// program that hangs does not cost the results of all the others.
func (f *figure) measureOnce(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(f.timeout, usualTimeout))
	defer cancel()
	sample, err := f.measure(ctx)
	f.lastTimedOut = errors.Is(err, context.DeadlineExceeded)
	switch {
	case f.lastTimedOut:
		f.timeouts++
		log.Printf("%s timed out: %v", f.name, err)
	case err != nil:
		return fmt.Errorf("%s: %w", f.name, err)
	default:
		f.samples = append(f.samples, sample)
	}
	return nil
}

// figures are the figures that are to be measured, each name once.
type figures []*figure

// add returns the figure that has f's name. That is f itself, if there was none yet.
func (all *figures) add(f *figure) *figure {
	for _, known := range *all {
		if known.name == f.name {
			return known
		}
	}
	*all = append(*all, f)
	return f
}

// timeoutError names the figures whose measurements have timed out. It is nil if there are none.
func (all figures) timeoutError() error {
	var errs []error
	for _, f := range all {
		if f.timeouts > 0 {
			errs = append(errs, fmt.Errorf("%s: %d of its measurements timed out", f.name, f.timeouts))
		}
	}
	return errors.Join(errs...)
}

// result is a target with its value in each round.
type result struct {
	target
	values []float64
}

// take adds the target's value in a round, if its figures have samples in that round. It measures
// the two sides of a ratio one right after the other, since the speed of a shared machine can halve
// from one second to the next.
func (r *result) take(ctx context.Context, round int) error {
	value, ok, err := r.of.take(ctx, round)
	if !ok {
		return err
	}
	if r.over != nil {
		divisor, ok, err := r.over.take(ctx, round)
		if !ok {
			return err
		}
		value /= divisor
	}
	r.values = append(r.values, value)
	return nil
}

// measure runs the rounds. Each takes the targets, and then the figures that no target has needed.
func measure(ctx context.Context, rounds int, results []*result, all figures) error {
	for round := 1; round <= rounds; round++ {
		log.Printf("round %d of %d", round, rounds)
		for _, r := range results {
			if err := r.take(ctx, round); err != nil {
				return err
			}
		}
		for _, f := range all {
			if f.lastRound == round {
				continue
			}
			if _, _, err := f.take(ctx, round); err != nil {
				return err
			}
		}
	}
	return nil
}
