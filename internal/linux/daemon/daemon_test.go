//go:build linux

package daemon

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

const timeout = 30 * time.Second

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expectError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got the error %v, want one with %q", err, want)
	}
}

func expectNames(t *testing.T, want ...string) {
	t.Helper()
	if got, err := Names(); err != nil || !slices.Equal(got, want) {
		t.Errorf("the names are %q (%v), want %q", got, err, want)
	}
}

// isolate gives a test a runtime directory of its own, which does not exist yet, and returns its path.
func isolate(t testing.TB) string {
	base := t.TempDir()
	t.Setenv("XDG_RUNTIME_DIR", base)
	return filepath.Join(base, "verbena")
}

func listen(t testing.TB, name string) *Listener {
	t.Helper()
	l, err := Listen(name)
	check(t, err)
	t.Cleanup(func() { l.Close() })
	return l
}

func accept(t testing.TB, l *Listener) *net.UnixConn {
	t.Helper()
	check(t, l.socket.SetDeadline(time.Now().Add(timeout)))
	conn, err := l.socket.AcceptUnix()
	check(t, err)
	t.Cleanup(func() { conn.Close() })
	check(t, conn.SetDeadline(time.Now().Add(timeout)))
	return conn
}

// expectDialReaches requires that dialling a name connects to a listener.
func expectDialReaches(t *testing.T, name string, l *Listener) {
	t.Helper()
	conn, err := Dial(name)
	check(t, err)
	defer conn.Close()
	accept(t, l)
}

func TestOnlyPlainFileNamesNameAFabric(t *testing.T) {
	isolate(t)
	for _, name := range []string{DefaultName, "_", "7", "Rack-1.b", strings.Repeat("x", 32)} {
		listen(t, name)
	}
	for _, name := range []string{"", ".", "..", ".a", "-a", "a/b", "a b", "a\n", "é", strings.Repeat("x", 33)} {
		_, err := Listen(name)
		expectError(t, err, "cannot name a fabric")
	}
}

func TestANameIsTakenUntilItsListenerCloses(t *testing.T) {
	isolate(t)
	expectNames(t)
	b := listen(t, "b")
	listen(t, "a")
	expectNames(t, "a", "b")
	_, err := Listen("b")
	expectError(t, err, `"b" is already up`)

	check(t, os.WriteFile(filepath.Join(b.Dir, "log"), nil, 0o600))
	check(t, b.Close())
	if _, err := os.Stat(b.Dir); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("its directory is left: %v", err)
	}
	expectNames(t, "a")
	listen(t, "b")
}

func TestDialNeedsANameOnlyAmongSeveralFabrics(t *testing.T) {
	isolate(t)
	_, err := Dial("")
	expectError(t, err, "there is no fabric here")

	a := listen(t, "a")
	expectDialReaches(t, "", a)

	b := listen(t, "b")
	expectDialReaches(t, "a", a)
	expectDialReaches(t, "b", b)
	_, err = Dial("")
	expectError(t, err, "choose one of a, b with --name")
	_, err = Dial("c")
	expectError(t, err, `there is no fabric "c"; those that are up are a, b`)
}

func TestWhatACrashedDaemonLeftIsRemoved(t *testing.T) {
	isolate(t)
	// crash does what the end of a process does: it closes the descriptors and leaves the files.
	crash := func(name string) string {
		l, err := Listen(name)
		check(t, err)
		l.socket.SetUnlinkOnClose(false)
		check(t, errors.Join(l.socket.Close(), l.lock.Close()))
		_, err = os.Stat(filepath.Join(l.Dir, "socket"))
		check(t, err)
		return l.Dir
	}
	dir := crash("a")
	expectNames(t)
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("its directory is left: %v", err)
	}

	crash("a")
	expectDialReaches(t, "a", listen(t, "a"))
}

func TestTheRuntimeDirectoryMustBePrivate(t *testing.T) {
	dir := isolate(t)
	listen(t, "a")
	for _, mode := range []fs.FileMode{0o750, 0o701} {
		check(t, os.Chmod(dir, mode))
		_, err := Listen("b")
		expectError(t, err, "is not private to you")
		_, err = Dial("a")
		expectError(t, err, "is not private to you")
	}
}

func TestTheRuntimeDirectoryMustNotBeASymbolicLink(t *testing.T) {
	dir := isolate(t)
	target := filepath.Join(t.TempDir(), "target")
	check(t, os.Mkdir(target, 0o700))
	check(t, os.Symlink(target, dir))
	_, err := Listen("a")
	expectError(t, err, dir)
}

func TestWithoutARuntimeDirectoryTheTemporaryOneServes(t *testing.T) {
	for _, unusable := range []string{"", "relative"} {
		// The path is longer than a socket's address can be.
		tmp := filepath.Join(t.TempDir(), strings.Repeat("x", 200))
		check(t, os.Mkdir(tmp, 0o700))
		t.Setenv("TMPDIR", tmp)
		t.Setenv("XDG_RUNTIME_DIR", unusable)
		l := listen(t, "a")
		if want := fmt.Sprintf("%s/verbena.%d/a", tmp, os.Geteuid()); l.Dir != want {
			t.Errorf("the directory is %s, want %s", l.Dir, want)
		}
		expectDialReaches(t, "a", l)
	}
}
