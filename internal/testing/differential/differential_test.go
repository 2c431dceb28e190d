//go:build linux

// Package differential tests that the implementations of the data path cannot be told apart.
//
// A seed gives a script of connections and requests, good and bad (script_test.go and
// faults_test.go). Four paths run it side by side, each on a fabric of its own (path_test.go):
//
//   - libibverbs programs on the engine alone, as under `verbena run --no-direct`;
//   - the same programs with the preloaded library's direct path;
//   - the embedded fabric, with its in-process grants;
//   - the embedded fabric without them.
//
// After each post, all must have the same memory, completions, port counters and hardware counters.
package differential

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strconv"
	"testing"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/linux/linuxtest"
)

const (
	usualSeeds         = 7
	connectionsPerSeed = 150
	// stepsPerConnection keeps a connection's requests within queueDepth.
	stepsPerConnection = queueDepth / maxList
)

// comparison runs one script.
type comparison struct {
	*generator
	paths []*path // the first is the one that the others are compared with

	steps, requests int
	faults          map[string]int // how often each has been tried
	statuses        map[ib.WCStatus]int
}

// runConnection goes on until a QP has failed, or else for a number of steps. It panics at the
// first difference.
func (c *comparison) runConnection() {
	connection := c.newConnection()
	for _, p := range c.paths {
		p.connect(connection)
	}
	// The first requests are correct, so that a bad one meets a grant.
	correct := 1 + c.IntN(6)
	for i := range stepsPerConnection {
		s := c.newStep()
		if i >= correct && c.oneIn(2) {
			s = c.newBadStep()
		}
		if !c.runStep(s, i == stepsPerConnection-1) {
			return
		}
	}
}

// runStep reports whether both QPs can go on.
func (c *comparison) runStep(s *step, isLast bool) bool {
	defer func() {
		if failure := recover(); failure != nil {
			panic(fmt.Errorf("%v\nin step %d, on %+v,\n%v", failure, c.steps, *c.connection, s))
		}
	}()
	c.steps++
	c.requests += len(s.requests)
	c.faults[s.fault]++

	outcomes := agree(c.paths, "the outcome", func(p *path) [2]outcome { return p.run(s) })
	c.compareMemory()
	failed := false
	for _, o := range outcomes {
		for _, wc := range slices.Concat(o.Completions[:]...) {
			c.statuses[wc.Status]++
			failed = failed || wc.Status != ib.WCSuccess
		}
	}
	// A query revokes the QP's grants, so there is one only where a state may have changed.
	if s.fault == "" && !failed && !isLast {
		return true
	}
	qps := agree(c.paths, "the QPs' status", func(p *path) [2]qpStatus {
		return [2]qpStatus{p.ends[0].queryQP(), p.ends[1].queryQP()}
	})
	return qps[0].State == ib.StateRTS && qps[1].State == ib.StateRTS
}

// agree returns what every path gives, and panics unless that is the same.
func agree[T any](paths []*path, what string, get func(*path) T) T {
	want := get(paths[0])
	for _, p := range paths[1:] {
		if got := get(p); !reflect.DeepEqual(got, want) {
			panic(fmt.Errorf("%s differs\n%s:\n\t%+v\n%s:\n\t%+v", what, p.name, got, paths[0].name, want))
		}
	}
	return want
}

func (c *comparison) compareMemory() {
	for end, want := range c.memory {
		for _, p := range c.paths[1:] {
			got := p.ends[end].memory()
			if bytes.Equal(got, want) {
				continue
			}
			at := 0
			for got[at] == want[at] {
				at++
			}
			panic(fmt.Errorf("the memory of end %d differs between %s and %s, from byte %d on",
				end, p.name, c.paths[0].name, at))
		}
	}
}

// compare runs the script of a seed.
func compare(t *testing.T, interpreter string, seed int) *comparison {
	engine := newProcessPath(t, "the engine", interpreter, false)
	direct := newProcessPath(t, "the direct path", interpreter, true)
	granted := newEmbeddedPath(t, "the embedded fabric", true)
	tapped := newEmbeddedPath(t, "the embedded fabric without grants", false)
	c := &comparison{
		generator: &generator{
			Rand:   rand.New(rand.NewPCG(uint64(seed), 0)),
			memory: [2][]byte{engine.ends[0].memory(), engine.ends[1].memory()},
		},
		paths:    []*path{engine, direct, granted, tapped},
		faults:   map[string]int{},
		statuses: map[ib.WCStatus]int{},
	}
	defer func() {
		if failure := recover(); failure != nil {
			t.Fatalf("VERBENA_TEST_SEED=%d: %v", seed, failure)
		}
	}()
	for _, p := range c.paths {
		p.prepare(seed)
	}
	for range connectionsPerSeed {
		c.runConnection()
	}

	var messages int
	direct.fabric.Net.Do(func() { messages = int(direct.directMessages()) })
	t.Logf("VERBENA_TEST_SEED=%d: the direct path carried %d of %d requests; of %d steps, "+
		"%d ended under a grant there and %d in the embedded fabric",
		seed, messages, c.requests, c.steps, direct.grantedSteps, granted.grantedSteps)
	if messages < c.requests/3 || direct.grantedSteps < c.steps/4 || granted.grantedSteps < c.steps/10 {
		t.Error("the grants carried too little for the comparison to mean much")
	}
	if engine.grantedSteps > 0 || tapped.grantedSteps > 0 {
		t.Error("a path that should have no grants had one")
	}
	return c
}

// VERBENA_TEST_SEED is the first seed, and VERBENA_TEST_SEEDS how many to try.
func TestEveryPathGivesTheSameResults(t *testing.T) {
	interpreter := linuxtest.Compile(t, "testdata/interpreter.c")
	seeds := linuxtest.Seeds(t, usualSeeds)
	faults := map[string]int{}
	statuses := map[ib.WCStatus]int{}
	for _, seed := range seeds {
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			c := compare(t, interpreter, seed)
			addCounts(faults, c.faults)
			addCounts(statuses, c.statuses)
		})
	}
	t.Logf("completions: %v", statuses)
	if len(seeds) < usualSeeds || t.Failed() || len(faults) == 0 {
		return
	}
	for _, f := range allFaults() {
		if faults[f.name] == 0 {
			t.Errorf("no request had the fault %q", f.name)
		}
	}
}

func addCounts[K comparable](sum, more map[K]int) {
	for key, count := range more {
		sum[key] += count
	}
}
