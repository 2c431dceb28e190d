package ipoib_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/verbena-ib/verbena/internal/cluster"
	"github.com/verbena-ib/verbena/internal/config/fault"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
)

const twoLevels = `version: 1
hosts: [{name: a, adapters: [{name: x}, {name: y}]}, {name: b, adapters: [{name: x}, {name: y}]}]
switches: [{name: s, ports: 4}, {name: t, ports: 4}, {name: u, ports: 2}, {name: v, ports: 2}]
cables: [[a/x, s/1], [b/x, s/2], [a/y, t/1], [b/y, t/2],
         [s/3, u/1], [s/4, v/1], [t/3, u/2], [t/4, v/2]]`

// faultKind is a fault, the action that undoes it, and the places where it can be.
type faultKind struct {
	breaks, mends fault.Action
	places        string
}

// Slow links stretch the manager's sweeps, so that faults come at any point of them.
func TestFaultsDuringSweepsLeaveNoTrace(t *testing.T) {
	seeds := []uint64{1133, 3777} // with these, a link changes on a switch that has no manager yet
	for seed := range uint64(50) {
		seeds = append(seeds, seed)
	}
	for _, seed := range seeds {
		synctest.Test(t, func(t *testing.T) { breakAndMend(t, seed) })
	}
}

// breakAndMend makes random faults, undoes them all, and checks that every interface works again.
func breakAndMend(t *testing.T, seed uint64) {
	const cables = "a/x a/y b/x b/y s/3 s/4 t/3 t/4"
	slow := fabric.Impairment{Delay: 20 * time.Microsecond}
	kinds := []faultKind{
		{breaks: fault.Disable, mends: fault.Enable, places: "a/x a/y b/x b/y"},
		{breaks: fault.LinkDown, mends: fault.LinkUp, places: cables},
		{breaks: fault.SwitchDown, mends: fault.SwitchUp, places: "s t u v"},
		{breaks: fault.Impair, mends: fault.Impair, places: cables},
	}
	r := rigOf(t, twoLevels, cluster.Options{})
	random := rand.New(rand.NewPCG(seed, 0))
	var steps []string
	apply := func(action fault.Action, place string, impairment fabric.Impairment) {
		f := fault.Fault{Action: action, Place: place, Impairment: impairment}
		r.Net.Do(func() { _ = r.Apply(f) })
		synctest.Wait()
		longest := time.Millisecond << (3 * random.IntN(4)) // 1, 8, 64 or 512 ms
		pause := time.Duration(random.Int64N(int64(longest)))
		steps = append(steps, fmt.Sprintln(action, place, impairment.Loss, pause))
		time.Sleep(pause)
	}
	for place := range strings.FieldsSeq(cables) {
		apply(fault.Impair, place, slow)
	}
	steps = nil // a failure lists only the faults
	var mend []func()
	for range 20 {
		if len(mend) > random.IntN(3) {
			mend[0]()
			mend = mend[1:]
			continue
		}
		kind := kinds[random.IntN(len(kinds))]
		places := strings.Fields(kind.places)
		place := places[random.IntN(len(places))]
		apply(kind.breaks, place, fabric.Impairment{Delay: slow.Delay, Loss: random.Float64()})
		mend = append(mend, func() { apply(kind.mends, place, slow) })
	}
	for _, f := range mend {
		f()
	}
	time.Sleep(time.Minute)
	for _, adapter := range []string{"/x", "/y"} {
		a, b := r.find("a"+adapter, 0), r.find("b"+adapter, 0)
		if !r.carries(a, b, 9) || !r.carries(b, a, 9) {
			t.Fatalf("with seed %d, nothing passes between %v and %v after:\n%s",
				seed, a, b, strings.Join(steps, ""))
		}
	}
}
