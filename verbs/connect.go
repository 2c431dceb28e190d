package verbs

import (
	"cmp"
	"syscall"

	"github.com/verbena-ib/verbena/internal/backend"
	"github.com/verbena-ib/verbena/internal/ib"
)

const defaultAckTimeout ib.AckTimeout = 14 // 67 ms

const roceHopLimit = 64

// Endpoint is what a peer must know to connect to a QP, or to send it datagrams. The two ends
// exchange theirs by any means, for which [Endpoint.MarshalBinary] gives an encoding.
type Endpoint struct {
	LID LID // the port's LID; 0 on RoCE
	GID GID // the port's GID
	QP  QPN
	PSN PSN // the sequence number of the QP's first packet
	MTU MTU // the port's active MTU
}

// Endpoint returns the QP's endpoint, for the peer's [QP.Connect] or [QP.PathTo]. It fails with
// ENETDOWN unless the port is active.
func (qp *QP) Endpoint() (e Endpoint, err error) {
	const op = "describe a QP"
	if qp.isZero() {
		return Endpoint{}, failed(op, backend.ZeroValue("QP"))
	}
	err = qp.o.do(op, func() error {
		port, err := qp.activePort()
		e = Endpoint{LID: port.LID, GID: port.GID, QP: qp.num, PSN: qp.firstPSN(), MTU: port.MTU}
		return err
	})
	return e, err
}

// activePort needs the device locked.
func (qp *QP) activePort() (Port, error) {
	d := qp.o.device
	port, err := d.port(qp.config.Port)
	if err != nil {
		return port, err
	}
	if port.State != PortActive {
		return port, refuse(syscall.ENETDOWN, "port %d of %s is %v", qp.config.Port, d.name, port.State)
	}
	return port, nil
}

// firstPSN starts the QPs of a device far apart, so that a packet of one is not taken for
// another's.
func (qp *QP) firstPSN() PSN {
	const stride = 0x9e3779 // 2^24 divided by the golden ratio
	return PSN(qp.num) * stride & PSN(ib.MaxPSN)
}

// PathTo returns a path from the QP's port to a peer: by LID on InfiniBand, and by GID on RoCE.
// It does not ask the subnet administrator, as package mad can.
func (qp *QP) PathTo(peer Endpoint) (Path, error) {
	if qp.isZero() {
		return Path{}, failed("query port", backend.ZeroValue("QP"))
	}
	port, err := qp.o.device.Port(qp.config.Port)
	return qp.pathTo(peer, &port), err
}

func (qp *QP) pathTo(peer Endpoint, from *Port) Path {
	if from.Ethernet {
		return Path{
			Port:     qp.config.Port,
			Global:   true,
			GID:      peer.GID,
			GIDIndex: from.GIDIndex,
			HopLimit: roceHopLimit,
		}
	}
	return Path{Port: qp.config.Port, LID: peer.LID}
}

// Connect connects a new RC or UC QP to a peer, taking it through RTR to RTS. Neither end may
// send until both have connected. An RC send that finds no receive posted at the peer is then
// retried for ever. For other settings, use [QP.Modify] instead.
func (qp *QP) Connect(peer Endpoint) error {
	if qp.isZero() {
		return failed("connect QP", backend.ZeroValue("QP"))
	}
	return qp.o.do("connect "+qp.o.name, func() error { return qp.connect(peer) })
}

func (qp *QP) connect(peer Endpoint) error {
	port, err := qp.activePort()
	if err != nil {
		return err
	}
	if qp.config.Transport == UD || qp.state != StateInit {
		return invalid("only a new RC or UC QP can be connected")
	}
	reads := uint8(min(qp.o.device.limits.Reads, backend.MaxReads))
	a := Attr{
		Path:       qp.pathTo(peer, &port),
		MTU:        min(port.MTU, cmp.Or(peer.MTU, port.MTU)),
		PeerQP:     peer.QP,
		RecvPSN:    peer.PSN,
		SendPSN:    qp.firstPSN(),
		ReadsIn:    reads,
		ReadsOut:   reads,
		RNRWait:    backend.RNRWait,
		Timeout:    cmp.Or(qp.config.Timeout, defaultAckTimeout.Duration()),
		Retries:    backend.Retries,
		RNRRetries: backend.Retries,
	}
	const (
		toRTR   = AttrPath | AttrMTU | AttrPeerQP | AttrRecvPSN
		rcToRTR = toRTR | AttrReadsIn | AttrRNRWait
		rcToRTS = AttrTimeout | AttrRetries | AttrRNRRetries | AttrReadsOut
	)
	if qp.config.Transport == UC {
		return qp.initToRTS(a, toRTR, 0)
	}
	return qp.initToRTS(a, rcToRTR, rcToRTS)
}
