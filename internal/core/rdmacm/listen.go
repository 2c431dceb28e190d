package rdmacm

// This file listens, and makes a new ID for each request.

import (
	"errors"
	"fmt"
	"net/netip"

	"github.com/verbena-ib/verbena/internal/core/ibcm"
	"github.com/verbena-ib/verbena/internal/wire"
)

// Listen makes the ID raise a ConnectRequest for each incoming request. An ID that is not bound
// is first bound to the IPv4 wildcard and an ephemeral port number.
func (id *ID) Listen() error {
	if id.state == idle {
		if err := id.Bind(anyOf(IPv4)); err != nil {
			return err
		}
	}
	if err := id.checkState("listen", bound); err != nil {
		return err
	}
	b := id.binding
	// ReuseAddr lets IDs bind to one address, but not listen on it.
	if err := b.checkConflicts(id, false); err != nil {
		return err
	}
	if b.stopListening == nil {
		service := b.key.space.service(b.key.port)
		stop, err := id.host.cm.Listen(id.host.Host, service, b.handleRequest)
		if err != nil {
			return err
		}
		b.stopListening = stop
	}
	id.state = listening
	id.ReuseAddr = false
	if id.ctx == nil {
		id.listOnAllDevices()
	}
	return nil
}

func (id *ID) isListening() bool { return id.state == listening }

// listOnAllDevices shows a listener that is tied to no adapter among the objects of each. It gets
// its requests either way, so a failure is no error.
func (id *ID) listOnAllDevices() {
	for _, d := range id.host.Devices() {
		if ctx, err := id.openContext(d, nil); err == nil {
			id.listenContexts = append(id.listenContexts, ctx)
		}
	}
}

// handleRequest gives a REQ or a SIDR_REQ to the first listener that it matches. If there is none,
// it records why not for each.
func (b *binding) handleRequest(conn *ibcm.Conn) ibcm.Verdict {
	mismatches := map[*ID]error{}
	for _, id := range b.ids {
		if !id.isListening() {
			continue
		}
		src, dst, err := id.matchRequest(conn)
		if err == nil {
			return id.newChild(conn, src, dst)
		}
		mismatches[id] = err
	}
	for _, id := range b.ids {
		if err := mismatches[id]; err != nil {
			id.host.net.Causes.Addf("%v listens at %v, and cannot take a request: %v",
				id, id.Src, err)
		}
	}
	return ibcm.NoListener
}

// matchRequest returns the local and the remote address of a request's new ID, or why the request
// is not for this listener.
func (id *ID) matchRequest(conn *ibcm.Conn) (src, dst Addr, err error) {
	if err := id.matchPath(conn); err != nil {
		return Addr{}, Addr{}, err
	}
	if id.Src.Family == IB {
		path := &conn.Primary
		src = id.Src
		src.IP = netip.AddrFrom16(path.SGID)
		src.PKey = path.PKey
		return src, Addr{Family: IB, IP: netip.AddrFrom16(path.DGID), PKey: path.PKey}, nil
	}
	sender, receiver, err := parseHeader(conn.Remote.Private)
	if err != nil {
		return Addr{}, Addr{}, err
	}
	if !id.covers(receiver) {
		return Addr{}, Addr{}, fmt.Errorf(
			"it hears only its own address and family, and the request is for %v", receiver.IP)
	}
	receiver.Port = id.Src.Port
	return receiver, sender, nil
}

// matchPath returns an error if a request has the wrong transport, port or partition.
func (id *ID) matchPath(conn *ibcm.Conn) error {
	if id.isDatagram() != (conn.Transport == wire.UD) && id.Space != SpaceIB {
		return errors.New("one of them is for datagrams and the other for a connection")
	}
	if id.Port == nil {
		return nil
	}
	path := &conn.Primary
	if id.Port != path.Port {
		return fmt.Errorf("it is bound to %v, and the request came by %v", id.Port, path.Port)
	}
	if id.PKey.Partition() != path.PKey.Partition() {
		return fmt.Errorf("it is bound to partition %v, and the request is in %v",
			id.PKey, path.PKey)
	}
	return nil
}

// covers reports whether a listener's own address matches the one that a request is for.
func (id *ID) covers(a Addr) bool {
	if id.Src.isAny() {
		return a.Family == id.Src.Family || !id.familyOnly()
	}
	return a.IP == id.Src.IP || id.Src.IsLocalhost() || a.isLoopback()
}

// newChild makes the ID for a request, and raises the listener's ConnectRequest.
func (id *ID) newChild(conn *ibcm.Conn, src, dst Addr) ibcm.Verdict {
	causes := &id.host.net.Causes
	if id.BacklogHasRoom != nil && !id.BacklogHasRoom() {
		causes.Addf("%v left a request for %v to be repeated: "+
			"its backlog is full of requests that the program has not read", id, src)
		return ibcm.Busy
	}
	// The listener's handler gives the child a handler of its own.
	child := id.host.NewID(id.owner, id.Space, conn.Transport, func(Event) {})
	arrivedBy := Interface{Device: conn.Device, Port: conn.Primary.Port, PKey: conn.Primary.PKey}
	if err := child.attach(arrivedBy); err != nil {
		causes.Addf("%v left a request for %v to be repeated: %v", id, src, err)
		return ibcm.Busy
	}
	child.state = connected
	child.Src = src
	child.Dst = dst
	child.PeerGID = conn.Primary.DGID
	child.Options = id.Options
	if !child.isDatagram() {
		child.Paths = []wire.PathRecord{conn.Primary.PathRecord}
	}
	if conn.Alternate != nil {
		child.Paths = append(child.Paths, conn.Alternate.PathRecord)
	}
	child.conn = conn
	conn.Handler = child.connEvent
	conn.Label = id.label(src)

	params := swapResources(conn.Remote)
	if src.Family != IB {
		params.Private = params.Private[headerSize:]
	}
	id.raise(Event{Type: ConnectRequest, Child: child, Params: params})
	return ibcm.Taken
}
