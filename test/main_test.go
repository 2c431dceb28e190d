//go:build linux

// Package test checks the verbena binary from end to end, with Debian's RDMA programs and the C
// programs in testdata. Most tests are shell scripts, which run as nobody if the tests run as root.
//
// Start reading at scripts_test.go, which has the ways to run a script, and functions_test.go,
// which has the shell functions that scripts share.
package test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"testing"
)

// binDir is a temporary directory that the scripts can read and write. It holds verbena and the
// test programs, and is on the scripts' PATH. It is also their home, and so has Verbena's cache.
var binDir string

func TestMain(m *testing.M) {
	status, err := setUpAndRun(m)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
	os.Exit(status)
}

func setUpAndRun(m *testing.M) (status int, err error) {
	binDir, err = os.MkdirTemp("", "e2e-")
	if err != nil {
		return 1, err
	}
	defer os.RemoveAll(binDir)
	for _, argv := range buildCommands() {
		output, err := exec.Command(argv[0], argv[1:]...).CombinedOutput()
		if err != nil {
			const hint = "scripts/test installs what the tests need"
			return 1, fmt.Errorf("%s: %w (%s)\n%s", argv, err, hint, output)
		}
	}
	return m.Run(), nil
}

// buildCommands returns the commands that fill binDir.
func buildCommands() [][]string {
	goBuild := []string{"env", "CGO_ENABLED=0", "go", "build"}
	if raceEnabled() {
		goBuild = []string{"go", "build", "-race"}
	}
	compile := []string{"cc", "-D_GNU_SOURCE", "-O1", "-g", "-Wall", "-Wextra", "-Werror"}
	compileScenarios := slices.Concat(
		compile,
		[]string{"-pthread", "-Wl,-z,now"},
		must(filepath.Glob("testdata/scenario/*.c")),
		[]string{"-libverbs", "-libumad", "-lrdmacm"},
	)
	return [][]string{
		slices.Concat(goBuild, []string{"-o", binDir + "/verbena", "../cmd/verbena"}),
		slices.Concat(compileScenarios, []string{"-o", binDir + "/scenario"}),
		slices.Concat(compileScenarios, []string{"-fsanitize=address", "-o", binDir + "/scenario-asan"}),
		slices.Concat(compileScenarios, []string{"-shared", "-fPIC", "-o", binDir + "/scenario.so"}),
		slices.Concat(compile, []string{"testdata/launcher.c", "-ldl", "-o", binDir + "/launcher"}),
		{"chmod", "-R", "a+rwX", binDir},
	}
}

// raceEnabled reports whether the tests, and so verbena, are built with the race detector.
func raceEnabled() bool {
	info, _ := debug.ReadBuildInfo()
	return slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// longTestsWanted reports whether the slowest variants of the tests should run too.
func longTestsWanted() bool { return os.Getenv("VERBENA_TEST_LONG") != "" }

// sanitizeAll reports whether runOnFabric should add --sanitize. That is for trying the sanitizer on all
// the stock programs. The tests of Verbena's own wrong programs then fail.
func sanitizeAll() bool { return os.Getenv("VERBENA_TEST_SANITIZE") != "" }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func readFile(path string) string { return string(must(os.ReadFile(path))) }

// writeSharedFile writes a file where the scripts can read it, and returns its path.
func writeSharedFile(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(binDir, name)
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

// shareDir copies a directory to where the scripts can read it, and returns the copy's path.
func shareDir(t *testing.T, dir string) string {
	t.Helper()
	path := must(os.MkdirTemp(binDir, "copy-"))
	if err := os.Chmod(path, 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.CopyFS(path, os.DirFS(dir)); err != nil {
		t.Fatal(err)
	}
	return path
}
