package cli

import (
	"slices"
	"testing"
	"time"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/service"
)

func TestFollowSaysOnceThatALongWaitBeganAndEnded(t *testing.T) {
	begin := time.Now()
	long := cause.Wait{Who: "QP 0x1", For: "a receive", Since: begin}
	short := cause.Wait{Who: "QP 0x2", For: "a receive", Since: begin}
	var f follower
	var got []string
	for second, waits := range [][]cause.Wait{{long, short}, {long}, {long}, {}, {}} {
		now := begin.Add(time.Duration(second) * time.Second)
		for _, n := range f.update(now, service.Why{Waits: waits}) {
			got = append(got, n.Text)
		}
	}
	want := []string{"QP 0x1 has waited 1 s for a receive", "QP 0x1 no longer waits for a receive, after 3 s"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
