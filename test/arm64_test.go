//go:build linux

package test

import (
	"os/exec"
	"runtime"
	"testing"
)

// This takes a few minutes. Without arguments the script runs much more, and for longer than `go test` waits.
func TestTheMainJobRunsInAnArm64Guest(t *testing.T) {
	if !longTestsWanted() {
		t.Skip("set VERBENA_TEST_LONG=1 to boot a guest")
	}
	if runtime.GOARCH == "arm64" {
		t.Skip("the other tests run on arm64 here")
	}
	output, err := exec.CommandContext(t.Context(), "../scripts/test-arm64", "-t", "600",
		"./test", "-test.v", "-test.run=^TestPerftest$/^ib_write_bw_-F_-n_").CombinedOutput()
	if err != nil {
		t.Fatalf("%v:\n%s", err, output)
	}
	wantAll(t, string(output), "aarch64",
		"PASS: TestPerftest/ib_write_bw_-F_-n_1000/direct",
		"PASS: TestPerftest/ib_write_bw_-F_-n_1000/engine")
}
