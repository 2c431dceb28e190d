//go:build linux

package test

import "testing"

// The scenarios are in testdata/scenario/answers.c.
func TestAnswers(t *testing.T) {
	for _, name := range []string{
		"bad_handles_give_enoent",
		"an_empty_region_needs_a_page",
		"an_empty_gid_entry_gives_enodata",
		"errors_complete_as_specified",
		"a_wait_for_a_receive_is_explained",
		"long_requests_arrive_whole",
	} {
		onBothPaths(t, name, func(t *testing.T, flags string) {
			runOnFabric(t, flags, "scenario "+name)
		})
	}
}

func TestBadHandlesAndEmptyGIDEntriesAreMisuses(t *testing.T) {
	for name, want := range map[string]string{
		"bad_handles_give_enoent":          "handle 0x3e7 is not of this context",
		"an_empty_gid_entry_gives_enodata": "sgid_index 3 names an empty entry",
	} {
		wantFailure(t, "verbena run --strict -- scenario "+name, 1, "--strict found", want)
	}
}
