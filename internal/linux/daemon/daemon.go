//go:build linux

// Package daemon connects Verbena's commands to a daemon: the process, started by `verbena up`,
// that runs what the manual calls a lasting fabric.
//
// Daemons live in a runtime directory that only their user may enter. Each has a subdirectory with
// its fabric's name, which holds its socket. It keeps a flock on that subdirectory while it runs,
// so one that is not locked was left by a crash.
//
// Start reading at [Listen] and [Dial]. greeting.go has the start of a connection, and command.go
// has the protocol by which a daemon runs a command for a client. Nothing here needs the fabric's
// Loop.
package daemon

import (
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/linux/procmem"
)

// DefaultName is the name of a fabric that is not given one.
const DefaultName = "default"

var validName = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]{0,31}$`)

// runtimeDir returns the path of the directory that holds the user's daemons.
func runtimeDir() string {
	if base := os.Getenv("XDG_RUNTIME_DIR"); filepath.IsAbs(base) {
		return filepath.Join(base, "verbena")
	}
	return filepath.Join(os.TempDir(), fmt.Sprint("verbena.", os.Geteuid()))
}

// lockRuntimeDir opens the runtime directory, and keeps other processes from changing it until the
// file is closed.
func lockRuntimeDir() (*os.File, error) {
	dir, err := os.OpenFile(runtimeDir(), os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return nil, err
	}
	if err := checkPrivate(dir); err != nil {
		return nil, errors.Join(err, dir.Close())
	}
	if err := unix.Flock(int(dir.Fd()), unix.LOCK_EX); err != nil {
		return nil, errors.Join(err, dir.Close())
	}
	return dir, nil
}

// checkPrivate refuses a directory that belongs to another user, or that another user has access to.
func checkPrivate(dir *os.File) error {
	var st unix.Stat_t
	if err := unix.Fstat(int(dir.Fd()), &st); err != nil {
		return err
	}
	if int(st.Uid) != os.Geteuid() || st.Mode&(unix.S_IRWXG|unix.S_IRWXO) != 0 {
		return fmt.Errorf("%s is not private to you; remove it, or set XDG_RUNTIME_DIR to a directory that is",
			dir.Name())
	}
	return nil
}

// listRunning returns the names of the daemons in the runtime directory, which must be locked. It
// removes what crashed daemons have left there.
func listRunning(dir string) (names []string, err error) {
	entries, err := os.ReadDir(dir)
	for _, e := range entries {
		subdir, openErr := os.Open(filepath.Join(dir, e.Name()))
		if openErr != nil {
			continue
		}
		if unix.Flock(int(subdir.Fd()), unix.LOCK_EX|unix.LOCK_NB) != nil {
			names = append(names, e.Name()) // its daemon holds the lock
		} else {
			err = errors.Join(err, os.RemoveAll(subdir.Name()))
		}
		_ = subdir.Close() // it was only locked
	}
	return names, err
}

// Names returns the names of the user's running fabrics, in order.
func Names() ([]string, error) {
	dir, err := lockRuntimeDir()
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	return listRunning(dir.Name())
}

// socketAddr returns the address of the socket in a daemon's directory. It goes through
// /proc/self/fd, because the directory's own path may be too long for a socket address.
func socketAddr(dir *os.File) *net.UnixAddr {
	return &net.UnixAddr{Net: "unix", Name: procmem.PathOf(int(dir.Fd())) + "/socket"}
}

// choose returns the running fabric with a name or, if the name is empty, the only one.
func choose(name string) (string, error) {
	names, err := Names()
	list := strings.Join(names, ", ")
	switch {
	case err != nil:
		return "", err
	case len(names) == 0:
		return "", errors.New("there is no fabric here; start one with 'verbena up', 'verbena shell' or 'verbena run'")
	case name == "" && len(names) > 1:
		return "", fmt.Errorf("several fabrics are up; choose one of %s with --name", list)
	case name == "":
		return names[0], nil
	case !slices.Contains(names, name):
		return "", fmt.Errorf("there is no fabric %q; those that are up are %s", name, list)
	}
	return name, nil
}

// Dial connects to the daemon of the fabric with a name or, if the name is empty, to the only one.
func Dial(name string) (*net.UnixConn, error) {
	name, err := choose(name)
	if err != nil {
		return nil, err
	}
	dir, err := lockRuntimeDir()
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	subdir, err := os.Open(filepath.Join(dir.Name(), name))
	if err != nil {
		return nil, err
	}
	defer subdir.Close()
	return net.DialUnix("unix", nil, socketAddr(subdir))
}

// Listener is a daemon's socket, and its claim to a fabric's name.
type Listener struct {
	// Dir is the daemon's directory. It may keep files of its own there, which Close removes.
	Dir    string
	lock   *os.File // Dir, open and locked
	socket *net.UnixListener
}

// Listen claims a name for this process's fabric, and listens for clients.
func Listen(name string) (*Listener, error) {
	if !validName.MatchString(name) {
		return nil, fmt.Errorf("%q cannot name a fabric: use at most 32 letters, digits and the marks _ . -", name)
	}
	_ = os.Mkdir(runtimeDir(), 0o700) // if it is still missing, opening it says so
	dir, err := lockRuntimeDir()
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	if names, _ := listRunning(dir.Name()); slices.Contains(names, name) {
		return nil, fmt.Errorf(
			"the fabric %q is already up; end it with 'verbena down', or choose another --name", name)
	}
	return listenIn(filepath.Join(dir.Name(), name))
}

// listenIn creates a daemon's directory and its socket. What a failure leaves is not locked, so the
// next listRunning removes it.
func listenIn(path string) (*Listener, error) {
	if err := os.Mkdir(path, 0o700); err != nil {
		return nil, err
	}
	lock, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX); err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	socket, err := net.ListenUnix("unix", socketAddr(lock))
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return &Listener{Dir: path, lock: lock, socket: socket}, nil
}

// Connections returns those of clients, until the listener is closed. It need not check who has
// connected, since the directory's mode keeps other users out.
func (l *Listener) Connections() iter.Seq[*net.UnixConn] { return Connections(l.socket) }

// Connections accepts a socket's connections, until that is closed.
func Connections(socket *net.UnixListener) iter.Seq[*net.UnixConn] {
	const retryAfter = 10 * time.Millisecond
	return func(yield func(*net.UnixConn) bool) {
		for {
			conn, err := socket.AcceptUnix()
			switch {
			case errors.Is(err, net.ErrClosed):
				return
			case err != nil: // as when descriptors have run out
				time.Sleep(retryAfter)
			case !yield(conn):
				return
			}
		}
	}
}

// Close stops listening, removes the daemon's directory and frees the name.
func (l *Listener) Close() error {
	return errors.Join(l.socket.Close(), os.RemoveAll(l.Dir), l.lock.Close())
}
