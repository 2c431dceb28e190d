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
