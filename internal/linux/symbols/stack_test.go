//go:build linux

package symbols

import (
	"slices"
	"strings"
	"testing"

	"github.com/verbena-ib/verbena/internal/sanitizer"
)

func TestAStackStartsAtTheVerbThatWasCalled(t *testing.T) {
	// A function whose name starts with ibv_ is in libibverbs.
	framesOf := func(functions string) (frames []sanitizer.Frame) {
		for name := range strings.FieldsSeq(functions) {
			module := "/opt/libibverbs.so.d/program"
			if strings.HasPrefix(name, "ibv_") {
				module = "/usr/lib/libibverbs.so.1.14"
			}
			frames = append(frames, sanitizer.Frame{Function: name, Module: module})
		}
		return frames
	}
	for stack, want := range map[string]string{
		"":                                      "",
		"post main":                             "post main",
		"ibv_reg_mr main":                       "ibv_reg_mr main",
		"ibv_ioctl ibv_cmd ibv_reg_mr main":     "ibv_reg_mr main",
		"ibv_cmd ibv_reg_mr":                    "ibv_reg_mr",
		"callback ibv_inner ibv_outer main":     "callback ibv_inner ibv_outer main",
		"ibv_cmd ibv_a hook ibv_b ibv_c caller": "ibv_a hook ibv_b ibv_c caller",
	} {
		if got := trimVerbs(framesOf(stack)); !slices.Equal(got, framesOf(want)) {
			t.Errorf("%q becomes %v, want %q", stack, got, want)
		}
	}
}
