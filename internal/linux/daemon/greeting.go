//go:build linux

package daemon

import (
	"errors"
	"net"

	"golang.org/x/sys/unix"
)

// Purpose says what a connection is for. A client sends it as the connection's first byte, the
// greeting, which also carries any descriptors.
type Purpose byte

const (
	// Control is a connection for requests to the running fabric, such as for its status.
	Control Purpose = 'c'
	// Command is a connection on which the daemon runs a command. See [Run].
	Command Purpose = 'r'
	// Down is a connection that asks the daemon to end.
	Down Purpose = 'd'
)

// Open connects to a daemon as [Dial] does, and sends the greeting. For a Command, that carries
// this process's standard input, output and error.
func Open(name string, purpose Purpose) (*net.UnixConn, error) {
	conn, err := Dial(name)
	if err != nil {
		return nil, err
	}
	var fds []int
	if purpose == Command {
		fds = []int{unix.Stdin, unix.Stdout, unix.Stderr}
	}
	if err := Greet(conn, purpose, fds...); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return conn, nil
}

// Greet sends a greeting.
func Greet(conn *net.UnixConn, purpose Purpose, fds ...int) error {
	_, _, err := conn.WriteMsgUnix([]byte{byte(purpose)}, unix.UnixRights(fds...), nil)
	return err
}

// ReadGreeting reads the greeting that [Greet] has sent. The caller must close the descriptors. If the
// client has sent nothing, the purpose is 0.
func ReadGreeting(conn *net.UnixConn) (purpose Purpose, fds []int) {
	const maxFDs, fdSize = 3, 4
	greeting := make([]byte, 1)
	control := make([]byte, unix.CmsgSpace(maxFDs*fdSize))
	_, controlSize, _, _, err := conn.ReadMsgUnix(greeting, control)
	if err != nil {
		return 0, nil
	}
	if messages, _ := unix.ParseSocketControlMessage(control[:controlSize]); len(messages) > 0 {
		fds, _ = unix.ParseUnixRights(&messages[0])
	}
	return Purpose(greeting[0]), fds
}
