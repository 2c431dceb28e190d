//go:build linux

// Bench measures Verbena, the alternatives to it and the limits of the machine, and compares their
// ratios with targets. scripts/bench runs it, and docs/performance.md describes the method.
//
// Start reading at targets.go, which lists what is measured, and measure.go, which takes the rounds.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"syscall"
)

// options are the flags of the command line.
type options struct {
	rounds int
	only   string
	guest  string
	write  bool
}

func main() {
	if os.Getenv(peerVariable) != "" {
		holdBuffer()
		return
	}
	if role := os.Getenv(streamVariable); role != "" {
		if err := runStream(role); err != nil {
			log.Fatal(err)
		}
		return
	}
	var o options
	flag.IntVar(&o.rounds, "rounds", 7, "measure everything `N` times")
	flag.StringVar(&o.only, "only", "", "run the targets whose group or figure matches `REGEXP`")
	flag.StringVar(&o.guest, "guest", "",
		"a `PROGRAM` that runs a script in a guest with Soft-RoCE, to compare with that")
	flag.BoolVar(&o.write, "write", false,
		"also measure by message size, and rewrite docs/performance.md and its plots")
	flag.Parse()
	log.SetFlags(0)

	// The programs run in process groups of their own, which the terminal's signals do not reach.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := bench(ctx, o)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func bench(ctx context.Context, o options) error {
	wanted, err := regexp.Compile(o.only)
	if err != nil {
		return fmt.Errorf("-only: %w", err)
	}
	var all figures
	var results []*result
	for _, t := range targets(o.guest) {
		if wanted.MatchString(t.group + " " + t.of.name) {
			t.of = all.add(t.of)
			if t.over != nil {
				t.over = all.add(t.over)
			}
			results = append(results, &result{target: t})
		}
	}
	writesOnlySome := o.write && o.only != ""
	if o.rounds < 1 || len(results) == 0 || writesOnlySome {
		return errors.New("there is nothing to measure, or not enough to write; see -help")
	}

	// The tables leave out the figures that only the plots need.
	tabulated := slices.Clone(all)
	var drawn []plot
	if o.write {
		drawn = plots(&all)
	}
	if err := measure(ctx, o.rounds, results, all); err != nil {
		return err
	}
	text := tables(tabulated, results)
	fmt.Print(text)
	if o.write {
		if err := publish(ctx, text, drawn); err != nil {
			return err
		}
	}
	return all.timeoutError()
}
