//go:build linux

// Package share lets several `verbena run` of one user have one fabric, as the tasks of a job must where they have
// only one UDP port between them. The first starts a [Keeper], a process that runs the fabric until the last has
// ended. Each is a [Guest]: it starts its command as usual, with its own descriptors, limits and signals, and lends
// the filter's listener to the keeper.
//
// They meet at an abstract Unix socket, which like the port belongs to a network namespace, and which no crash
// leaves behind. The guest sends its listener, and shuts its side down when it leaves. The keeper sends JSON values.
//
// Start reading at [Meet]. Nothing here needs the fabric's Loop.
package share

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/linux/daemon"
	"github.com/verbena-ib/verbena/internal/linux/seccomp"
)

// Welcome is what a keeper first tells each guest.
type Welcome struct {
	// Keeper is the keeper's process id.
	Keeper int
	// Terms are what a guest must have in common with the first.
	Terms  Terms
	Host   string
	Filter seccomp.Options
	// Label is the soft limit on file locks that puts a process on the fabric's host.
	Label uint64
	// ViewURL is the address of the fabric's page, if it has one.
	ViewURL string
}

// Terms are the settings of a fabric, and what else decides whether a command can use it.
type Terms struct {
	Flags, Surroundings string
}

// message is what a keeper sends after the Welcome: a warning or, last of all, the result of the guest's visit.
type message[Result any] struct {
	Warning string
	Result  *Result
}

// Guest is a process whose command is to run on a keeper's fabric. Result is what it learns when it leaves.
type Guest[Result any] struct {
	Welcome
	conn    *net.UnixConn
	decoder *json.Decoder
}

// patience is how long a guest waits for a keeper to take it.
const patience = 30 * time.Second

// Meet makes this process a guest of the fabric that a key stands for. If there is none, it calls start, which must
// start a process that passes the socket to [NewKeeper].
func Meet[Result any](key string, start func(socket *os.File) error) (*Guest[Result], error) {
	const retryAfter = 5 * time.Millisecond
	address := &net.UnixAddr{Net: "unix", Name: fmt.Sprintf("@verbena/%d/%x", os.Geteuid(), sha256.Sum256([]byte(key)))}
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(retryAfter) {
		conn, err := net.DialUnix("unix", nil, address)
		if errors.Is(err, unix.ECONNREFUSED) {
			conn, err = startKeeper(address, start)
		}
		if errors.Is(err, unix.EADDRINUSE) || errors.Is(err, unix.EAGAIN) {
			continue // another command is starting one, or many are waiting for it
		}
		if err != nil {
			return nil, err
		}
		if err := checkPeer(conn); err != nil {
			return nil, errors.Join(err, conn.Close())
		}
		guest := &Guest[Result]{conn: conn, decoder: json.NewDecoder(conn)}
		_ = conn.SetReadDeadline(deadline) // the connection is open
		if guest.decoder.Decode(&guest.Welcome) == nil {
			return guest, conn.SetReadDeadline(time.Time{})
		}
		_ = conn.Close() // the keeper is ending, or has failed to start
	}
	return nil, errors.New("another Verbena of yours has these adapters, and does not answer")
}

// startKeeper returns the first connection to a new keeper. That is made before the keeper starts, so that one whose
// first guest is killed still has a guest who leaves.
func startKeeper(address *net.UnixAddr, start func(socket *os.File) error) (*net.UnixConn, error) {
	listener, err := net.ListenUnix("unix", address)
	if err != nil {
		return nil, err
	}
	defer listener.Close()
	socket, err := listener.File()
	if err != nil {
		return nil, err
	}
	defer socket.Close()
	conn, err := net.DialUnix("unix", nil, address)
	if err != nil {
		return nil, err
	}
	if err := start(socket); err != nil {
		_ = conn.Close() // nothing has been written
		return nil, err
	}
	return conn, nil
}

// checkPeer refuses other users, from whom an abstract socket has no protection.
func checkPeer(conn *net.UnixConn) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	var peer *unix.Ucred
	controlErr := raw.Control(func(fd uintptr) {
		peer, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
	})
	if err := errors.Join(controlErr, err); err != nil {
		return err
	}
	if int(peer.Uid) != os.Geteuid() {
		return errors.New("another user has the socket at which your commands share their adapters")
	}
	return nil
}

// Lend has the keeper answer a listener's calls until that is stopped, and then leaves. It passes the fabric's
// warnings to warn, and fails if the keeper ends first.
func (g *Guest[Result]) Lend(l *seccomp.Listener, warn func(string)) (*Result, error) {
	defer g.conn.Close()
	if err := daemon.Greet(g.conn, daemon.Command, l.FD()); err != nil {
		return nil, fmt.Errorf("reach the process that runs the adapters: %w", err)
	}
	go func() {
		l.AwaitStop()
		_ = g.conn.CloseWrite() // if the keeper has ended, the read below says so
	}()
	for {
		var m message[Result]
		if g.decoder.Decode(&m) != nil {
			return nil, fmt.Errorf("process %d, which ran the adapters, has ended, and the command with it", g.Keeper)
		}
		if m.Result != nil {
			return m.Result, nil
		}
		warn(m.Warning)
	}
}
