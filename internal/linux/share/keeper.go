//go:build linux

package share

import (
	"encoding/json"
	"errors"
	"net"
	"os"
	"runtime"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/linux/daemon"
	"github.com/verbena-ib/verbena/internal/linux/seccomp"
)

// Fabric is what a keeper runs for its guests.
type Fabric[Result any] interface {
	// Admit is called when a guest comes.
	Admit() Visit[Result]
	// End is called when the last guest has left, with the result that it is about to get.
	End(last *Result)
}

// Visit is one guest's use of a Fabric.
type Visit[Result any] interface {
	// Handle answers a call. The calls of all visits come one at a time.
	Handle(call *seccomp.Call)
	// Finish is called when the guest has left or died, and returns its result.
	Finish() *Result
}

// Keeper is the process that runs a fabric for its guests.
type Keeper[Result any] struct {
	socket   *net.UnixListener
	handling sync.Mutex

	mu sync.Mutex
	// guests has a channel for each guest's warnings. It is nil once the last has left.
	guests map[*net.UnixConn]chan string
}

// NewKeeper takes over the socket that [Meet] has made.
func NewKeeper[Result any](socket *os.File) (*Keeper[Result], error) {
	defer socket.Close()
	listener, err := net.FileListener(socket)
	if err != nil {
		return nil, err
	}
	unixListener, ok := listener.(*net.UnixListener)
	if !ok {
		return nil, errors.Join(unix.EAFNOSUPPORT, listener.Close())
	}
	return &Keeper[Result]{socket: unixListener, guests: map[*net.UnixConn]chan string{}}, nil
}

// Serve takes guests, and returns when all that have come have their results.
func (k *Keeper[Result]) Serve(welcome Welcome, fabric Fabric[Result]) {
	welcome.Keeper = os.Getpid()
	var visits sync.WaitGroup
	for conn := range daemon.Connections(k.socket) {
		warnings := k.admit(conn)
		if warnings == nil {
			_ = conn.Close() // nothing has been written
			continue
		}
		visits.Go(func() { k.serve(conn, warnings, welcome, fabric) })
	}
	visits.Wait()
}

// Warn sends a warning to every guest that keeps up with them.
func (k *Keeper[Result]) Warn(warning string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, warnings := range k.guests {
		select {
		case warnings <- warning:
		default:
		}
	}
}

// admit returns the channel of a new guest's warnings, or nil if the guest is refused.
func (k *Keeper[Result]) admit(conn *net.UnixConn) chan string {
	const backlog = 64
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.guests == nil || checkPeer(conn) != nil {
		return nil
	}
	k.guests[conn] = make(chan string, backlog)
	runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + 1) // a listener that is busy keeps a processor; see rawpoll
	return k.guests[conn]
}

// dismiss reports whether the guest was the last. No other is admitted then.
func (k *Keeper[Result]) dismiss(conn *net.UnixConn) (wasLast bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	close(k.guests[conn])
	delete(k.guests, conn)
	runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) - 1)
	if len(k.guests) == 0 {
		k.guests = nil
	}
	return k.guests == nil
}

// serve is one guest's visit. Writes fail only if the guest has gone, which the end of its side shows too.
func (k *Keeper[Result]) serve(conn *net.UnixConn, warnings <-chan string, welcome Welcome, fabric Fabric[Result]) {
	defer conn.Close()
	visit := fabric.Admit()
	encoder := json.NewEncoder(conn)
	_ = encoder.Encode(welcome)
	var warner sync.WaitGroup
	warner.Go(func() {
		for warning := range warnings {
			_ = encoder.Encode(message[Result]{Warning: warning})
		}
	})
	k.answerCalls(conn, visit)
	result := visit.Finish()
	if k.dismiss(conn) {
		fabric.End(result)
		_ = k.socket.Close() // only now, so that the next keeper finds the UDP port free
	}
	warner.Wait()
	_ = encoder.Encode(message[Result]{Result: result})
}

// answerCalls serves the listener that a guest sends, until the guest leaves. If that fails, it closes the connection.
func (k *Keeper[Result]) answerCalls(conn *net.UnixConn, visit Visit[Result]) {
	_, fds := daemon.ReadGreeting(conn)
	if len(fds) != 1 {
		_ = conn.Close()
		return
	}
	listener, err := seccomp.NewListener(fds[0])
	if err != nil {
		_ = conn.Close()
		return
	}
	defer listener.Close()
	var served sync.WaitGroup
	served.Go(func() {
		err := listener.Serve(func(call *seccomp.Call) {
			k.handling.Lock()
			defer k.handling.Unlock()
			visit.Handle(call)
		})
		if err != nil {
			_ = conn.Close()
		}
	})
	_, _ = conn.Read(make([]byte, 1)) // nothing more is sent
	listener.Stop()
	served.Wait()
}
