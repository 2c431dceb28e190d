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

// sockaddr is struct sockaddr_storage.
type sockaddr struct {
	_      [0]uint64
	family uint16
	port   [2]byte
	v4     [4]byte
	v6     [16]byte
	scope  uint32
	_      [100]byte
}

func sockaddrOf(a netip.AddrPort) *sockaddr {
	s, ip := &sockaddr{family: syscall.AF_INET6}, a.Addr()
	if binary.BigEndian.PutUint16(s.port[:], a.Port()); ip.Is4() {
		s.family, s.v4 = syscall.AF_INET, ip.As4()
	} else if s.v6 = ip.As16(); ip.Zone() != "" {
		if i, err := net.InterfaceByName(ip.Zone()); err == nil { // else the kernel refuses it
			s.scope = uint32(i.Index)
		}
	}
	return s
}

func (s *sockaddr) addrPort() netip.AddrPort {
	if s.family == syscall.AF_INET6 {
		return netip.AddrPortFrom(netip.AddrFrom16(s.v6), binary.BigEndian.Uint16(s.port[:]))
	}
	return netip.AddrPortFrom(netip.AddrFrom4(s.v4), binary.BigEndian.Uint16(s.port[:]))
}

type id struct {
	m      *manager
	lib    *ibverbs
	c      *rdmaID // nil once it is closed
	events backend.Queue[backend.CMEvent]
}

// call gives a function the id as its first argument.
func (i *id) call(f *function, args ...arg) error {
	i.m.Lock()
	defer i.m.Unlock()
	if i.c == nil {
		return backend.ErrClosed
	}
	return f.call(append([]arg{ptr(i.c)}, args...)...)
}

func milliseconds(d time.Duration) arg { return num(int(d.Milliseconds())) }

func (i *id) ResolveAddr(to netip.AddrPort, within time.Duration) error {
	return i.call(&i.m.resolveAddr, num(0), ptr(sockaddrOf(to)), milliseconds(within))
}

func (i *id) ResolveRoute(within time.Duration) error {
	return i.call(&i.m.resolveRoute, milliseconds(within))
}

func (i *id) Listen(on netip.AddrPort) error {
	if err := i.call(&i.m.bind, ptr(sockaddrOf(on))); err != nil {
		return err
	}
	return i.call(&i.m.listen, num(backend.Backlog))
}

func (i *id) offer(f *function, o backend.Offer) error {
	var pinner runtime.Pinner
	defer pinner.Unpin()
	p := &rdmaConnParam{length: uint8(len(o.Data)), readsIn: o.ReadsIn, readsOut: o.ReadsOut, retries: backend.Retries, rnrRetries: backend.Retries, srq: o.SRQ, qp: o.QPN}
	if len(o.Data) > 0 {
		p.data = &o.Data[0]
		pinner.Pin(p.data)
	}
	return i.call(f, ptr(p))
}

func (i *id) Connect(o backend.Offer) error { return i.offer(&i.m.connect, o) }
func (i *id) Accept(o backend.Offer) error  { return i.offer(&i.m.accept, o) }
func (i *id) Confirm() error                { return i.call(&i.m.establish) }
func (i *id) Disconnect() error             { return i.call(&i.m.disconnect) }

func (i *id) Reject(data []byte) error {
	return i.call(&i.m.reject, ptr(unsafe.SliceData(data)), num(len(data)))
}

func (i *id) Attr(to ib.QPState) (ib.QPAttr, error) {
	a := &ibvQPAttr{state: uint32(to)}
	err := i.call(&i.m.attr, ptr(a), ptr(new(ib.QPAttrMask)))
	return a.attr(), err
}

func (i *id) Route() (r backend.Route) {
	i.m.Lock()
	defer i.m.Unlock()
	if i.c != nil {
		if r.Local, r.Remote = i.c.local.addrPort(), i.c.remote.addrPort(); i.c.verbs != nil {
			r.Adapter = i.lib.nameOf(i.c.verbs.device)
		}
	}
	return r
}

func (i *id) Events() *backend.Queue[backend.CMEvent] { return &i.events }

func (i *id) Close() {
	if i.m.Lock(); i.c != nil {
		i.m.destroyID.do(ptr(i.c))
		delete(i.m.ids, i.c)
		i.c = nil
	}
	i.m.release()
	backend.CloseChildren(&i.events)
}
