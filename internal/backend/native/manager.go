//go:build linux && cgo && (amd64 || arm64)

package native

import (
	"sync"
	"syscall"
	"unsafe"

	"github.com/verbena-ib/verbena/internal/backend"
	"github.com/verbena-ib/verbena/internal/core/rdmacm"
	"github.com/verbena-ib/verbena/internal/ib"
)

// The layouts of rdma/rdma_cma.h.
type (
	rdmaChannel struct{ fd int32 }
	rdmaID      struct {
		verbs         *ibvContext
		_             [3]uintptr
		local, remote sockaddr
	}
	rdmaConnParam struct {
		data                                              *byte
		length, readsIn, readsOut, _, retries, rnrRetries uint8
		srq                                               bool
		_                                                 uint8
		qp                                                ib.QPN
	}
	rdmaEvent struct {
		id, listener *rdmaID
		kind         rdmacm.EventType
		status       int32
		param        rdmaConnParam
	}
)

// manager is librdmacm, with one event channel for as long as there are ids.
type manager struct {
	sync.Mutex
	newChannel, destroyChannel, getEvent, ackEvent, newID, destroyID function
	bind, listen, resolveAddr, resolveRoute, attr                    function
	connect, accept, establish, reject, disconnect                   function

	channel *rdmaChannel
	watcher *watcher
	ids     map[*rdmaID]*id
}

func (m *manager) start() error {
	err := load("librdmacm.so.1", map[string]*function{
		"rdma_create_event_channel": &m.newChannel, "rdma_destroy_event_channel": &m.destroyChannel, "rdma_get_cm_event": &m.getEvent,
		"rdma_ack_cm_event": &m.ackEvent, "rdma_create_id": &m.newID, "rdma_destroy_id": &m.destroyID, "rdma_bind_addr": &m.bind, "rdma_listen": &m.listen,
		"rdma_resolve_addr": &m.resolveAddr, "rdma_resolve_route": &m.resolveRoute, "rdma_init_qp_attr": &m.attr, "rdma_connect": &m.connect,
		"rdma_accept": &m.accept, "rdma_establish": &m.establish, "rdma_reject": &m.reject, "rdma_disconnect": &m.disconnect,
	})
	if err != nil {
		return err
	}
	channel, err := object[rdmaChannel](m.newChannel)
	if err != nil {
		return err
	}
	if m.watcher, err = watch(func(int) bool { return m.takeEvent(channel) }, channel.fd); err != nil {
		m.destroyChannel.do(ptr(channel))
		return err
	}
	m.channel, m.ids = channel, map[*rdmaID]*id{}
	return nil
}

// release is Unlock that also ends a channel with no ids.
func (m *manager) release() {
	channel, watcher, destroy := m.channel, m.watcher, m.destroyChannel
	if channel == nil || len(m.ids) > 0 {
		m.Unlock()
		return
	}
	m.channel = nil
	m.Unlock()
	watcher.stop()
	destroy.do(ptr(channel))
}

func (h *host) NewID() (backend.ID, error) {
	m := &h.cm
	m.Lock()
	defer m.release()
	if m.channel == nil {
		if err := m.start(); err != nil {
			return nil, err
		}
	}
	var c *rdmaID
	if err := m.newID.call(ptr(m.channel), ptr(&c), num(0), num(int(rdmacm.SpaceTCP))); err != nil {
		return nil, err
	}
	m.ids[c] = &id{m: m, lib: &h.lib, c: c}
	return m.ids[c], nil
}

// takeEvent acknowledges under the lock, so that no destroy ever waits for that.
func (m *manager) takeEvent(channel *rdmaChannel) bool {
	m.Lock()
	defer m.Unlock()
	var e *rdmaEvent
	if err := m.getEvent.call(ptr(channel), ptr(&e)); err != nil {
		return true // its descriptor does not fail, not even when adapters go
	}
	p, c, to := &e.param, e.id, m.ids[e.id]
	event := backend.CMEvent{Type: e.kind, Status: int(e.status), Offer: backend.Offer{QPN: p.qp, ReadsIn: p.readsIn, ReadsOut: p.readsOut}}
	if event.Data = append(event.Data, unsafe.Slice(p.data, p.length)...); e.status < 0 {
		event.Err = syscall.Errno(-e.status)
	}
	if e.kind == rdmacm.ConnectRequest {
		to = m.ids[e.listener]
	}
	if m.ackEvent.do(ptr(e)); event.Type == rdmacm.ConnectRequest {
		if to.events.Len() >= backend.Backlog {
			m.destroyID.do(ptr(c)) // which rejects it
			return true
		}
		m.ids[c] = &id{m: m, lib: to.lib, c: c}
		event.Child = m.ids[c]
	}
	to.events.Put(event)
	return true
}
