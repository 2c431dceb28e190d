package service

import (
	"os"
	"path/filepath"
	"reflect"
	"testing"
	"testing/synctest"
	"time"

	"github.com/verbena-ib/verbena/internal/config/topology"
	"github.com/verbena-ib/verbena/internal/sanitizer"
)

func TestWhyHasAllReportsThatAreNotSuppressed(t *testing.T) {
	rules := filepath.Join(t.TempDir(), "rules")
	ok(t, os.WriteFile(rules, []byte("cq-overrun:*\n"), 0o600))
	synctest.Test(t, func(t *testing.T) {
		config := Config{Description: must(topology.FatTree(2, 1))}
		ok(t, config.Sanitize(rules))
		local := must(Start(t.Context(), config))
		defer local.Close()
		posting := []sanitizer.Call{{Role: "the request was posted", Stack: sanitizer.Callers()}}
		for _, kind := range []sanitizer.Kind{
			sanitizer.StaleRegion, sanitizer.CQOverrun, sanitizer.BufferChanged, sanitizer.StaleRegion,
		} {
			local.Reports.Add(sanitizer.Finding{Kind: kind, What: "it happened", Calls: posting})
		}
		found := time.Now()
		time.Sleep(time.Hour)

		want := local.Reports.Reports()
		if len(want) != 2 || want[0].Count != 2 || len(want[0].Stacks) != 1 {
			t.Fatalf("the log has %v", want)
		}
		for name, s := range map[string]Service{"local": local, "client": clientOf(local)} {
			got := must(s.Why(time.Now())).Reports
			for i := range got {
				if got[i].Time.Equal(found) { // a connection changes how a time is held
					got[i].Time = found
				}
			}
			if !reflect.DeepEqual(got, want) || !must(s.Status()).Sanitize {
				t.Errorf("%s: the reports are %v, want %v", name, got, want)
			}
		}
	})
}

func TestAFabricIsNotSanitizedByDefault(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		if reports := must(r.Why(time.Time{})).Reports; len(reports) != 0 || must(r.Status()).Sanitize {
			t.Errorf("it is sanitized, and has the reports %v", reports)
		}
	})
}
