//go:build linux

package test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// goTool runs the go command in a directory, and returns its output.
func goTool(t *testing.T, dir string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "go", args...)
	cmd.Dir = dir
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("go %s: %v\n%s", args, err, output)
	}
	return string(output)
}

func TestTheSystemBackEndConforms(t *testing.T) {
	race := fmt.Sprint("-race=", raceEnabled())
	goTool(t, "..", "test", "-c", race, "-o", binDir+"/conformance", "./internal/testing/conformance")
	onBothPaths(t, "conformance", func(t *testing.T, flags string) {
		const script = "VERBENA_TEST_SYSTEM=$(verbena addr node1/hca1) conformance -test.v"
		output, _ := runOnFabric(t, flags, script)
		wantAll(t, output, "PASS: TestPortsAndAdaptersComeAndGo", "PASS: TestQueries")
		wantNone(t, output, "SKIP")
	})
}

// userModule copies Go programs into a module of their own, which uses this checkout, and returns
// its directory.
func userModule(t *testing.T, programs string) string {
	t.Helper()
	const module = "github.com/verbena-ib/verbena"
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS(programs)); err != nil {
		t.Fatal(err)
	}
	checkout := must(filepath.Abs(".."))
	goTool(t, dir, "mod", "init", "example.com/user")
	goTool(t, dir, "mod", "edit", "-require", module+"@v0.0.0", "-replace", module+"="+checkout)
	return dir
}

// The examples are built as a user would build them.
func TestExamplesOutsideTheCheckout(t *testing.T) {
	dir := userModule(t, "../examples")
	goTool(t, dir, "build", "-mod=mod", "-o", binDir, "./pingpong", "./kv", "./http")
	goTool(t, dir, "test", "./unplug")

	bothInGo := serverAndClient("pingpong -n 100", client, server)
	// The server comes first in the script, so this leaves the stock program as the client.
	goServerForStockClient := strings.Replace(
		serverAndClient("ibv_rc_pingpong", client, server), "ibv_rc_pingpong", "pingpong", 1)
	output, _ := runOnFabric(t, "", "kv; http"+bothInGo+goServerForStockClient)
	wantAll(t, output,
		`HDR: "200 Gb/s"`, "over RDMA", "100 round trips", "1000 iters in", "1000 round trips")
}

func TestTheBinaryIsStaticEvenBesideTheSystemBackEnd(t *testing.T) {
	imports := goTool(t, "..", "list", "-deps", ".", "./cm", "./mad", "./cmd/verbena")
	wantNone(t, imports, "internal/backend/native")
}
