package cli

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/verbena-ib/verbena/internal/config/topology"
	"github.com/verbena-ib/verbena/internal/sanitizer"
	"github.com/verbena-ib/verbena/internal/service"
	. "github.com/verbena-ib/verbena/internal/testing/fabrictest"
)

// divertStderr sends standard error to a file until the test ends. printed returns what it has so far.
func divertStderr(t *testing.T) (printed func() string) {
	file := Must(os.Create(filepath.Join(t.TempDir(), "stderr")))
	original := os.Stderr
	os.Stderr = file
	t.Cleanup(func() {
		os.Stderr = original
		file.Close()
	})
	return func() string { return string(Must(os.ReadFile(file.Name()))) }
}

func TestEachReportIsPrintedOnceAsItComes(t *testing.T) {
	printed := divertStderr(t)
	synctest.Test(t, func(t *testing.T) {
		log := sanitizer.NewLog(nil)
		finish := printReports(log)
		overrun := sanitizer.Finding{Kind: sanitizer.CQOverrun, What: "it is full"}
		log.Add(overrun)
		synctest.Wait()
		if got := printed(); !strings.HasPrefix(got, "verbena: sanitizer: cq-overrun: it is full\n") {
			t.Errorf("it has printed %q", got)
		}
		log.Add(overrun)
		log.Add(sanitizer.Finding{Kind: sanitizer.ForkedChild, What: "it has forked"})
		if reports := finish(); len(reports) != 2 || reports[0].Count != 2 {
			t.Errorf("it ends with %v", reports)
		}
		if got := printed(); strings.Count(got, "sanitizer: ") != 2 || !strings.Contains(got, "it has forked") {
			t.Errorf("it has printed %q", got)
		}
	})
	if reports := printReports(nil)(); len(reports) != 0 {
		t.Errorf("no log has %v", reports)
	}
}

func TestASummaryNamesThePlaceInTheProgram(t *testing.T) {
	posting := []sanitizer.NamedStack{{Frames: []sanitizer.Frame{
		{Function: "ibv_post_send", File: "/usr/include/infiniband/verbs.h", Line: 3000},
		{Function: "publish", File: "cache.c", Line: 7},
	}}}
	got := summarizeReports([]sanitizer.Report{
		{Kind: sanitizer.BufferChanged, Stacks: posting, Count: 3},
		{Kind: sanitizer.CQOverrun, Count: 1},
	})
	if want := []string{"buffer-changed in publish cache.c:7 (3 times)", "cq-overrun"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestReportsSinceCountsOnlyNewRepeats(t *testing.T) {
	earlier := []sanitizer.Report{{Kind: sanitizer.CQOverrun, Count: 2}, {Kind: sanitizer.StaleRegion, Count: 1}}
	now := append(slices.Clone(earlier), sanitizer.Report{Kind: sanitizer.ForkedChild, Count: 1})
	now[1].Count = 4
	got := summarizeReports(reportsSince(earlier, now))
	if want := []string{"stale-region (3 times)", "forked-child"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestFollowShowsEachReportOnce(t *testing.T) {
	first := sanitizer.Report{Kind: sanitizer.CQOverrun, Count: 1}
	repeated := sanitizer.Report{Kind: sanitizer.CQOverrun, Count: 2}
	second := sanitizer.Report{Kind: sanitizer.StaleRegion, Count: 1}
	var f follower
	var got []sanitizer.Kind
	for _, reports := range [][]sanitizer.Report{nil, {first}, {repeated}, {repeated, second}, {repeated, second}} {
		for _, n := range f.update(time.Now(), service.Why{Reports: reports}) {
			got = append(got, n.Report.Kind)
			if want := "sanitizer: " + n.Report.String(); n.Text != want {
				t.Errorf("the text is %q, want %q", n.Text, want)
			}
		}
	}
	if want := []sanitizer.Kind{first.Kind, second.Kind}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestWhyListsReportsAsTextAndAsJSON(t *testing.T) {
	config := service.Config{Description: Must(topology.FatTree(2, 1))}
	config.Reports = sanitizer.NewLog(nil)
	local := Must(service.Start(t.Context(), config))
	defer local.Close()
	config.Reports.Add(sanitizer.Finding{Kind: sanitizer.CQOverrun, What: "it is full"})

	if text := Must(execute(local, "why")); !strings.Contains(text, " sanitizer: cq-overrun: it is full\n") {
		t.Errorf("why prints %q", text)
	}
	var why struct {
		Reports []map[string]json.RawMessage `json:"reports"`
	}
	text := Must(execute(local, "why --json"))
	if err := json.Unmarshal([]byte(text), &why); err != nil || len(why.Reports) != 1 {
		t.Fatalf("why --json prints %s: %v", text, err)
	}
	want := []string{"count", "fix", "hardware", "kind", "stacks", "time", "what"}
	if got := slices.Sorted(maps.Keys(why.Reports[0])); !slices.Equal(got, want) {
		t.Errorf("the fields are %v, want %v", got, want)
	}
}
