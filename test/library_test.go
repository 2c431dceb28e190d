//go:build linux

package test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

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
	goTool(t, "..", "test", "-c", "-race="+map[bool]string{false: "false", true: "true"}[raceEnabled()], "-o", binDir+"/conformance", "./internal/testing/conformance")
	onBothPaths(t, "conformance", func(t *testing.T, flags string) {
		output, _ := runOnFabric(t, flags, "VERBENA_TEST_SYSTEM=$(verbena addr node1/hca1) conformance -test.v")
		if wantAll(t, output, "PASS: TestPortsAndAdaptersComeAndGo", "PASS: TestQueries"); strings.Contains(output, "SKIP") {
			t.Error(output)
		}
	})
}

// The examples are built as a user would, in a module of their own.
func TestExamplesOutsideTheCheckout(t *testing.T) {
	const module = "github.com/verbena-ib/verbena"
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS("../examples")); err != nil {
		t.Fatal(err)
	}
	goTool(t, dir, "mod", "init", "example.com/user")
	goTool(t, dir, "mod", "edit", "-require", module+"@v0.0.0", "-replace", module+"="+must(filepath.Abs("..")))
	goTool(t, dir, "build", "-mod=mod", "-o", binDir, "./pingpong", "./kv", "./http")
	goTool(t, dir, "test", "./unplug")
	output, _ := runOnFabric(t, "", "kv; http\n"+serverAndClient("pingpong -n 100", client, server)+strings.Replace(serverAndClient("ibv_rc_pingpong", client, server), "ibv_rc_pingpong", "pingpong", 1))
	wantAll(t, output, `HDR: "200 Gb/s"`, "over RDMA", "100 round trips", "1000 iters in", "1000 round trips")
}

func TestTheBinaryIsStaticEvenBesideTheSystemBackEnd(t *testing.T) {
	if imports := goTool(t, "..", "list", "-deps", ".", "./cm", "./mad", "./cmd/verbena"); strings.Contains(imports, "internal/backend/native") {
		t.Error(imports)
	}
}
