//go:build linux

// Package share lets several `verbena run` of one user have one fabric, as the tasks of a job must where they have
// only one UDP port between them. The first is the [Owner], and runs the fabric. Each later one is a [Guest]: it starts
// its command as usual, with its own descriptors, limits and signals, and lends the filter's listener to the owner.
//
// They meet at an abstract Unix socket, which like the port belongs to a network namespace, and which no crash
// leaves behind. Start reading at [Meet]. Nothing here needs the fabric's Loop.
package share

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/linux/seccomp"
)

// Welcome is what an owner tells each guest.
type Welcome struct {
	Filter seccomp.Options
	// Label is the soft limit on file locks that puts a process on the fabric's host.
	Label uint64
}

// Guest is a process whose command is to run on another's fabric.
type Guest struct {
	Welcome
	conn *net.UnixConn
}

// Meet makes this process the owner of the fabric that a key stands for or, if there is one, its guest. Just one of the
// two results is nil.
func Meet(key string) (*Owner, *Guest, error) {
	const patience, retryAfter = 30 * time.Second, 5 * time.Millisecond
	address := &net.UnixAddr{Net: "unix", Name: fmt.Sprintf("@verbena/%d/%x", os.Geteuid(), sha256.Sum256([]byte(key)))}
	deadline := time.Now().Add(patience)
	for time.Now().Before(deadline) {
		socket, err := net.ListenUnix("unix", address)
		if err == nil {
			return newOwner(socket), nil, nil
		}
		if !errors.Is(err, unix.EADDRINUSE) {
			return nil, nil, err
		}
		guest, err := visit(address, deadline)
		if err == nil || errors.Is(err, errOtherUser) {
			return nil, guest, err
		}
		time.Sleep(retryAfter) // the owner is ending, or has failed to start
	}
	return nil, nil, errors.New("another Verbena of yours has these adapters, and does not answer")
}

func visit(address *net.UnixAddr, deadline time.Time) (*Guest, error) {
	conn, err := net.DialUnix("unix", nil, address)
	if err != nil {
		return nil, err
	}
	g := &Guest{conn: conn}
	err = errors.Join(checkPeer(conn), conn.SetReadDeadline(deadline))
	if err == nil {
		err = binary.Read(conn, binary.NativeEndian, &g.Welcome)
	}
	if err == nil {
		err = conn.SetReadDeadline(time.Time{})
	}
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return g, nil
}

var errOtherUser = errors.New("another user has the socket at which your commands share their adapters")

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
		return errOtherUser
	}
	return nil
}

// Lend has the owner answer a listener's calls, until that is stopped. It fails if the owner ends first.
func (g *Guest) Lend(l *seccomp.Listener) error {
	defer g.conn.Close()
	if _, _, err := g.conn.WriteMsgUnix([]byte{0}, unix.UnixRights(l.FD()), nil); err != nil {
		return fmt.Errorf("reach the Verbena that has the adapters: %w", err)
	}
	stopped := make(chan struct{})
	go func() {
		l.AwaitStop()
		close(stopped)
		_ = g.conn.Close() // which ends the wait below
	}()
	awaitEnd(g.conn)
	select {
	case <-stopped:
		return nil
	default:
		return errors.New("the Verbena that had the adapters has ended, and the command with it")
	}
}

// awaitEnd returns when either end has closed a connection on which nothing more is sent.
func awaitEnd(conn *net.UnixConn) { _, _ = conn.Read(make([]byte, 1)) }
