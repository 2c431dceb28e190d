//go:build linux && cgo && (amd64 || arm64)

package native

import (
	"slices"
	"sync"
	"syscall"
	"unsafe"

	"github.com/verbena-ib/verbena/internal/backend"
	"github.com/verbena-ib/verbena/internal/core/rdmacm"
	"github.com/verbena-ib/verbena/internal/ib"
)

// These are the struct layouts of rdma/rdma_cma.h, in the manner of layouts.go.
type (
	rdmaEventChannel struct{ fd int32 }

	rdmaCMID struct {
		verbs         *ibvContext
		_             [3]uintptr // channel, context, qp
		local, remote sockaddr
		_             [2]ib.GID // sgid, dgid
		pkey          [2]byte   // in network order
	}

	rdmaConnParam struct {
		data                *byte
		length              uint8
		readsIn, readsOut   uint8
		_                   uint8 // flow_control
		retries, rnrRetries uint8
		srq                 bool
		_                   uint8
		qp                  ib.QPN
	}

	rdmaUDParam struct {
		_    uintptr // private_data
		_    uint8   // private_data_len
		path ibvAHAttr
		_    ib.QPN
		qkey ib.QKey
	}

	rdmaCMEvent struct {
		id, listener *rdmaCMID
		eventType    rdmacm.EventType
		status       int32         // a reason for a rejection, or a negative errno
		conn         rdmaConnParam // in a union with an rdmaUDParam
	}
)

// manager is the connection manager, librdmacm. It keeps one event channel for as long as there
// are ids. Its lock covers all of them.
type manager struct {
	sync.Mutex
	createChannel, destroyChannel, getEvent, ackEvent function
	createID, destroyID, bindAddr, listen             function
	resolveAddr, resolveRoute, initQPAttr             function
	connect, accept, establish, reject, disconnect    function
	joinMulticast, leaveMulticast                     function

	channel *rdmaEventChannel // nil while there are no ids
	watcher *watcher
	ids     map[*rdmaCMID]*id
}

func (m *manager) load() error {
	return load("librdmacm.so.1", map[string]*function{
		"rdma_create_event_channel":  &m.createChannel,
		"rdma_destroy_event_channel": &m.destroyChannel,
		"rdma_get_cm_event":          &m.getEvent,
		"rdma_ack_cm_event":          &m.ackEvent,
		"rdma_create_id":             &m.createID,
		"rdma_destroy_id":            &m.destroyID,
		"rdma_bind_addr":             &m.bindAddr,
		"rdma_listen":                &m.listen,
		"rdma_resolve_addr":          &m.resolveAddr,
		"rdma_resolve_route":         &m.resolveRoute,
		"rdma_init_qp_attr":          &m.initQPAttr,
		"rdma_connect":               &m.connect,
		"rdma_accept":                &m.accept,
		"rdma_establish":             &m.establish,
		"rdma_reject":                &m.reject,
		"rdma_disconnect":            &m.disconnect,
		"rdma_join_multicast":        &m.joinMulticast,
		"rdma_leave_multicast":       &m.leaveMulticast,
	})
}

// openChannel loads the library, creates the event channel and starts to watch it.
func (m *manager) openChannel() error {
	if err := m.load(); err != nil {
		return err
	}
	channel, err := callForPointer[rdmaEventChannel](m.createChannel)
	if err != nil {
		return err
	}
	m.watcher, err = watch(watched{fd: channel.fd, ready: func() bool {
		m.readEvent(channel)
		return true // the descriptor does not fail, not even when adapters are removed
	}})
	if err != nil {
		m.destroyChannel.callVoid(ptr(channel))
		return err
	}
	m.channel = channel
	m.ids = map[*rdmaCMID]*id{}
	return nil
}

// unlockAndTidy unlocks the manager, and then destroys the event channel if it has no ids.
// That must come second, because the watcher takes the lock.
func (m *manager) unlockAndTidy() {
	if m.channel == nil || len(m.ids) > 0 {
		m.Unlock()
		return
	}
	channel := m.channel
	watcher := m.watcher
	destroy := m.destroyChannel
	m.channel = nil
	m.Unlock()
	watcher.stop()
	destroy.callVoid(ptr(channel))
}

func (h *host) NewID(space rdmacm.Space) (backend.ID, error) {
	m := &h.cm
	m.Lock()
	defer m.unlockAndTidy()
	if m.channel == nil {
		if err := m.openChannel(); err != nil {
			return nil, err
		}
	}
	var c *rdmaCMID
	if err := m.createID.call(ptr(m.channel), ptr(&c), null(), num(space)); err != nil {
		return nil, err
	}
	m.ids[c] = &id{m: m, lib: &h.lib, c: c}
	return m.ids[c], nil
}

// readEvent puts an event in the queue of its id. It acknowledges the event under the lock, so
// that destroying an id never has to wait for that.
func (m *manager) readEvent(channel *rdmaEventChannel) {
	m.Lock()
	defer m.Unlock()
	var e *rdmaCMEvent
	result, errno := m.getEvent.callForInt(ptr(channel), ptr(&e))
	if result != 0 {
		return
	}
	event := e.convert()
	if e.status == -1 && errno != 0 { // the library itself has failed while it handled the event
		event.Err = errno
	}
	c := e.id
	listener := e.listener
	m.ackEvent.callVoid(ptr(e)) // which frees e
	if event.Type == rdmacm.ConnectRequest {
		m.queueRequest(m.ids[listener], c, event)
		return
	}
	m.ids[c].events.Put(event)
}

// queueRequest gives a connection request, with its new id, to a listener that has room for it.
func (m *manager) queueRequest(listener *id, c *rdmaCMID, event backend.CMEvent) {
	if listener.events.Len() >= backend.Backlog {
		m.destroyID.callVoid(ptr(c)) // which rejects the request
		return
	}
	m.ids[c] = &id{m: m, lib: listener.lib, c: c}
	event.Child = m.ids[c]
	listener.events.Put(event)
}

// convert copies an event out of C's memory.
func (e *rdmaCMEvent) convert() backend.CMEvent {
	event := backend.CMEvent{Type: e.eventType, Status: int(e.status)}
	if e.status < 0 {
		event.Err = syscall.Errno(-e.status)
	}
	if e.eventType == rdmacm.MulticastJoin {
		ud := (*rdmaUDParam)(unsafe.Pointer(&e.conn))
		event.Path = ud.path.path()
		event.QKey = ud.qkey
		return event
	}
	event.ConnParams = backend.ConnParams{QPN: e.conn.qp, ReadsIn: e.conn.readsIn, ReadsOut: e.conn.readsOut}
	if e.conn.length > 0 {
		event.Data = slices.Clone(unsafe.Slice(e.conn.data, e.conn.length))
	}
	return event
}
