//go:build linux

// Package test checks the verbena binary from end to end, with Debian's RDMA programs and the C
// programs in testdata. Most tests are shell scripts, which run as nobody if the tests run as root.
//
// Start reading at scripts_test.go, which has the ways to run a script, and functions_test.go,
// which has the shell functions that scripts share.
package test

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"testing"

	"github.com/verbena-ib/verbena/internal/linux/preload"
)

// binDir is a temporary directory that the scripts can read and write. It holds verbena and the
// test programs, and is on the scripts' PATH. It is also their home, and so has Verbena's cache.
var binDir string

// With these flags, scripts/test-arm64 builds the programs outside its guest, and uses them inside.
var (
	programsDir = flag.String("programs", "", "take the programs from this `directory`")
	buildFor    = flag.String("build-for", "", "only build them there, for this `architecture`")
	compiler    = flag.String("cc", "cc", "build them with this C `compiler`")
)

func TestMain(m *testing.M) {
	flag.Parse()
	status, err := setUpAndRun(m)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
	os.Exit(status)
}

func setUpAndRun(m *testing.M) (status int, err error) {
	if *buildFor != "" {
		if err := preload.Install(*programsDir, *buildFor, *compiler); err != nil {
			return 1, err
		}
		if err := runCommands(buildCommands(*programsDir, *buildFor)); err != nil {
			return 1, err
		}
		return 0, nil
	}
	binDir, err = os.MkdirTemp("", "e2e-")
	if err != nil {
		return 1, err
	}
	defer os.RemoveAll(binDir)
	commands := buildCommands(binDir, runtime.GOARCH)
	if *programsDir != "" {
		commands = copyCommands(*programsDir)
	}
	if err := runCommands(commands); err != nil {
		return 1, err
	}
	return m.Run(), nil
}

func runCommands(commands [][]string) error {
	for _, argv := range commands {
		output, err := exec.Command(argv[0], argv[1:]...).CombinedOutput()
		if err != nil {
			const hint = "scripts/test installs what the tests need"
			return fmt.Errorf("%s: %w (%s)\n%s", argv, err, hint, output)
		}
	}
	return nil
}

// buildCommands returns the commands that build the programs in a directory.
func buildCommands(dir, arch string) [][]string {
	goBuild := []string{"env", "CGO_ENABLED=0", "GOARCH=" + arch, "go", "build"}
	if raceEnabled() {
		goBuild = []string{"go", "build", "-race"}
	}
	compile := []string{*compiler, "-D_GNU_SOURCE", "-O1", "-g", "-Wall", "-Wextra", "-Werror"}
	compileScenarios := slices.Concat(
		compile,
		[]string{"-pthread", "-Wl,-z,now"},
		must(filepath.Glob("testdata/scenario/*.c")),
		[]string{"-libverbs", "-libumad", "-lrdmacm"},
	)
	return [][]string{
		slices.Concat(goBuild, []string{"-o", dir + "/verbena", "../cmd/verbena"}),
		slices.Concat(compileScenarios, []string{"-o", dir + "/scenario"}),
		slices.Concat(compileScenarios, []string{"-fsanitize=address", "-o", dir + "/scenario-asan"}),
		slices.Concat(compileScenarios, []string{"-shared", "-fPIC", "-o", dir + "/scenario.so"}),
		slices.Concat(compile, []string{"testdata/launcher.c", "-ldl", "-o", dir + "/launcher"}),
		{"chmod", "-R", "a+rwX", dir},
	}
}

// copyCommands returns the commands that fill binDir from a directory that -build-for has filled.
// The libraries go to the scripts' cache, which Verbena uses only if it is their user's own.
func copyCommands(dir string) [][]string {
	user := os.Geteuid()
	if user == 0 {
		user = nobody
	}
	return [][]string{
		{"cp", "-r", dir + "/.", binDir},
		{"chmod", "-R", "a+rwX", binDir},
		{"mv", binDir + "/lib", binDir + "/.cache"},
		{"chmod", "-R", "go-w", binDir + "/.cache"},
		{"chown", "-R", strconv.Itoa(user), binDir + "/.cache"},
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

// roceAll reports whether runOnFabric should add --roce, to try all the stock programs on that. The tests
// of what only InfiniBand has then fail.
func roceAll() bool { return os.Getenv("VERBENA_TEST_ROCE") != "" }

// skipOnRoCE skips a test of what only InfiniBand has, if all fabrics are RoCE's.
func skipOnRoCE(t *testing.T, reason string) {
	t.Helper()
	if roceAll() {
		t.Skip("RoCE " + reason)
	}
}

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
