package verbena_test

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/verbena-ib/verbena"
)

func TestWaitsSayWhatIsStuck(t *testing.T) {
	const islands = `version: 1
hosts: [{name: a, adapters: [{name: x}]}, {name: b, adapters: [{name: x}]}]
switches: [{name: s}, {name: t}]
cables: [[a/x, s/1], [b/x, t/1], [s/2, t/2]]
faults: [{do: link down, place: s/2}, {do: link down, place: b}, {do: link up, place: b}]`
	synctest.Test(t, func(t *testing.T) {
		if waits := verbena.New(t, verbena.Config{}).Waits(); waits != nil {
			t.Errorf("a healthy fabric has the waits %q", waits)
		}
		f := verbena.New(t, verbena.Config{Description: islands})
		time.Sleep(8 * time.Second) // until the switch has given up on its trap
		want := []string{"port b/x/1 has waited 8 s for a subnet manager to activate it"}
		if got := f.Waits(); !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}
