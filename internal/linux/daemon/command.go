//go:build linux

package daemon

// This file lets a daemon run a command for a client, which is outside its seccomp filter. After the
// greeting, both sides send JSON values. The client sends a startRequest, and then the number of each
// signal that it gets. The daemon sends one exitReply.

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

// startRequest asks the daemon to start a command. It has bytes in place of strings, since JSON's
// strings must be UTF-8 and arguments need not be.
type startRequest struct{ Argv, Env [][]byte }

// exitReply says how a command ended or, if Error is set, why it did not start.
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

func writeStartRequest(e *json.Encoder, argv, env []string) error {
	return e.Encode(startRequest{Argv: convert[[]byte](argv), Env: convert[[]byte](env)})
}

func readStartRequest(d *json.Decoder) (argv, env []string, err error) {
	var request startRequest
	if err := d.Decode(&request); err != nil {
		return nil, nil, err
	}
	return convert[string](request.Argv), convert[string](request.Env), nil
}

// Run has a fabric's daemon start Verbena with the arguments argv, and waits for that to end. The
// command gets this process's environment, its standard descriptors and its signals. Those stay
// caught afterwards, so the caller should exit.
func Run(name string, argv []string) (unix.WaitStatus, error) {
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM,
		unix.SIGUSR1, unix.SIGUSR2, unix.SIGWINCH, unix.SIGTSTP, unix.SIGCONT)
	conn, err := Open(name, Command)
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	encoder := json.NewEncoder(conn)
	if err := writeStartRequest(encoder, argv, os.Environ()); err != nil {
		return 0, err
	}
	go sendSignals(encoder, signals)
	var reply exitReply
	if err := json.NewDecoder(conn).Decode(&reply); err != nil {
		return 0, fmt.Errorf("the fabric has gone, and the command with it: %w", err)
	}
	if reply.Error != "" {
		return 0, errors.New(reply.Error)
	}
	return reply.Status, nil
}

// sendSignals passes this process's signals on to the daemon.
func sendSignals(encoder *json.Encoder, signals <-chan os.Signal) {
	for sig := range signals {
		if sig != unix.SIGTSTP {
			_ = encoder.Encode(sig) // the command may have ended
			continue
		}
		// The command's process group is orphaned, so SIGTSTP would not stop it. This process stops
		// too, which is what the shell waits for.
		if err := encoder.Encode(unix.SIGSTOP); err == nil {
			_ = unix.Kill(os.Getpid(), unix.SIGSTOP)
		}
	}
}

// ServeCommand is the daemon's side of [Run]. It closes fds, which are the descriptors from the
// greeting, and returns once the command has ended. If the client goes away, it kills the command.
func ServeCommand(conn *net.UnixConn, fds []int, service *launch.Service) {
	decoder := json.NewDecoder(conn)
	var reply exitReply
	command, err := startCommand(decoder, fds, service)
	if err != nil {
		reply.Error = err.Error()
	} else {
		go receiveSignals(decoder, command)
		reply.Status = command.Wait()
	}
	_ = json.NewEncoder(conn).Encode(reply) // if the client has gone, there is no one to tell
}

func startCommand(decoder *json.Decoder, fds []int, service *launch.Service) (*launch.Process, error) {
	var files []uintptr
	for _, fd := range fds {
		files = append(files, uintptr(fd))
		defer unix.Close(fd) // the command gets duplicates
	}
	argv, env, err := readStartRequest(decoder)
	if err != nil {
		return nil, err
	}
	return service.Start(argv, env, files)
}

// receiveSignals gives a command the signals that its client sends, and SIGKILL at the end of them.
func receiveSignals(decoder *json.Decoder, command *launch.Process) {
	var sig unix.Signal
	for decoder.Decode(&sig) == nil {
		command.Signal(sig)
	}
	command.Signal(unix.SIGKILL)
}
