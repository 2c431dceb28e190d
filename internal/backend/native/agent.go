//go:build linux && cgo && (amd64 || arm64)

package native

import (
	"context"
	"encoding/binary"
	"errors"
	"sync"
	"syscall"
	"unsafe"

	"github.com/verbena-ib/verbena/internal/backend"
	"github.com/verbena-ib/verbena/internal/core/mad"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

// These are the struct layouts of infiniband/umad.h, in the manner of layouts.go.
type (
	umadRegAttr struct {
		class   wire.Class
		version uint8
		_       uint32 // flags
		methods mad.Methods
		oui     uint32
		rmpp    bool
	}

	// umadHeader is struct ib_user_mad. Its byte arrays are in network order.
	umadHeader struct {
		_         uint32    // agent_id
		status    uint32    // an errno, if this is a request of ours that has failed
		_         [3]uint32 // timeout_ms, retries, length
		qp, qkey  [4]byte
		lid       [2]byte
		sl        ib.SL
		pathBits  uint8
		_         [24]byte // the GRH's fields
		pkeyIndex uint16
		_         [6]byte
	}
)

const umadHeaderSize = int(unsafe.Sizeof(umadHeader{}))

// newUMAD returns a header, and the message that follows it, in one piece of memory.
func newUMAD(length int) (*umadHeader, []byte) {
	b := make([]byte, umadHeaderSize+max(length, wire.MADSize))
	return (*umadHeader)(unsafe.Pointer(&b[0])), b[umadHeaderSize:]
}

// peer returns the sender of a message that has been received.
func (h *umadHeader) peer() mad.Peer {
	return mad.Peer{
		Path:      ib.Path{DLID: ib.LID(binary.BigEndian.Uint16(h.lid[:])), SL: h.sl, PathBits: h.pathBits},
		QPN:       ib.QPN(binary.BigEndian.Uint32(h.qp[:])),
		PKeyIndex: h.pkeyIndex,
	}
}

// setPeer addresses a message that is to be sent.
func (h *umadHeader) setPeer(to *mad.Peer) {
	binary.BigEndian.PutUint32(h.qp[:], uint32(to.QPN))
	binary.BigEndian.PutUint32(h.qkey[:], uint32(ib.GSIQKey))
	binary.BigEndian.PutUint16(h.lid[:], uint16(to.DLID))
	h.sl = to.SL
	h.pathBits = to.PathBits
	h.pkeyIndex = to.PKeyIndex
}

// ibumad holds the functions of libibumad.
type ibumad struct{ openPort, closePort, register, send, recv function }

func (l *ibumad) load() error {
	return load("libibumad.so.3", map[string]*function{
		"umad_open_port":  &l.openPort,
		"umad_close_port": &l.closePort,
		"umad_register2":  &l.register,
		"umad_send":       &l.send,
		"umad_recv":       &l.recv,
	})
}

// agent is a backend.Agent: a umad descriptor with one registration.
type agent struct {
	lib      ibumad
	fd       int
	agentID  uint32
	watcher  *watcher
	requests backend.Queue[*mad.Message]

	mu sync.Mutex
	// calls has a queue for the response of each call under way. The key is the lower half of
	// the transaction id, since the kernel sets the upper.
	calls   map[uint32]*backend.Queue[*mad.Message]
	lastTID uint32
	err     error // set once the agent has ended
}

func (*host) NewAgent(adapter string, port ib.PortNum, r mad.Registration) (backend.Agent, error) {
	a := &agent{calls: map[uint32]*backend.Queue[*mad.Message]{}}
	if err := a.lib.load(); err != nil {
		return nil, err
	}
	name := []byte(adapter + "\x00")
	a.fd, _ = a.lib.openPort.callForInt(ptr(&name[0]), num(port))
	if a.fd < 0 {
		return nil, errorOf(a.fd)
	}
	if err := a.start(r); err != nil {
		a.lib.closePort.callVoid(num(a.fd))
		return nil, err
	}
	return a, nil
}

// start registers the agent, and starts to watch its descriptor.
func (a *agent) start(r mad.Registration) (err error) {
	attr := &umadRegAttr{class: r.Class, version: r.Version, methods: r.Methods, oui: r.OUI, rmpp: r.RMPP}
	if r.Class == 0 { // the agent is for QP0, and libibumad chooses the QP by the class
		attr.class = wire.ClassSubnet
		attr.version = 1
	}
	if err := a.lib.register.call(num(a.fd), ptr(attr), ptr(&a.agentID)); err != nil {
		return err
	}
	a.watcher, err = watch(watched{fd: int32(a.fd), ready: a.dispatch})
	return err
}

// read reads one message, of any length, without waiting.
func (a *agent) read() (*umadHeader, []byte, error) {
	const timeout = 0
	length := int32(wire.MADSize)
	for {
		header, b := newUMAD(int(length))
		result, _ := a.lib.recv.callForInt(num(a.fd), ptr(header), ptr(&length), num(timeout))
		if result >= 0 {
			return header, b[:length], nil
		}
		// ENOSPC leaves the message in the queue, and sets length to what it needs.
		if err := errorOf(result); !errors.Is(err, syscall.ENOSPC) {
			return nil, nil, err
		}
	}
}

// dispatch passes a message on to whoever waits for it, and reports whether there can be more.
func (a *agent) dispatch() bool {
	header, b, err := a.read()
	if isTransient(err) {
		return true
	}
	if err != nil {
		a.end(backend.ErrRemoved)
		return false
	}
	m := &mad.Message{Bytes: b, Peer: header.peer()}
	a.mu.Lock()
	defer a.mu.Unlock()
	call := a.calls[uint32(m.MAD().TID())]
	switch {
	case header.status == 0 && !m.MAD().Method().IsResponse():
		a.requests.Put(m)
	case call == nil: // its caller has given up
	case header.status != 0:
		call.End(syscall.Errno(header.status))
	default:
		call.Put(m)
	}
	return true
}

// write sends a message. It needs the lock.
func (a *agent) write(m *mad.Message, p mad.RetryPolicy) error {
	if a.err != nil {
		return a.err
	}
	header, b := newUMAD(wire.MADSize)
	header.setPeer(&m.Peer)
	copy(b, m.Bytes)
	return a.lib.send.call(num(a.fd), num(a.agentID), ptr(header), num(wire.MADSize),
		milliseconds(p.Timeout), num(p.Retries))
}

func (a *agent) Send(m *mad.Message) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.write(m, mad.RetryPolicy{})
}

func (a *agent) Call(ctx context.Context, request *mad.Message, p mad.RetryPolicy) (*mad.Message, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.lastTID++
	tid := a.lastTID
	request.MAD().SetTID(wire.TID(tid))
	if err := a.write(request, p); err != nil {
		return nil, err
	}
	response := new(backend.Queue[*mad.Message])
	a.calls[tid] = response
	a.mu.Unlock()
	m, err := response.Get(ctx)
	a.mu.Lock()
	delete(a.calls, tid)
	return m, err
}

func (a *agent) Requests() *backend.Queue[*mad.Message] { return &a.requests }

// end fails the calls under way and all later ones. It returns false if the agent has already
// been closed.
func (a *agent) end(why error) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if errors.Is(a.err, backend.ErrClosed) {
		return false
	}
	a.err = why
	for _, call := range a.calls {
		call.End(why)
	}
	a.requests.Close(why)
	return true
}

func (a *agent) Close() {
	if a.end(backend.ErrClosed) {
		a.watcher.stop()
		a.lib.closePort.callVoid(num(a.fd))
	}
}
