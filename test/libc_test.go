//go:build linux

package test

import "testing"

// libcBuildFunction returns the start of a script. It defines `build NAME [FLAG...]`, which compiles
// testdata/libc/NAME.c, and builds the library plugins/libplugin.so.
func libcBuildFunction(t *testing.T) string {
	t.Helper()
	return "sources=" + shareDir(t, "testdata") + `/libc
		build() {
			name=$1
			shift
			cc -D_GNU_SOURCE -Wall -Wextra -Werror $sources/$name.c -o $name \
				-pthread -ldl -lrt -lutil "$@"
		}
		mkdir plugins
		build plugin -shared -fPIC -o plugins/libplugin.so
	`
}

func TestLibcUnderAnIntervalTimer(t *testing.T) {
	output, _ := runOnFabric(t, "", libcBuildFunction(t)+`
		build interrupted
		./interrupted`)
	wantWords(t, output, "0 processes failed")
}

// The program passes outside a fabric and inside, both with a RUNPATH and with an RPATH.
func TestHooksLeaveLibcUnchanged(t *testing.T) {
	output := runScriptOK(t, libcBuildFunction(t)+`
		for tags in enable disable; do
			build unchanged -Wl,--$tags-new-dtags,-rpath,'$ORIGIN/plugins'
			./unchanged
			verbena run ./unchanged
		done`)
	wantAll(t, output, "unchanged unchanged unchanged unchanged")
}
