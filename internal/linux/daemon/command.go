//go:build linux

package daemon

// This file has a fabric start a command for a process outside it. The connection
// starts with one byte that says what it is for, and that carries any descriptors.

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/linux/launch"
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

// startRequest is in bytes, since JSON's strings must be UTF-8 and arguments need not be.
type startRequest struct{ Argv, Env [][]byte }

type exitReply struct {
	Status unix.WaitStatus
	Error  string
}

func convert[To, From string | []byte](from []From) (to []To) {
	for _, v := range from {
		to = append(to, To(v))
	}
	return to
}

// Run has a fabric run Verbena with some arguments, on this process's descriptors
// and with its signals, and waits for it.
func Run(name string, argv []string) (unix.WaitStatus, error) {
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2, unix.SIGWINCH, unix.SIGTSTP, unix.SIGCONT)
	conn, err := Open(name, Command)
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	encoder := json.NewEncoder(conn)
	if err := encoder.Encode(startRequest{convert[[]byte](argv), convert[[]byte](os.Environ())}); err != nil {
		return 0, err
	}
	go func() {
		for sig := range signals {
			if sig != unix.SIGTSTP {
				_ = encoder.Encode(sig) // the command may have ended
			} else if encoder.Encode(unix.SIGSTOP) == nil {
				_ = unix.Kill(os.Getpid(), unix.SIGSTOP)
			}
		}
	}()
	var o exitReply
	if err := json.NewDecoder(conn).Decode(&o); err != nil {
		return 0, fmt.Errorf("the fabric has gone, and the command with it: %w", err)
	} else if o.Error != "" {
		return 0, errors.New(o.Error)
	}
	return o.Status, nil
}

// ServeCommand is the fabric's side of Run. If the client is killed, so is the command.
func ServeCommand(conn *net.UnixConn, fds []int, service *launch.Service) {
	var c startRequest
	var files []uintptr
	for _, fd := range fds {
		files = append(files, uintptr(fd))
	}
	decoder := json.NewDecoder(conn)
	err := decoder.Decode(&c)
	var ended <-chan unix.WaitStatus
	var signal func(unix.Signal)
	if err == nil {
		ended, signal, err = service.Start(convert[string](c.Argv), convert[string](c.Env), files)
	}
	for _, fd := range fds {
		_ = unix.Close(fd) // the command has its own
	}
	if err != nil {
		_ = json.NewEncoder(conn).Encode(exitReply{Error: err.Error()}) // there is no one else to tell
		return
	}
	go func() {
		for sig := unix.Signal(0); decoder.Decode(&sig) == nil; {
			signal(sig)
		}
		signal(unix.SIGKILL)
	}()
	_ = json.NewEncoder(conn).Encode(exitReply{Status: <-ended})
}
