//go:build linux

package direct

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

//go:embed lib
var sources embed.FS

// compilerFlags leave the names of libc's functions, which the library defines
// again, untouched by the headers and by the optimiser.
func compilerFlags() []string {
	return []string{"-std=gnu11", "-O2", "-fPIC", "-shared", "-fvisibility=hidden", "-D_GNU_SOURCE", "-U_FORTIFY_SOURCE", "-fno-delete-null-pointer-checks"}
}

// fileName is that of the library that these sources give.
func fileName(arch string) string {
	files, _ := fs.Glob(sources, "lib/*") // the pattern is valid
	sum := sha256.New()
	for _, name := range files {
		text, _ := sources.ReadFile(name) // it is embedded
		sum.Write(text)
	}
	fmt.Fprint(sum, compilerFlags())
	return fmt.Sprintf("libverbena-%s-%x.so", arch, sum.Sum(nil)[:8])
}

// installed is where a package has the library, below the parent of the binary's directory.
const installed = "lib/verbena"

// Install builds the library for a package.
func Install(prefix, arch, cc string) error {
	dir := filepath.Join(prefix, installed)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	return build(cc, filepath.Join(dir, fileName(arch)))
}

// loads reports whether a library that was built elsewhere suits this machine's libc. One
// that did not would keep every program from starting.
func loads(path string) bool {
	if _, err := os.Stat(path); err != nil || strings.ContainsAny(path, " :") {
		return false
	}
	shell := exec.Command("/bin/sh", "-c", "")
	shell.Env = []string{"LD_PRELOAD=" + path}
	complaints, err := shell.CombinedOutput()
	return err == nil && len(complaints) == 0
}

// Library returns the path of the preloaded library: the one that was installed with the
// binary, or else one in the user's cache, which it builds with cc if need be.
func Library() (string, error) {
	name := fileName(runtime.GOARCH)
	self, _ := os.Executable() // without it, there is the cache
	if path := filepath.Join(self, "../..", installed, name); filepath.IsAbs(path) && loads(path) {
		return path, nil
	}
	dir, err := cacheDir()
	if err != nil {
		return "", err
	}
	path := filepath.Join(dir, name)
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}
	return path, build("cc", path)
}

// cacheDir returns a directory of the user's own that the loader can load from.
// Accounts without a home get one among the temporary files.
func cacheDir() (string, error) {
	var candidates []string
	if home, err := os.UserCacheDir(); err == nil {
		candidates = append(candidates, filepath.Join(home, "verbena"))
	}
	candidates = append(candidates, filepath.Join(os.TempDir(), fmt.Sprintf("verbena-cache-%d", os.Geteuid())))
	for _, dir := range candidates {
		var st unix.Stat_t
		var fsys unix.Statfs_t
		if filepath.IsAbs(dir) && !strings.ContainsAny(dir, " :") && os.MkdirAll(dir, 0o755) == nil &&
			unix.Lstat(dir, &st) == nil && int(st.Uid) == os.Geteuid() && st.Mode&0o022 == 0 &&
			unix.Statfs(dir, &fsys) == nil && fsys.Flags&unix.ST_NOEXEC == 0 {
			return dir, nil
		}
	}
	return "", fmt.Errorf("there is nowhere to keep it (tried %s); set XDG_CACHE_HOME to a directory of your own", strings.Join(candidates, " and "))
}

func build(compiler, path string) error {
	cc, err := exec.LookPath(compiler)
	if err != nil {
		return errors.New("there is no C compiler to build it; install one (on Debian, gcc and libc6-dev)")
	}
	work, err := os.MkdirTemp(filepath.Dir(path), "build-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(work)
	if err := os.CopyFS(work, sources); err != nil {
		return err
	}
	files, _ := fs.Glob(sources, "lib/*.c") // the pattern is valid
	cmd := exec.Command(cc, append(append(compilerFlags(), files...), "-o", "out.so", "-ldl", "-pthread")...)
	cmd.Dir = work
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("cc could not build it: %w\n%s", err, output)
	}
	return os.Rename(filepath.Join(work, "out.so"), path)
}
