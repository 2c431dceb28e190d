//go:build linux

// Package daemon finds the fabrics that outlive their terminals. Each has a
// directory in one that only its user may enter, and holds a lock on it while it runs.
package daemon

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/linux/procmem"
)

// DefaultName is that of a fabric that is given none.
const DefaultName = "default"

var validName = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]{0,31}$`)

// lockRuntimeDir returns the directory of the user's fabrics, and a lock that keeps others from changing it.
func lockRuntimeDir(create bool) (dir string, lock *os.File, err error) {
	if dir = filepath.Join(os.Getenv("XDG_RUNTIME_DIR"), "verbena"); !filepath.IsAbs(dir) {
		dir = filepath.Join(os.TempDir(), fmt.Sprint("verbena.", os.Geteuid()))
	}
	if create {
		_ = os.Mkdir(dir, 0o700) // opening it says what is wrong
	}
	if lock, err = os.OpenFile(dir, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0); err != nil {
		return "", nil, err
	}
	var st unix.Stat_t
	if err = unix.Fstat(int(lock.Fd()), &st); err == nil && (int(st.Uid) != os.Geteuid() || st.Mode&0o077 != 0) {
		err = fmt.Errorf("%s is not private to you; remove it, or set XDG_RUNTIME_DIR to a directory that is", dir)
	}
	if err == nil {
		err = unix.Flock(int(lock.Fd()), unix.LOCK_EX)
	}
	if err != nil {
		return "", nil, errors.Join(err, lock.Close())
	}
	return dir, lock, nil
}

// listRunning lists the fabrics in a directory that is locked, and removes what those that have crashed left.
func listRunning(dir string) (names []string, err error) {
	entries, err := os.ReadDir(dir)
	for _, e := range entries {
		own, openErr := os.Open(filepath.Join(dir, e.Name()))
		if openErr != nil {
			continue
		}
		if unix.Flock(int(own.Fd()), unix.LOCK_EX|unix.LOCK_NB) != nil {
			names = append(names, e.Name())
		} else {
			err = errors.Join(err, os.RemoveAll(own.Name()))
		}
		_ = own.Close() // it was only locked
	}
	return names, err
}

// Names returns those of the user's fabrics.
func Names() ([]string, error) {
	dir, lock, err := lockRuntimeDir(false)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer lock.Close()
	return listRunning(dir)
}

// socketAddr names a directory's socket by a path that is short, whatever the directory's is.
func socketAddr(dir *os.File) *net.UnixAddr {
	return &net.UnixAddr{Net: "unix", Name: procmem.PathOf(int(dir.Fd())) + "/socket"}
}

// Dial connects to a fabric or, given no name, to the only one.
func Dial(name string) (*net.UnixConn, error) {
	names, err := Names()
	switch {
	case err != nil:
		return nil, err
	case names == nil:
		return nil, errors.New("there is no fabric here; start one with 'verbena up', 'verbena shell' or 'verbena run'")
	case name == "" && len(names) > 1:
		return nil, fmt.Errorf("several fabrics are up; choose one of %s with --name", strings.Join(names, ", "))
	case name == "":
		name = names[0]
	case !slices.Contains(names, name):
		return nil, fmt.Errorf("there is no fabric %q; those that are up are %s", name, strings.Join(names, ", "))
	}
	dir, lock, err := lockRuntimeDir(false)
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	own, err := os.Open(filepath.Join(dir, name))
	if err != nil {
		return nil, err
	}
	defer own.Close()
	return net.DialUnix("unix", nil, socketAddr(own))
}

// Listener is a fabric's claim to its name.
type Listener struct {
	// Dir is for the fabric's own files, and is removed with it.
	Dir    string
	lock   *os.File
	socket *net.UnixListener
}

// Listen claims a name.
func Listen(name string) (*Listener, error) {
	if !validName.MatchString(name) {
		return nil, fmt.Errorf("%q cannot name a fabric: use at most 32 letters, digits and the marks _ . -", name)
	}
	dir, lock, err := lockRuntimeDir(true)
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	if names, _ := listRunning(dir); slices.Contains(names, name) {
		return nil, fmt.Errorf("the fabric %q is already up; end it with 'verbena down', or choose another --name", name)
	}
	l := &Listener{Dir: filepath.Join(dir, name)}
	if err = os.Mkdir(l.Dir, 0o700); err == nil {
		l.lock, err = os.Open(l.Dir)
	}
	if err == nil {
		err = unix.Flock(int(l.lock.Fd()), unix.LOCK_EX)
	}
	if err == nil {
		l.socket, err = net.ListenUnix("unix", socketAddr(l.lock))
	}
	return l, err
}

// Accept returns the next connection. The directory keeps other users out.
func (l *Listener) Accept() (*net.UnixConn, error) { return l.socket.AcceptUnix() }

// Close gives the name up.
func (l *Listener) Close() error {
	return errors.Join(l.socket.Close(), os.RemoveAll(l.Dir), l.lock.Close())
}
