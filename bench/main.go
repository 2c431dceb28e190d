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

func main() {
	if os.Getenv(asTarget) != "" {
		holdBuffer()
		return
	}
	rounds := flag.Int("rounds", 7, "measure everything `N` times")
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
	var results []result
	for _, t := range chosen {
		all.add(&t.of)
		all.add(&t.over)
		results = append(results, result{target: t})
	}
	listed := slices.Clone(all)
	var drawn []plot
	if *write {
		drawn = plots(&all)
	}
	measure(*rounds, results, all)
	text := tables(listed, results)
	if _, err = os.Stdout.WriteString(text); *write {
		err = publish(text, drawn)
	}
	if err != nil {
		log.Fatal(err)
	}
}
