//go:build linux

// Bench measures Verbena beside its peers and the machine's limits, and holds
// the ratios against their targets. scripts/bench runs it.
package main

import (
	"flag"
	"log"
	"os"
	"regexp"
	"slices"
)

// figure is something that can be measured. Those of the same name are the same.
type figure struct {
	name, unit string
	measure    func() (float64, error)
	slow       bool // so it has at most three rounds
	samples    []float64
}

func (f *figure) median() float64 {
	slices.Sort(f.samples)
	return f.samples[len(f.samples)/2]
}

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

// measure takes turns, which lets a noisy spell fall on all figures alike.
func (all figures) measure(rounds int) {
	for round := range rounds {
		log.Printf("round %d of %d", round+1, rounds)
		for _, f := range all {
			if f.slow && round >= 3 {
				continue
			}
			sample, err := f.measure()
			if err != nil {
				log.Fatalf("%s: %v", f.name, err)
			}
			f.samples = append(f.samples, sample)
		}
	}
}

func main() {
	if os.Getenv(asTarget) != "" {
		holdBuffer()
		return
	}
	rounds := flag.Int("rounds", 5, "measure each figure `N` times")
	only := flag.String("only", "", "run the targets whose group or figure matches `REGEXP`")
	guest := flag.String("guest", "../shared/tools/linux-guest", "a `PROGRAM` that runs a script in a guest with Soft-RoCE, if there is one")
	write := flag.Bool("write", false, "also measure by message size, and rewrite docs/performance.md and its plots")
	flag.Parse()
	log.SetFlags(0)
	wanted, err := regexp.Compile(*only)
	chosen := slices.DeleteFunc(targets(*guest), func(t target) bool { return err != nil || !wanted.MatchString(t.group+" "+t.of.name) })
	if *rounds < 1 || len(chosen) == 0 || *write && *only != "" {
		log.Fatal("there is nothing to measure, or not enough to write; see -help")
	}
	var all figures
	for i := range chosen {
		all.add(&chosen[i].of)
		all.add(&chosen[i].over)
	}
	listed := slices.Clone(all)
	var drawn []plot
	if *write {
		drawn = plots(&all)
	}
	all.measure(*rounds)
	text := tables(listed, chosen)
	if _, err = os.Stdout.WriteString(text); *write {
		err = publish(text, drawn)
	}
	if err != nil {
		log.Fatal(err)
	}
}
