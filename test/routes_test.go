//go:build linux

package test

import (
	"fmt"
	"testing"

	"github.com/verbena-ib/verbena/internal/testing/fabrictest"
)

func TestCheckFindsTheCreditLoopsOfOnlySomeRoutingsOfATorus(t *testing.T) {
	file := writeSharedFile(t, "torus.yaml", "version: 1\n"+fabrictest.Torus(5, 5))
	guid := fabrictest.TorusGUID
	configure := fmt.Sprintf(`printf 'torus 5 5 1\nxp_link %#x %#x\nyp_link %#[1]x %#[3]x\n' >torus.conf`,
		guid(0, 0), guid(1, 0), guid(0, 1))
	for _, c := range []struct{ routing, want string }{
		{"minhop", "VL 0 -> s"},
		{"lash", "credit loops 0"},
		{"dfsssp", "credit loops 0"},
		{"torus-2QoS", "credit loops 0"},
	} {
		t.Run(c.routing, func(t *testing.T) {
			output, _ := runOnFabric(t, "--sm none -f "+file, openSMFunctions+configure+`
				start_opensm sm h0-0 x -Q --torus_config torus.conf -R `+c.routing+`
				await_subnet_up sm
				grep tables sm/log
				verbena check --routes >first || true
				must_fail grep note: first
				cat first
				stop_opensm $sm
				must_fail verbena check --routes >second
				grep note: second`)
			wantAll(t, output, c.routing+" tables configured", "unreachable pairs 0 of 600", c.want,
				"every pair is taken to use SL 0")
		})
	}
	t.Run("built-in", func(t *testing.T) {
		output, _ := runOnFabric(t, "-f "+file, `
			verbena check --routes `+file+`
			verbena link down 's1-1/[2-5]'
			must_fail verbena check --routes --json`)
		wantAll(t, output, "credit loops 0", "busiest links", `"unreachable_pairs": 48`, `"credit_loops": []`,
			"the switch has no route to LID")
	})
}
