//go:build linux

package test

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
)

// installThreeWays is a script that takes the path of a repository and an architecture. It installs
// what has been committed there in the directories local, deb/usr and verbena: from a clone, from
// the Debian package and from the tarball.
const installThreeWays = `
	repository=$1 arch=$2
	git -c safe.directory='*' clone -q "file://$repository" clone
	cd clone
	scripts/demo | grep -A1 '#bytes'
	scripts/install ../local
	scripts/package ../dist
	cd ..
	rm -rf clone

	dpkg-deb -x dist/*_$arch.deb deb
	tar -xf dist/*_$arch.tar.gz
	ls dist | sed 's/.*_//'
	chmod -R a+rX .`

func TestInstalledCopiesNeedNoCompiler(t *testing.T) {
	if testing.Short() {
		t.Skip("it builds Verbena three times")
	}
	dir := filepath.Join(binDir, "installed")
	if err := os.Mkdir(dir, 0o755); err != nil {
		t.Fatal(err)
	}
	install := exec.CommandContext(t.Context(),
		"sh", "-ec", installThreeWays, "sh", must(filepath.Abs("..")), runtime.GOARCH)
	install.Dir = dir
	output, err := install.CombinedOutput()
	if err != nil {
		t.Fatalf("%v:\n%s", err, output)
	}
	wantAll(t, string(output), "65536", "amd64.deb amd64.tar.gz arm64.deb arm64.tar.gz")

	for _, prefix := range []string{"local", "deb/usr", "verbena"} {
		useDirectPath := prelude + serverAndClient("ib_write_bw -F", client, server) +
			`verbena doctor --json | grep 'direct_messages": [1-9]'`
		output := runScriptOK(t, "prefix="+filepath.Join(dir, prefix)+`
			man -l $prefix/share/man/man1/verbena-run.1
			bash -c ". $prefix/share/bash-completion/completions/verbena; complete -p verbena"

			# This PATH has no compiler, and this home must stay empty.
			mkdir path home
			for program in sh sleep cat grep ib_write_bw; do ln -s $(command -v $program) path; done
			PATH=$PWD/path HOME=$PWD/home $prefix/bin/verbena run -- sh -c `+quote(useDirectPath)+`
			rmdir home`)
		wantAll(t, output, "--strict", "__start_verbena", "65536 5000")
	}
}
