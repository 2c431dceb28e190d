package verbs

import (
	"net/netip"

	"github.com/verbena-ib/verbena/internal/backend"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

// GRHSize is the number of bytes that every receive on a UD QP keeps, ahead of the message, for
// a global route header. They are skipped whether or not the datagram had one.
const GRHSize = 40

// PathBack returns the path to the sender of a datagram, as ibv_init_ah_from_wc does. c is the
// completion of the receive on this UD QP. buffer is that receive's memory, of which the first
// [GRHSize] bytes are read, so call PathBack before the buffer is posted again.
//
// The path is global if the datagram had a global route header, as on RoCE and from a multicast
// group. It always leads to the sender alone.
func (qp *QP) PathBack(c Completion, buffer []byte) (Path, error) {
	path, _, err := qp.pathBack(&c, buffer)
	return path, err
}

// ReplyTo returns the destination of a reply to a datagram, as ibv_create_ah_from_wc does. It
// takes what [QP.PathBack] takes, and creates an address handle, which the caller must close.
// To share handles among many replies, keep them in a map by the result of PathBack instead.
//
// A completion does not tell the sender's Q_Key. The destination has this QP's, which is right
// if both ends use the same.
func (qp *QP) ReplyTo(c Completion, buffer []byte) (Destination, error) {
	path, qkey, err := qp.pathBack(&c, buffer)
	if err != nil {
		return Destination{}, err
	}
	ah, err := qp.pd.NewAH(path)
	if err != nil {
		return Destination{}, err
	}
	return Destination{AH: ah, QP: c.FromQP, QKey: qkey}, nil
}

// pathBack returns the QP's present Q_Key too.
func (qp *QP) pathBack(c *Completion, buffer []byte) (path Path, qkey QKey, err error) {
	const op = "find a datagram's sender"
	if qp.isZero() {
		return Path{}, 0, failed(op, backend.ZeroValue("QP"))
	}
	err = qp.o.do(op, func() error {
		if err := qp.checkDatagram(c, buffer); err != nil {
			return err
		}
		attr, err := qp.back.Query() // Modify may have changed the port or the Q_Key
		if err != nil {
			return err
		}
		port, err := qp.o.device.port(PortNum(attr.Port))
		if err != nil {
			return err
		}
		path = senderPath(c, buffer, attr.Port, &port)
		qkey = QKey(attr.QKey)
		return nil
	})
	return path, qkey, err
}

func (qp *QP) checkDatagram(c *Completion, buffer []byte) error {
	switch {
	case qp.config.Transport != UD:
		return invalid("only a UD QP receives datagrams, and %s is %v", qp.o.name, qp.config.Transport)
	case c.Status != Success || !c.Received:
		return invalid("the completion is not that of a successful receive")
	case c.QP != qp.num:
		return invalid("the completion is from QP %v, and not from %s", c.QP, qp.o.name)
	case len(buffer) < GRHSize:
		return invalid("the buffer has %d bytes, and must be the receive's from its start, "+
			"with the %d that are kept for a global route header", len(buffer), GRHSize)
	}
	return nil
}

// senderPath reverses the headers of a datagram that has arrived at a port.
func senderPath(c *Completion, buffer []byte, num ib.PortNum, port *Port) Path {
	wc := ib.WC{Port: num, SLID: ib.LID(c.FromLID), SL: c.sl, PathBits: c.pathBits}
	if c.hasGRH {
		wc.Flags = ib.WCWithGRH
	}
	path := pathOf(wire.PathBack(&wc, buffer))
	if !path.Global {
		return path
	}
	path.GIDIndex = port.GIDIndex
	if port.Ethernet {
		path.SL = 0 // in its place, the completion has the kind of the network header
	}
	// RoCE v2 over IPv4 has no GRH, and puts the IP header in the last 20 of its bytes.
	const ipHeaderSize, versionAndLength, tosOffset, sourceOffset = 20, 0x45, 1, 12
	header := buffer[GRHSize-ipHeaderSize : GRHSize]
	usesIPv4 := port.Ethernet && netip.AddrFrom16(port.GID).Is4In6()
	if usesIPv4 && header[0] == versionAndLength {
		path.GID = netip.AddrFrom4([4]byte(header[sourceOffset:])).As16()
		path.TrafficClass = header[tosOffset]
		path.FlowLabel = 0
	}
	return path
}
