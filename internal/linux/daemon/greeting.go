//go:build linux

package daemon

import (
	"errors"
	"net"

	"golang.org/x/sys/unix"
)

// Purpose is what a connection is for.
type Purpose byte

// The purposes.
const (
	Control Purpose = 'c'
	Command Purpose = 'r'
	Down    Purpose = 'd'
)

// Open connects to a fabric for a purpose.
func Open(name string, purpose Purpose) (*net.UnixConn, error) {
	conn, err := Dial(name)
	if err != nil {
		return nil, err
	}
	var rights []byte
	if purpose == Command {
		rights = unix.UnixRights(unix.Stdin, unix.Stdout, unix.Stderr)
	}
	if _, _, err := conn.WriteMsgUnix([]byte{byte(purpose)}, rights, nil); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return conn, nil
}

// Greet reads what Open has sent. The descriptors are the caller's to close.
func Greet(conn *net.UnixConn) (purpose Purpose, fds []int) {
	b, control := make([]byte, 1), make([]byte, unix.CmsgSpace(3*4))
	_, n, _, _, _ := conn.ReadMsgUnix(b, control) // nothing is no purpose
	if messages, _ := unix.ParseSocketControlMessage(control[:max(0, n)]); len(messages) > 0 {
		fds, _ = unix.ParseUnixRights(&messages[0])
	}
	return Purpose(b[0]), fds
}
