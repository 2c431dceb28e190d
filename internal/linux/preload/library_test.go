//go:build linux

package preload

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// useCache gives the test a cache and a temporary directory of its own.
func useCache(t *testing.T) (cache, temporary string) {
	cache = t.TempDir()
	temporary = t.TempDir()
	t.Setenv("XDG_CACHE_HOME", cache)
	t.Setenv("TMPDIR", temporary)
	return cache, temporary
}

func TestAProductIsBuiltOnceAndThenFoundInTheCache(t *testing.T) {
	cache, _ := useCache(t)
	built, err := Probe()
	check(t, err)
	check(t, exec.Command(built, "--exit").Run())
	files, err := filepath.Glob(cache + "/verbena/*")
	if err != nil || len(files) != 1 || files[0] != built {
		t.Errorf("the cache has %v, want only %s", files, built)
	}

	t.Setenv("PATH", "")
	if found, err := Probe(); found != built || err != nil {
		t.Errorf("without a compiler it gave %s and %v, want %s", found, err, built)
	}
	if _, err := Library(); err == nil || !strings.Contains(err.Error(), "no C compiler") {
		t.Errorf("building without a compiler gave %v", err)
	}
}

func TestTheCacheIsPrivateAndFitsLDPreload(t *testing.T) {
	cache, temporary := useCache(t)
	wantFallback := func(why string) {
		t.Helper()
		if dir, err := cacheDir(); err != nil || filepath.Dir(dir) != temporary {
			t.Errorf("with a cache that %s it gave %s and %v", why, dir, err)
		}
	}
	check(t, os.Mkdir(cache+"/verbena", 0o755))
	check(t, os.Chmod(cache+"/verbena", 0o777))
	wantFallback("others can write to")

	t.Setenv("XDG_CACHE_HOME", cache+"/two words")
	wantFallback("has a space in its path")

	t.Setenv("TMPDIR", temporary+"/a:b")
	if dir, err := cacheDir(); err == nil || !strings.Contains(err.Error(), "set XDG_CACHE_HOME") {
		t.Errorf("with no usable directory it gave %s and %v", dir, err)
	}
}

func TestALibraryThatDoesNotLoadIsNotUsed(t *testing.T) {
	junk := filepath.Join(t.TempDir(), "junk.so")
	if loads(junk) {
		t.Error("a missing file loads")
	}
	check(t, os.WriteFile(junk, []byte("no library"), 0o755))
	if loads(junk) {
		t.Error("a file of text loads")
	}
}

// A program may leave its fabric and keep LD_PRELOAD, so the hooks must work without the filter.
func TestTheInstalledLibraryChangesNothingWithoutAFabric(t *testing.T) {
	prefix := t.TempDir()
	check(t, Install(prefix, runtime.GOARCH, "cc"))
	library := filepath.Join(prefix, installedDir, preloaded().fileName(runtime.GOARCH))
	if !loads(library) {
		t.Fatalf("%s does not load", library)
	}
	run := func(env ...string) string {
		shell := exec.Command("/bin/sh", "-ec", `
			mkdir -p a/b; echo text > a/b/file; ln -s a/b link
			cat link/file; ls -R a; readlink link; id -un; getent hosts 127.0.0.1 || :
			cat missing || :; cd link; exec 9< file; cat <&9`)
		shell.Dir = t.TempDir()
		shell.Env = append(os.Environ(), env...)
		output, err := shell.CombinedOutput()
		if err != nil {
			t.Fatalf("%v\n%s", err, output)
		}
		return string(output)
	}
	if got, want := run("LD_PRELOAD="+library), run(); got != want {
		t.Errorf("with the library a script printed\n%s\nand without it\n%s", got, want)
	}
}

func TestTheCHasNoWarnings(t *testing.T) {
	for _, p := range []product{preloaded(), probe()} {
		cc := exec.Command("/bin/sh", "-c", "cc ./*.c @flags -Wall -Wextra -Wshadow -Werror -fsyntax-only")
		cc.Dir = p.dir
		if output, err := cc.CombinedOutput(); err != nil {
			t.Errorf("%s: %v\n%s", p.dir, err, output)
		}
	}
}
