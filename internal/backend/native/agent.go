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

// The layouts of infiniband/umad.h.
type (
	umadRegAttr struct {
		class   wire.Class
		version uint8
		_       uint32
		methods mad.Methods
		oui     uint32
		rmpp    bool
	}
	// umadHeader is struct ib_user_mad, whose address is in network order.
	umadHeader struct {
		_, status, _, _, _ uint32
		qp, qkey           [4]byte
		lid                [2]byte
		sl                 ib.SL
		pathBits           uint8
		_                  [24]byte
		pkeyIndex          uint16
		_                  [6]byte
	}
)

const umadHeaderSize = int(unsafe.Sizeof(umadHeader{}))

// newUMAD returns a header, and the message that follows it, in one piece of memory.
func newUMAD(length int) (*umadHeader, []byte) {
	b := make([]byte, umadHeaderSize+max(length, wire.MADSize))
	return (*umadHeader)(unsafe.Pointer(&b[0])), b[umadHeaderSize:]
}

// agent is libibumad with a descriptor and one registration.
type agent struct {
	open, close, register, send, recv function
	fd                                int
	number                            uint32
	watcher                           *watcher
	requests                          backend.Queue[*mad.Message]

	mu      sync.Mutex
	calls   map[uint32]*backend.Queue[*mad.Message] // by the half of the transaction id that is ours
	lastTID uint32
	err     error // once it has ended
}

func (*host) NewAgent(adapter string, port ib.PortNum, r mad.Registration) (backend.Agent, error) {
	a := &agent{calls: map[uint32]*backend.Queue[*mad.Message]{}}
	err := load("libibumad.so.3", map[string]*function{
		"umad_open_port": &a.open, "umad_close_port": &a.close, "umad_register2": &a.register, "umad_send": &a.send, "umad_recv": &a.recv,
	})
	if err != nil {
		return nil, err
	}
	if a.fd, _ = a.open.number(ptr(&append([]byte(adapter), 0)[0]), num(port)); a.fd < 0 {
		return nil, errorOf(a.fd)
	}
	if r.Class == 0 { // libibumad chooses the QP by the class
		r.Class, r.Version = wire.ClassSubnet, 1
	}
	if err = a.register.call(num(a.fd), ptr(&umadRegAttr{class: r.Class, version: r.Version, methods: r.Methods, oui: r.OUI, rmpp: r.RMPP}), ptr(&a.number)); err == nil {
		a.watcher, err = watch(func(int) bool { return a.take() }, int32(a.fd))
	}
	if err != nil {
		a.close.do(num(a.fd))
		return nil, err
	}
	return a, nil
}

func (a *agent) read() (*umadHeader, []byte, error) {
	for length := int32(wire.MADSize); ; {
		header, b := newUMAD(int(length))
		result, _ := a.recv.number(num(a.fd), ptr(header), ptr(&length), num(0))
		if err := errorOf(min(0, result)); err == nil {
			return header, b[:length], nil
		} else if !errors.Is(err, syscall.ENOSPC) { // which leaves the message, and gives its length
			return nil, nil, err
		}
	}
}

func (a *agent) take() bool {
	h, b, err := a.read()
	if err != nil {
		if !passing(err) {
			a.end(backend.ErrRemoved)
		}
		return passing(err)
	}
	path := ib.Path{DLID: ib.LID(binary.BigEndian.Uint16(h.lid[:])), SL: h.sl, PathBits: h.pathBits}
	m := &mad.Message{Bytes: b, Peer: mad.Peer{Path: path, QPN: ib.QPN(binary.BigEndian.Uint32(h.qp[:])), PKeyIndex: h.pkeyIndex}}
	a.mu.Lock()
	defer a.mu.Unlock()
	switch call := a.calls[uint32(m.MAD().TID())]; {
	case h.status == 0 && !m.MAD().Method().IsResponse():
		a.requests.Put(m)
	case call == nil:
	case h.status != 0:
		call.End(syscall.Errno(h.status))
	default:
		call.Put(m)
	}
	return true
}

// write needs the lock.
func (a *agent) write(m *mad.Message, p mad.RetryPolicy) error {
	if a.err != nil {
		return a.err
	}
	h, b := newUMAD(wire.MADSize)
	copy(b, m.Bytes)
	binary.BigEndian.PutUint32(h.qp[:], uint32(m.Peer.QPN))
	binary.BigEndian.PutUint32(h.qkey[:], uint32(ib.GSIQKey))
	binary.BigEndian.PutUint16(h.lid[:], uint16(m.Peer.DLID))
	h.sl, h.pathBits, h.pkeyIndex = m.Peer.SL, m.Peer.PathBits, m.Peer.PKeyIndex
	return a.send.call(num(a.fd), num(a.number), ptr(h), num(wire.MADSize), milliseconds(p.Timeout), num(p.Retries))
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
	tid, response := a.lastTID, new(backend.Queue[*mad.Message])
	request.MAD().SetTID(wire.TID(tid))
	if err := a.write(request, p); err != nil {
		return nil, err
	}
	a.calls[tid] = response
	a.mu.Unlock()
	m, err := response.Get(ctx)
	a.mu.Lock()
	delete(a.calls, tid)
	return m, err
}

func (a *agent) Requests() *backend.Queue[*mad.Message] { return &a.requests }

// end reports whether the agent was still open.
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
		a.close.do(num(a.fd))
	}
}
