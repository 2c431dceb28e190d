//go:build linux

// Package preload holds the C sources of the library that Verbena preloads into programs, in lib,
// of a second one for sanitized fabrics, in heap, and of the probe that `verbena doctor` runs, in probe.
// It finds them built, or builds them.
//
// The library has five jobs, and these are the files to start with:
//
//   - It decides which system calls the seccomp filter catches (filter.h, paths.c, readwrite.c),
//     and keeps signals from failing those (retry.c, sigmask.h).
//   - It returns the errors of the provider's doorbell (doorbell.c).
//   - It runs the direct path (owner.h, and docs/direct-path.md).
//   - It tells the engine of posts and polls, for the sanitizer and for faults (calls.h).
//   - It gets itself into the sessions that sshd starts (sessions.c).
//
// Nothing here needs the fabric's Loop.
package preload

import (
	"crypto/sha256"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"
)

// sources has the directories of C sources. Each has its compiler's flags in a file called flags. Those of
// the library leave the names of libc's functions, which it defines again, untouched by the
// headers and by the optimiser, and link the libraries that had them before glibc 2.34.
//
//go:embed lib heap probe
var sources embed.FS

// product is a file that is built from one of those directories.
type product struct {
	dir     string
	pattern string // of its name, given the architecture and a hash of the sources
}

func preloaded() product { return product{dir: "lib", pattern: "libverbena-%s-%x.so"} }
func heap() product      { return product{dir: "heap", pattern: "libverbena-heap-%s-%x.so"} }
func probe() product     { return product{dir: "probe", pattern: "probe-%s-%x"} }

// fileName returns the name of the built file, which changes whenever its sources do.
func (p product) fileName(arch string) string {
	files, _ := fs.Glob(sources, p.dir+"/*") // the pattern is valid
	sum := sha256.New()
	for _, name := range files {
		text, _ := sources.ReadFile(name) // it is embedded
		sum.Write(text)
	}
	return fmt.Sprintf(p.pattern, arch, sum.Sum(nil)[:8])
}

// installedDir is where a package has the library, below the parent of the binary's directory.
const installedDir = "lib/verbena"

// Install builds the libraries and the probe with a compiler for an architecture, and puts them where
// a binary in prefix/bin finds them, with the links of [StandInDir].
func Install(prefix, arch, cc string) error {
	dir := filepath.Join(prefix, installedDir)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	for _, p := range []product{preloaded(), heap(), probe()} {
		if err := p.build(cc, filepath.Join(dir, p.fileName(arch))); err != nil {
			return err
		}
	}
	return makeLinks(filepath.Join(prefix, installedStandIns), "../../../bin/verbena")
}

// fitsLDPreload reports whether a path is free of the characters that separate those in LD_PRELOAD.
func fitsLDPreload(path string) bool { return !strings.ContainsAny(path, " :") }

// loads reports whether a library that was built elsewhere suits this machine's libc. One
// that did not would keep every program from starting.
func loads(path string) bool {
	if _, err := os.Stat(path); err != nil || !fitsLDPreload(path) {
		return false
	}
	shell := exec.Command("/bin/sh", "-c", "")
	shell.Env = []string{"LD_PRELOAD=" + path}
	complaints, err := shell.CombinedOutput()
	return err == nil && len(complaints) == 0
}

// Library returns the path of the preloaded library: the one that was installed with the
// binary, or else one in the user's cache, which it builds with cc if need be.
func Library() (string, error) { return preloaded().find(loads) }

// IsLibrary reports whether a path has the name of a preloaded library, of any version.
func IsLibrary(path string) bool {
	is, _ := filepath.Match("libverbena-*.so", filepath.Base(path)) // the pattern is valid
	return is
}

// HeapLibrary is like Library, for the one that programs also get on a sanitized fabric. It tells
// the engine when a heap has shrunk, and keeps signals from failing the calls that take pages away.
func HeapLibrary() (string, error) { return heap().find(loads) }

// Probe returns the path of the program that tries the machine's libibverbs out for
// `verbena doctor`. It is installed or built as the library is.
func Probe() (string, error) {
	return probe().find(func(path string) bool { return exec.Command(path, "--exit").Run() == nil })
}

// find returns the installed file if that works here, and else the cached one.
func (p product) find(works func(path string) bool) (string, error) {
	name := p.fileName(runtime.GOARCH)
	self, _ := os.Executable() // without it, there is the cache
	installed := filepath.Join(self, "../..", installedDir, name)
	if filepath.IsAbs(installed) && works(installed) {
		return installed, nil
	}
	dir, err := cacheDir()
	if err != nil {
		return "", err
	}
	path := filepath.Join(dir, name)
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}
	return path, p.build("cc", path)
}

// cacheDir returns a directory of the user's own that the loader can load from.
// Accounts without a home get one among the temporary files.
func cacheDir() (string, error) {
	var candidates []string
	if home, err := os.UserCacheDir(); err == nil {
		// Root's programs may change users, after which they cannot read its home.
		if os.Geteuid() == 0 && home == "/root/.cache" {
			candidates = append(candidates, "/var/cache/verbena")
		}
		candidates = append(candidates, filepath.Join(home, "verbena"))
	}
	temporary := filepath.Join(os.TempDir(), fmt.Sprintf("verbena-cache-%d", os.Geteuid()))
	candidates = append(candidates, temporary)
	for _, dir := range candidates {
		if !filepath.IsAbs(dir) || !fitsLDPreload(dir) {
			continue
		}
		if err := os.MkdirAll(dir, 0o755); err == nil && isPrivate(dir) && allowsExec(dir) {
			return dir, nil
		}
	}
	return "", fmt.Errorf(
		"there is nowhere to keep it (tried %s); set XDG_CACHE_HOME to a directory of your own",
		strings.Join(candidates, " and "))
}

// isPrivate reports whether a directory is the user's, and nobody else can write to it.
func isPrivate(dir string) bool {
	var st unix.Stat_t
	if err := unix.Lstat(dir, &st); err != nil {
		return false
	}
	return int(st.Uid) == os.Geteuid() && st.Mode&(unix.S_IWGRP|unix.S_IWOTH) == 0
}

func allowsExec(dir string) bool {
	var st unix.Statfs_t
	return unix.Statfs(dir, &st) == nil && st.Flags&unix.ST_NOEXEC == 0
}

// build compiles in a directory beside path, so that the result appears there whole.
func (p product) build(compiler, path string) error {
	cc, err := exec.LookPath(compiler)
	if err != nil {
		return errors.New("there is no C compiler to build it; install one (on Debian, gcc and libc6-dev)")
	}
	work, err := os.MkdirTemp(filepath.Dir(path), "build-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(work)
	own, _ := fs.Sub(sources, p.dir) // the name is valid
	if err := os.CopyFS(work, own); err != nil {
		return err
	}
	files, _ := fs.Glob(own, "*.c") // the pattern is valid
	cmd := exec.Command(cc, append(files, "@flags", "-o", "out")...)
	cmd.Dir = work
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("cc could not build it: %w\n%s", err, output)
	}
	return os.Rename(filepath.Join(work, "out"), path)
}
