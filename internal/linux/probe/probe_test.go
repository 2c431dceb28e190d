//go:build linux

package probe

import (
	"errors"
	"testing"
)

func TestComplaint(t *testing.T) {
	for stderr, want := range map[string]string{
		"":                   "signal: killed",
		"verbena: no room\n": "no room",
		"a\nb\nc\nd\ne\n":    "a; b; c; d",
		"couldn't load driver 'mlx5'\ncouldn't load driver 'rxe'\nnone": "couldn't load driver 'rxe'; none",
	} {
		if got := SummarizeFailure(stderr, errors.New("signal: killed")); got != want {
			t.Errorf("%q: got %q, want %q", stderr, got, want)
		}
	}
}
