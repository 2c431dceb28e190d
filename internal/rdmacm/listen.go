package rdmacm

import (
	"net/netip"

	"github.com/verbena-ib/verbena/internal/access"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/ibcm"
	"github.com/verbena-ib/verbena/internal/wire"
)

// Listen has the id take requests. Unless it is bound, that is on any IPv4 address and a free port.
func (id *ID) Listen() (err error) {
	if id.state == idle {
		err = id.Bind(anyOf(IPv4))
	}
	if err == nil {
		err = id.need("listen", bound)
	}
	if err != nil {
		return err
	}
	b := id.binding
	if err = b.check(id, false); err == nil && b.stop == nil {
		b.stop, err = id.host.cm.Listen(id.host.Host, b.key.space.service(b.key.port), b.hear)
	}
	if err == nil {
		id.state, id.ReuseAddr = listening, false
		for _, d := range id.host.Devices() {
			id.showOn(d)
		}
	}
	return err
}

// showOn lists a listener that is tied to no adapter among an adapter's objects.
func (id *ID) showOn(d *access.Device) {
	if id.ctx != nil {
		return
	}
	if ctx, err := id.anchor(d, nil); err == nil { // it hears without
		id.shown = append(id.shown, ctx)
	}
}

func (b *binding) hear(conn *ibcm.Conn) ibcm.Verdict {
	for _, id := range b.ids {
		if src, dst, ok := id.hears(conn); ok {
			return id.spawn(conn, src, dst)
		}
	}
	return ibcm.NotHeard
}

// hears reports whether a request is for this id, and returns the addresses of the end that it makes.
func (id *ID) hears(conn *ibcm.Conn) (src, dst Addr, ok bool) {
	path := &conn.Primary
	if id.state != listening || (id.Transport == wire.UD) != (conn.Transport == wire.UD) && id.Space != SpaceIB ||
		id.Port != nil && (id.Port != path.Port || id.PKey.Partition() != path.PKey.Partition()) {
		return src, dst, false
	}
	if id.Src.Family == IB {
		src, dst = id.Src, Addr{Family: IB, IP: netip.AddrFrom16(path.DGID), PKey: path.PKey}
		src.IP, src.PKey = netip.AddrFrom16(path.SGID), path.PKey
		return src, dst, true
	}
	dst, src, err := parseHeader(conn.Remote.Private)
	src.Port = id.Src.Port
	switch {
	case err != nil:
		id.host.net.Causes.Addf("%v cannot take a request: %v", id, err)
		return src, dst, false
	case id.Src.isAny():
		return src, dst, src.Family == id.Src.Family || !id.familyOnly()
	}
	return src, dst, src.IP == id.Src.IP || id.Src.IsLocalhost() || src.IsLocalhost() || src.isAny()
}

func (id *ID) spawn(conn *ibcm.Conn, src, dst Addr) ibcm.Verdict {
	if id.Room != nil && !id.Room() {
		return ibcm.Busy
	}
	child := id.host.NewID(id.owner, id.Space, conn.Transport, func(Event) {})
	if child.attach(Interface{conn.Device, conn.Primary.Port, conn.Primary.PKey}) != nil {
		return ibcm.Busy
	}
	child.state, child.Src, child.Dst, child.PeerGID, child.Options = connected, src, dst, conn.Primary.DGID, id.Options
	if child.conn, conn.Handler = conn, child.connEvent; conn.Transport != wire.UD {
		child.Paths = []wire.PathRecord{conn.Primary.PathRecord}
	}
	if conn.Alternate != nil {
		child.Paths = append(child.Paths, conn.Alternate.PathRecord)
	}
	params := mirrored(conn.Remote)
	if src.Family != IB {
		params.Private = params.Private[headerSize:]
	}
	id.raise(Event{Type: ConnectRequest, Child: child, Params: params})
	return ibcm.Taken
}

func mirrored(p ibcm.Params) ibcm.Params {
	p.Resources, p.Depth = p.Depth, p.Resources
	return p
}

// udpQKey is the Q_Key of the port spaces UDP and IB.
const udpQKey ib.QKey = 0x01234567
