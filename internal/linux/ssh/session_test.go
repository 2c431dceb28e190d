//go:build linux

package ssh

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// run runs a session without input, and returns all that it prints.
func run(t *testing.T, args ...string) (output string, status int) {
	t.Helper()
	file := must(os.Create(filepath.Join(t.TempDir(), "output")))
	defer file.Close()
	status, err := must(Parse(args)).Run(Streams{Out: file, Err: file})
	if err != nil {
		t.Fatal(err)
	}
	return string(must(os.ReadFile(file.Name()))), status
}

func TestASessionStartsAtHome(t *testing.T) {
	home := t.TempDir()
	t.Setenv("SHELL", "/usr/sbin/nologin")
	t.Setenv("HOME", home)
	if output, status := run(t, "h", "echo", "$0", "$PWD;", "exit 3"); output != "sh "+home+"\n" || status != 3 {
		t.Errorf("got %q and %d", output, status)
	}
	t.Setenv("HOME", home+"/missing")
	output, _ := run(t, "h", "pwd")
	if !strings.Contains(output, "cannot enter") || !strings.HasSuffix(output, "\n/\n") {
		t.Errorf("without a home, got %q", output)
	}
}

func TestATerminalLosesNoOutputAndWaitsForNoStraggler(t *testing.T) {
	t.Setenv("SHELL", "/bin/sh")
	t.Setenv("HOME", t.TempDir())
	output, status := run(t, "-tt", "h", "trap '' HUP; cat <&1 & [ -t 1 ] && seq 20000")
	if !strings.HasSuffix(output, "\r\n20000\r\n") || status != 0 {
		t.Errorf("got %d bytes and status %d", len(output), status)
	}
}

func TestFindEntry(t *testing.T) {
	const passwd = "short:x\nbad:x:one:1::/:\nme:x:7:8:Me:/home/me:/bin/zsh\n"
	want := passwdEntry{name: "me", home: "/home/me", shell: "/bin/zsh", uid: 7, gid: 8}
	for key, exists := range map[string]bool{"me": true, "7": true, "8": false, "bad": false, "short": false} {
		if got, found := findEntry(passwd, key); found != exists || found && got != want {
			t.Errorf("%s: got %+v and %v", key, got, found)
		}
	}
}

func TestTheRealProgramComesAfterThisOne(t *testing.T) {
	dirWith := func(target string) string {
		dir := t.TempDir()
		if err := os.Symlink(target, dir+"/ssh"); err != nil {
			t.Fatal(err)
		}
		return dir
	}
	before := dirWith("/bin/sh")
	own := dirWith(must(os.Executable()))
	after := dirWith("/bin/sh")
	t.Setenv("PATH", before+":"+own+":"+after)
	if path, _ := FindReal("ssh"); path != after+"/ssh" {
		t.Errorf("got %q", path)
	}
	t.Setenv("PATH", before+":"+own)
	if path, found := FindReal("ssh"); found {
		t.Errorf("got %q", path)
	}
}
