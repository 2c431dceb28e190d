//go:build linux

package share

import (
	"encoding/binary"
	"errors"
	"net"
	"runtime"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/linux/seccomp"
)

// Owner is the process that runs a fabric for its guests too.
type Owner struct {
	socket  *net.UnixListener
	serving sync.WaitGroup
	left    chan struct{} // gets a value when a guest has left

	mu       sync.Mutex
	guests   map[*net.UnixConn]struct{}
	isEnding bool // it takes no more guests
}

func newOwner(socket *net.UnixListener) *Owner {
	return &Owner{socket: socket, left: make(chan struct{}, 1), guests: map[*net.UnixConn]struct{}{}}
}

// Serve starts to take guests, and to pass their calls to handle, which must bear several at once.
func (o *Owner) Serve(welcome Welcome, handle func(*seccomp.Call)) {
	const retryAfter = 10 * time.Millisecond
	go func() {
		for {
			conn, err := o.socket.AcceptUnix()
			switch {
			case errors.Is(err, net.ErrClosed):
				return
			case err != nil: // as when descriptors have run out
				time.Sleep(retryAfter)
			case checkPeer(conn) == nil && o.admit(conn):
				go o.serve(conn, welcome, handle)
			default:
				_ = conn.Close() // nothing has been written
			}
		}
	}()
}

func (o *Owner) admit(conn *net.UnixConn) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.isEnding {
		return false
	}
	o.guests[conn] = struct{}{}
	o.serving.Add(1)
	runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + 1) // a listener that is busy keeps a processor; see rawpoll
	return true
}

func (o *Owner) dismiss(conn *net.UnixConn) {
	o.mu.Lock()
	defer o.mu.Unlock()
	_ = conn.Close() // nothing is buffered
	delete(o.guests, conn)
	runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) - 1)
	o.serving.Done()
	select {
	case o.left <- struct{}{}:
	default:
	}
}

// serve answers a guest's calls until it leaves. If anything fails, the guest learns of it from the connection's end.
func (o *Owner) serve(conn *net.UnixConn, welcome Welcome, handle func(*seccomp.Call)) {
	defer o.dismiss(conn)
	if binary.Write(conn, binary.NativeEndian, welcome) != nil {
		return
	}
	listener, err := borrowListener(conn)
	if err != nil {
		return
	}
	defer listener.Close()
	var served sync.WaitGroup
	served.Go(func() {
		if listener.Serve(handle) != nil {
			_ = conn.Close()
		}
	})
	awaitEnd(conn)
	listener.Stop()
	served.Wait()
}

func borrowListener(conn *net.UnixConn) (*seccomp.Listener, error) {
	const fdSize = 4
	control := make([]byte, unix.CmsgSpace(fdSize))
	_, size, _, _, err := conn.ReadMsgUnix(make([]byte, 1), control)
	if err != nil {
		return nil, err
	}
	messages, err := unix.ParseSocketControlMessage(control[:size])
	if err != nil || len(messages) != 1 {
		return nil, errors.New("the guest has sent no listener")
	}
	fds, err := unix.ParseUnixRights(&messages[0])
	if err != nil {
		return nil, err
	}
	return seccomp.NewListener(fds[0])
}

// Guests returns how many there are now.
func (o *Owner) Guests() int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return len(o.guests)
}

// Finish waits until there is no guest or until it is interrupted, and then sends away any that is left or comes.
func (o *Owner) Finish(interrupted <-chan struct{}) {
	for !o.end(false) {
		select {
		case <-o.left:
		case <-interrupted:
			o.end(true)
		}
	}
	o.serving.Wait()
}

// end stops taking guests and reports true, unless there are some and it is not to send them away.
func (o *Owner) end(sendAway bool) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.isEnding = o.isEnding || sendAway || len(o.guests) == 0
	if o.isEnding {
		for conn := range o.guests {
			_ = conn.Close() // nothing is buffered
		}
	}
	return o.isEnding
}

// Close sends all guests away, and lets another process become the owner. So does the end of this process.
func (o *Owner) Close() error {
	o.end(true)
	o.serving.Wait()
	return o.socket.Close()
}
