package rdmacm

import (
	"errors"
	"fmt"
	"net/netip"

	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/core/ibcm"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

// Listen has the id take requests. Unless it is bound, that is on any IPv4 address and a free port.
func (id *ID) Listen() (err error) {
	if id.state == idle {
		err = id.Bind(anyOf(IPv4))
	}
	if err == nil {
		err = id.checkState("listen", bound)
	}
	if err != nil {
		return err
	}
	b := id.binding
	if err = b.check(id, false); err == nil && b.stop == nil {
		b.stop, err = id.host.cm.Listen(id.host.Host, b.key.space.service(b.key.port), b.handleRequest)
	}
	if err == nil {
		id.state, id.ReuseAddr = listening, false
		for _, d := range id.host.Devices() {
			id.listOnDevice(d)
		}
	}
	return err
}

// listOnDevice lists a listener that is tied to no adapter among an adapter's objects.
func (id *ID) listOnDevice(d *device.Device) {
	if id.ctx != nil {
		return
	}
	if ctx, err := id.openContext(d, nil); err == nil { // it hears without
		id.listenContexts = append(id.listenContexts, ctx)
	}
}

func (b *binding) handleRequest(conn *ibcm.Conn) ibcm.Verdict {
	deaf := map[*ID]error{}
	for _, id := range b.ids {
		if id.state != listening {
			continue
		}
		src, dst, err := id.matchRequest(conn)
		if err == nil {
			return id.newChild(conn, src, dst)
		}
		deaf[id] = err
	}
	for _, id := range b.ids {
		if err := deaf[id]; err != nil {
			id.host.net.Causes.Addf("%v listens at %v, and cannot take a request: %v", id, id.Src, err)
		}
	}
	return ibcm.NotHeard
}

// matchRequest returns the addresses of the end that a request makes, or why it is not for this listener.
func (id *ID) matchRequest(conn *ibcm.Conn) (src, dst Addr, err error) {
	path := &conn.Primary
	switch {
	case (id.Transport == wire.UD) != (conn.Transport == wire.UD) && id.Space != SpaceIB:
		return src, dst, errors.New("one of them is for datagrams and the other for a connection")
	case id.Port != nil && id.Port != path.Port:
		return src, dst, fmt.Errorf("it is bound to %v, and the request came by %v", id.Port, path.Port)
	case id.Port != nil && id.PKey.Partition() != path.PKey.Partition():
		return src, dst, fmt.Errorf("it is bound to partition %v, and the request is in %v", id.PKey, path.PKey)
	case id.Src.Family == IB:
		src, dst = id.Src, Addr{Family: IB, IP: netip.AddrFrom16(path.DGID), PKey: path.PKey}
		src.IP, src.PKey = netip.AddrFrom16(path.SGID), path.PKey
		return src, dst, nil
	}
	dst, src, err = parseHeader(conn.Remote.Private)
	src.Port = id.Src.Port
	if err == nil && !id.covers(src) {
		err = fmt.Errorf("it hears only its own address and family, and the request is for %v", src.IP)
	}
	return src, dst, err
}

// covers reports whether the address that a listener is bound to stands for one that is asked for.
func (id *ID) covers(a Addr) bool {
	if id.Src.isAny() {
		return a.Family == id.Src.Family || !id.familyOnly()
	}
	return a.IP == id.Src.IP || id.Src.IsLocalhost() || a.IsLocalhost() || a.isAny()
}

func (id *ID) newChild(conn *ibcm.Conn, src, dst Addr) ibcm.Verdict {
	if id.Room != nil && !id.Room() {
		id.host.net.Causes.Addf("%v left a request for %v to be repeated: its backlog is full of requests "+
			"that the program has not read", id, src)
		return ibcm.Busy
	}
	child := id.host.NewID(id.owner, id.Space, conn.Transport, func(Event) {})
	if err := child.attach(Interface{conn.Device, conn.Primary.Port, conn.Primary.PKey}); err != nil {
		id.host.net.Causes.Addf("%v left a request for %v to be repeated: %v", id, src, err)
		return ibcm.Busy
	}
	child.state, child.Src, child.Dst, child.PeerGID, child.Options = connected, src, dst, conn.Primary.DGID, id.Options
	if child.conn, conn.Handler = conn, child.connEvent; conn.Transport != wire.UD {
		child.Paths = []wire.PathRecord{conn.Primary.PathRecord}
	}
	if conn.Alternate != nil {
		child.Paths = append(child.Paths, conn.Alternate.PathRecord)
	}
	conn.Label = id.label(src)
	params := swapResources(conn.Remote)
	if src.Family != IB {
		params.Private = params.Private[headerSize:]
	}
	id.raise(Event{Type: ConnectRequest, Child: child, Params: params})
	return ibcm.Taken
}

func swapResources(p ibcm.Params) ibcm.Params {
	p.Resources, p.Depth = p.Depth, p.Resources
	return p
}

// udpQKey is the Q_Key of the port spaces UDP and IB.
const udpQKey ib.QKey = 0x01234567
