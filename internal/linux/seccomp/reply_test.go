//go:build linux

package seccomp

import "testing"

func TestWhichReleasesMayLoseReplies(t *testing.T) {
	for release, want := range map[string]bool{
		"5.19.0": true, "6.1.0-59-amd64": true, "6.17.1": true, "unknown": true, "6.18.0": false, "7.0": false,
	} {
		if got := mayLoseReplies(release); got != want {
			t.Errorf("%s: got %v", release, got)
		}
	}
}
