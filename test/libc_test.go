//go:build linux

package test

import (
	"os"
	"path/filepath"
	"testing"
)

// buildLibcPrograms returns the start of a script that has the sources of testdata/libc, a
// library in plugins, and the function `build NAME [FLAG...]`.
func buildLibcPrograms(t *testing.T) string {
	t.Helper()
	dir := filepath.Join(must(os.MkdirTemp(binDir, "libc-")), "src")
	if err := os.CopyFS(dir, os.DirFS("testdata/libc")); err != nil {
		t.Fatal(err)
	}
	if err := os.Chmod(filepath.Dir(dir), 0o755); err != nil {
		t.Fatal(err)
	}
	return `build() {
	name=$1; shift
	cc -D_GNU_SOURCE -Wall -Wextra -Werror ` + dir + `/$name.c -o $name -pthread -ldl -lrt -lutil "$@"
}
mkdir plugins; build plugin -shared -fPIC -o plugins/libplugin.so
`
}

func TestLibcUnderAnIntervalTimer(t *testing.T) {
	output, _ := runOnFabric(t, "", buildLibcPrograms(t)+"build interrupted; ./interrupted")
	wantAll(t, "."+output, ".0 processes failed")
}

func TestHooksLeaveLibcUnchanged(t *testing.T) {
	output, status := runScript(t, buildLibcPrograms(t)+`for tags in enable disable; do
	build unchanged -Wl,--$tags-new-dtags,-rpath,'$ORIGIN/plugins'
	./unchanged
	verbena run ./unchanged
done`)
	if status != 0 {
		t.Errorf("status %#x:\n%s", status, output)
	}
	wantAll(t, output, "unchanged unchanged unchanged unchanged")
}
