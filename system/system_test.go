//go:build linux && cgo && (amd64 || arm64)

package system_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/verbena-ib/verbena/system"
)

// The example has no fixed output, so `go test` only compiles it. This test runs it on Verbena's
// adapters, by starting the test binary again under `verbena run`.
func TestTheExampleRunsUnderVerbena(t *testing.T) {
	const insideVariable = "VERBENA_TEST_EXAMPLE"
	if os.Getenv(insideVariable) != "" {
		ExampleHost()
		return
	}
	if testing.Short() {
		t.Skip("it builds the verbena command")
	}
	if _, err := system.Host(); err != nil {
		t.Skip(err)
	}
	verbena := filepath.Join(t.TempDir(), "verbena")
	build := exec.CommandContext(t.Context(), "go", "build", "-o", verbena, "../cmd/verbena")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	run := exec.CommandContext(t.Context(), verbena, "run", "--",
		os.Args[0], "-test.timeout=1m", "-test.run=^"+t.Name()+"$")
	run.Env = append(os.Environ(), insideVariable+"=1")
	output, err := run.CombinedOutput()
	ports := regexp.MustCompile(`(?m)^hca[01] port 1: Active, LID [1-9]\d*, 100 Gb/s$`).FindAll(output, -1)
	if err != nil || len(ports) != 2 {
		t.Errorf("%v\n%s", err, output)
	}
}
