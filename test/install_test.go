//go:build linux

package test

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
)

// It installs what has been committed.
func TestInstalledCopiesNeedNoCompiler(t *testing.T) {
	if testing.Short() {
		t.Skip("it builds Verbena three times")
	}
	dir := filepath.Join(binDir, "installed")
	build := exec.CommandContext(t.Context(), "sh", "-ec", `git -c safe.directory='*' clone -q "file://$1" clone; cd clone
scripts/demo | grep -A1 '#bytes'; scripts/install ../local; scripts/package ../dist; cd ..; rm -rf clone
dpkg-deb -x dist/*_`+runtime.GOARCH+`.deb deb; tar -xf dist/*_`+runtime.GOARCH+`.tar.gz; ls dist | sed 's/.*_//'; chmod -R a+rX .`, "sh", must(filepath.Abs("..")))
	if build.Dir = dir; os.Mkdir(dir, 0o755) != nil {
		t.Fatal("cannot make", dir)
	}
	output, err := build.CombinedOutput()
	if err != nil {
		t.Fatalf("%v:\n%s", err, output)
	}
	wantAll(t, string(output), "65536", "amd64.deb amd64.tar.gz arm64.deb arm64.tar.gz")
	for _, prefix := range []string{"local", "deb/usr", "verbena"} {
		output, status := runScript(t, "prefix="+dir+"/"+prefix+`; man -l $prefix/share/man/man1/verbena-run.1; mkdir path home
bash -c ". $prefix/share/bash-completion/completions/verbena; complete -p verbena"
for program in sh sleep cat grep ib_write_bw; do ln -s $(command -v $program) path; done
PATH=$PWD/path HOME=$PWD/home $prefix/bin/verbena run -- sh -c `+quote(prelude+serverAndClient("ib_write_bw -F", client, server)+`verbena doctor --json | grep 'direct_messages": [1-9]'`)+`
rmdir home`)
		if wantAll(t, output, "--strict", "__start_verbena", "65536 5000"); status != 0 {
			t.Errorf("%s: status %#x:\n%s", prefix, status, output)
		}
	}
}
