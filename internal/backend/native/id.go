//go:build linux && cgo && (amd64 || arm64)

package native

import (
	"encoding/binary"
	"net"
	"net/netip"
	"runtime"
	"syscall"
	"time"
	"unsafe"

	"github.com/verbena-ib/verbena/internal/backend"
	"github.com/verbena-ib/verbena/internal/ib"
)

// sockaddr is a struct sockaddr_storage that holds a sockaddr_in or a sockaddr_in6.
type sockaddr struct {
	_      [0]uint64
	family uint16
	port   [2]byte
	v4     [4]byte // or IPv6's flow information
	v6     [16]byte
	scope  uint32
	_      [100]byte
}

func sockaddrOf(a netip.AddrPort) *sockaddr {
	s := new(sockaddr)
	binary.BigEndian.PutUint16(s.port[:], a.Port())
	ip := a.Addr()
	if ip.Is4() {
		s.family = syscall.AF_INET
		s.v4 = ip.As4()
		return s
	}
	s.family = syscall.AF_INET6
	s.v6 = ip.As16()
	if ip.Zone() != "" {
		// An unknown zone leaves the scope 0, and the kernel then refuses the address.
		if i, err := net.InterfaceByName(ip.Zone()); err == nil {
			s.scope = uint32(i.Index)
		}
	}
	return s
}

func (s *sockaddr) addrPort() netip.AddrPort {
	port := binary.BigEndian.Uint16(s.port[:])
	if s.family == syscall.AF_INET6 {
		return netip.AddrPortFrom(netip.AddrFrom16(s.v6), port)
	}
	return netip.AddrPortFrom(netip.AddrFrom4(s.v4), port)
}

// id is a backend.ID.
type id struct {
	m      *manager
	lib    *ibverbs
	c      *rdmaCMID // nil once it is closed
	group  *sockaddr // the multicast group that it has joined, if any
	events backend.Queue[backend.CMEvent]
}

// call calls one of the manager's functions under its lock, with the id as the first argument.
func (i *id) call(f *function, args ...arg) error {
	i.m.Lock()
	defer i.m.Unlock()
	if i.c == nil {
		return backend.ErrClosed
	}
	return f.call(append([]arg{ptr(i.c)}, args...)...)
}

func milliseconds(d time.Duration) arg { return num(int(d.Milliseconds())) }

func (i *id) ResolveAddr(from netip.Addr, to netip.AddrPort, within time.Duration) error {
	var src *sockaddr
	if from.IsValid() {
		src = sockaddrOf(netip.AddrPortFrom(from, 0))
	}
	return i.call(&i.m.resolveAddr, ptr(src), ptr(sockaddrOf(to)), milliseconds(within))
}

func (i *id) ResolveRoute(within time.Duration) error {
	return i.call(&i.m.resolveRoute, milliseconds(within))
}

func (i *id) Listen(on netip.AddrPort) error {
	if err := i.call(&i.m.bindAddr, ptr(sockaddrOf(on))); err != nil {
		return err
	}
	return i.call(&i.m.listen, num(backend.Backlog))
}

// callWithParams calls rdma_connect or rdma_accept.
func (i *id) callWithParams(f *function, p backend.ConnParams) error {
	var pinner runtime.Pinner
	defer pinner.Unpin()
	param := &rdmaConnParam{
		length:     uint8(len(p.Data)),
		readsIn:    p.ReadsIn,
		readsOut:   p.ReadsOut,
		retries:    backend.Retries,
		rnrRetries: backend.Retries,
		srq:        p.SRQ,
		qp:         p.QPN,
	}
	if len(p.Data) > 0 {
		param.data = &p.Data[0]
		pinner.Pin(param.data)
	}
	return i.call(f, ptr(param))
}

func (i *id) Connect(p backend.ConnParams) error { return i.callWithParams(&i.m.connect, p) }
func (i *id) Accept(p backend.ConnParams) error  { return i.callWithParams(&i.m.accept, p) }
func (i *id) Establish() error                   { return i.call(&i.m.establish) }
func (i *id) Disconnect() error                  { return i.call(&i.m.disconnect) }

func (i *id) Reject(data []byte) error {
	return i.call(&i.m.reject, ptr(unsafe.SliceData(data)), num(len(data)))
}

func (i *id) Join(group netip.Addr) error {
	i.m.Lock()
	defer i.m.Unlock()
	if i.c == nil {
		return backend.ErrClosed
	}
	addr := sockaddrOf(netip.AddrPortFrom(group, 0))
	if err := i.m.joinMulticast.call(ptr(i.c), ptr(addr), null()); err != nil {
		return err
	}
	i.group = addr
	return nil
}

func (i *id) Attr(to ib.QPState) (ib.QPAttr, error) {
	a := &ibvQPAttr{state: uint32(to)}
	err := i.call(&i.m.initQPAttr, ptr(a), ptr(new(ib.QPAttrMask)))
	return a.attr(), err
}

func (i *id) Route() backend.Route {
	i.m.Lock()
	defer i.m.Unlock()
	if i.c == nil {
		return backend.Route{}
	}
	r := backend.Route{Local: i.c.local.addrPort(), Remote: i.c.remote.addrPort()}
	if i.c.verbs != nil {
		r.Adapter = i.lib.nameOf(i.c.verbs.device)
		r.PKey = ib.PKey(binary.BigEndian.Uint16(i.c.pkey[:]))
	}
	return r
}

func (i *id) Events() *backend.Queue[backend.CMEvent] { return &i.events }

func (i *id) Close() {
	i.m.Lock()
	if i.c != nil {
		if i.group != nil { // destroying the id would leave too, but not free the library's record
			i.m.leaveMulticast.callVoid(ptr(i.c), ptr(i.group))
		}
		i.m.destroyID.callVoid(ptr(i.c))
		delete(i.m.ids, i.c)
		i.c = nil
	}
	i.m.unlockAndTidy()
	backend.CloseChildren(&i.events)
}
