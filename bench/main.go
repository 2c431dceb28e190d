//go:build linux

// Bench measures Verbena beside its peers and the machine's limits, and holds
// the ratios against their targets. scripts/bench runs it.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"regexp"
	"slices"
	"text/tabwriter"
)

// figure is something that can be measured.
type figure struct {
	name, unit string
	measure    func() (float64, error)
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
)

// target is a limit on a figure or, if over is set, on the ratio of two.
type target struct {
	group    string
	of, over *figure
	bound    bound
	limit    float64
}

func (t target) print(w *tabwriter.Writer) {
	name, value := t.of.name+", in "+t.of.unit, t.of.median()
	if t.over != nil {
		name, value = t.of.name+" / "+t.over.name, value/t.over.median()
	}
	verdict := "met"
	if t.bound == atMost && value > t.limit || t.bound == atLeast && value < t.limit {
		verdict = "missed"
	}
	fmt.Fprintf(w, "| %s\t| %s\t| %s %g\t| %s\t|\n", name, short(value), t.bound, t.limit, verdict)
}

func short(v float64) string {
	if v >= 100 {
		return fmt.Sprintf("%.0f", v)
	}
	return fmt.Sprintf("%.3g", v)
}

func main() {
	if os.Getenv(asTarget) != "" {
		holdBuffer()
		return
	}
	rounds := flag.Int("rounds", 5, "measure each figure `N` times")
	only := flag.String("only", "", "run the groups of targets that match `REGEXP`")
	flag.Parse()
	log.SetFlags(0)
	wanted, err := regexp.Compile(*only)
	chosen := slices.DeleteFunc(targets(), func(t target) bool { return err != nil || !wanted.MatchString(t.group) })
	if *rounds < 1 || len(chosen) == 0 {
		log.Fatal("there is nothing to measure; see -help")
	}
	var figures []*figure
	for _, t := range chosen {
		for _, f := range []*figure{t.of, t.over} {
			if f != nil && !slices.Contains(figures, f) {
				figures = append(figures, f)
			}
		}
	}
	// Taking turns lets a noisy spell fall on all figures alike.
	for round := range *rounds {
		log.Printf("round %d of %d", round+1, *rounds)
		for _, f := range figures {
			sample, err := f.measure()
			if err != nil {
				log.Fatalf("%s: %v", f.name, err)
			}
			f.samples = append(f.samples, sample)
		}
	}
	report(figures, chosen)
}

// report prints two tables in Markdown.
func report(figures []*figure, targets []target) {
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 1, ' ', 0)
	defer w.Flush()
	fmt.Fprint(w, "| Figure\t| Median\t| Range\t|\n|---\t|---\t|---\t|\n")
	for _, f := range figures {
		fmt.Fprintf(w, "| %s\t| %s %s\t| %s to %s\t|\n", f.name, short(f.median()), f.unit, short(slices.Min(f.samples)), short(slices.Max(f.samples)))
	}
	fmt.Fprint(w, "\n| Target\t| Measured\t| Limit\t| Verdict\t|\n|---\t|---\t|---\t|---\t|\n")
	for _, t := range targets {
		t.print(w)
	}
}
