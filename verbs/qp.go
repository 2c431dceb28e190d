package verbs

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/verbena-ib/verbena/internal/backend"
	"github.com/verbena-ib/verbena/internal/ib"
)

// Transport is a QP's service.
type Transport uint8

// The transports: reliable and unreliable connections, and datagrams.
const (
	RC Transport = iota
	UC
	UD
)

func (t Transport) String() string {
	if t > UD {
		return fmt.Sprintf("transport %d", uint8(t))
	}
	return [...]string{"RC", "UC", "UD"}[t]
}

const defaultDepth = 64

// QPConfig describes a queue pair. Only CQ must be set.
type QPConfig struct {
	Transport Transport
	CQ        *CQ
	RecvCQ    *CQ // for the receives, if not CQ
	SRQ       *SRQ

	SendDepth, RecvDepth int // 0 is 64
	Spans                int // in a request; 0 is 1
	Inline               int // the most bytes in an inline request

	Port PortNum // 0 is 1
	PKey PKey    // 0 is the port's first
	QKey QKey    // of a UD QP
	// Timeout is how long Connect has an RC QP wait for each of its 8 tries. 0 is 67 ms.
	Timeout time.Duration
}

// QP is a queue pair.
type QP struct {
	o          object
	back       backend.QP
	config     QPConfig
	num        QPN
	lock       sync.Locker
	state      State // that it was last moved to
	unsignaled int   // requests since the last that was signalled
	scratch    []backend.Send
	recvs      receiver
}

func (d *Device) checkSizes(spans int, depths ...int) error {
	if spans < 1 || spans > d.limits.Spans || slices.Min(depths) < 1 || slices.Max(depths) > d.limits.Depth {
		return invalid("a queue has from 1 to %d requests, of 1 to %d spans", d.limits.Depth, d.limits.Spans)
	}
	return nil
}

// NewQP makes a queue pair that receives can be posted on. A UD one can send at once,
// and the others once they are connected. Peers get the access that regions give them.
func (pd *PD) NewQP(c QPConfig) (*QP, error) {
	const mostInline = 1 << 16
	if c.CQ == nil || c.Transport > UD || c.Inline < 0 || c.Inline > mostInline {
		return nil, failed("create QP", invalid("it needs a CQ, the transport RC, UC or UD, and a sane Inline"))
	}
	c.RecvCQ, c.Spans, c.Port = cmp.Or(c.RecvCQ, c.CQ), cmp.Or(c.Spans, 1), cmp.Or(c.Port, 1)
	c.SendDepth, c.RecvDepth = cmp.Or(c.SendDepth, defaultDepth), cmp.Or(c.RecvDepth, defaultDepth)
	d := pd.o.device
	qp, uses := &QP{config: c, lock: d.back.NewQueueLock()}, []*object{&pd.o, &c.CQ.o, &c.RecvCQ.o}
	config := backend.QPConfig{
		Type: ib.RC + ib.QPType(c.Transport), SendCQ: c.CQ.back, RecvCQ: c.RecvCQ.back, OnEvent: d.handler(Event{QP: qp}),
		Caps: ib.QPCaps{SendWRs: c.SendDepth, RecvWRs: c.RecvDepth, SendSGEs: c.Spans, RecvSGEs: c.Spans, Inline: c.Inline},
	}
	if c.SRQ != nil {
		config.SRQ, uses = c.SRQ.back, append(uses, &c.SRQ.o)
	}
	return orNil(qp, d.create(&qp.o, kindQP, func() (backend.Object, error) {
		index, err := d.pkeyIndex(c.Port, c.PKey)
		if err = cmp.Or(err, d.checkSizes(c.Spans, c.SendDepth, c.RecvDepth)); err != nil {
			return nil, err
		}
		back, num, err := pd.back.NewQP(config)
		if err != nil {
			return nil, err
		}
		qp.back, qp.num, qp.o.name = back, QPN(num), "QP "+num.String()
		qp.recvs = receiver{lock: d.back.NewQueueLock(), back: back, spans: c.Spans}
		if err := qp.start(d, index); err != nil {
			return nil, errors.Join(err, back.Destroy())
		}
		return back, nil
	}, uses...))
}

func (d *Device) pkeyIndex(num PortNum, key PKey) (uint16, error) {
	if key == 0 {
		return 0, nil
	}
	port, err := d.port(num)
	i := slices.IndexFunc(port.PKeys, func(k PKey) bool { return ib.PKey(k).Partition() == ib.PKey(key).Partition() })
	if i < 0 {
		return 0, cmp.Or(err, refuse(syscall.ENOENT, "port %d of %s is not in partition %v", num, d.name, key))
	}
	return uint16(i), nil
}

func (qp *QP) start(d *Device, pkeyIndex uint16) error {
	const always = AttrState | AttrPort | AttrPKeyIndex
	a := Attr{State: StateInit, Port: qp.config.Port, PKeyIndex: pkeyIndex, QKey: qp.config.QKey, Rights: RemoteWrite}
	if qp.config.Transport == RC {
		if a.Rights |= RemoteRead; d.limits.Atomics {
			a.Rights |= RemoteAtomic
		}
	}
	if qp.config.Transport != UD {
		return qp.modify(a, always|AttrRights)
	}
	if err := qp.modify(a, always|AttrQKey); err != nil {
		return err
	}
	return qp.ready(a, 0, 0)
}

// ready goes from Init to RTS.
func (qp *QP) ready(a Attr, toReceive, toSend AttrMask) error {
	a.State = StateRTR
	if err := qp.modify(a, AttrState|toReceive); err != nil {
		return err
	}
	a.State = StateRTS
	return qp.modify(a, AttrState|AttrSendPSN|toSend)
}

// Num returns the QP's number.
func (qp *QP) Num() QPN { return qp.num }

// Device returns the device that the QP is on.
func (qp *QP) Device() *Device { return qp.o.device }

// Config returns what the QP was made with, and the defaults that it got.
func (qp *QP) Config() QPConfig { return qp.config }

// Close frees the QP. Its requests never complete, and their buffers are yours again.
func (qp *QP) Close() error { return qp.o.close() }

// Endpoint is what a peer must know of a QP. Send it by any means.
type Endpoint struct {
	LID LID
	GID GID
	QP  QPN
	PSN PSN // of its first packet
	MTU MTU
}

// Endpoint returns what the peer's Connect needs.
func (qp *QP) Endpoint() (e Endpoint, err error) {
	err = qp.o.do("describe a QP", func() error {
		port, err := qp.activePort()
		e = Endpoint{port.LID, port.GID, qp.num, qp.firstPSN(), port.MTU}
		return err
	})
	return e, err
}

func (qp *QP) activePort() (Port, error) {
	port, err := qp.o.device.port(qp.config.Port)
	if err == nil && port.State != PortActive {
		err = refuse(syscall.ENETDOWN, "port %d of %s is %v", qp.config.Port, qp.o.device.name, port.State)
	}
	return port, err
}

// firstPSN scatters the QPs of a device, so that a packet of one is not taken for another's.
func (qp *QP) firstPSN() PSN { return PSN(qp.num) * 0x9e3779 & PSN(ib.MaxPSN) }

// PathTo returns the way from the QP's port to a peer.
func (qp *QP) PathTo(peer Endpoint) (Path, error) {
	port, err := qp.o.device.Port(qp.config.Port)
	return qp.pathTo(peer, &port), err
}

func (qp *QP) pathTo(peer Endpoint, from *Port) Path {
	if from.Ethernet {
		return Path{Port: qp.config.Port, Global: true, GID: peer.GID, GIDIndex: from.GIDIndex, HopLimit: 64}
	}
	return Path{Port: qp.config.Port, LID: peer.LID}
}

// Connect takes a new RC or UC QP to RTS. Neither end may send before both have done so.
// An RC send then waits for ever for the peer to post a receive.
func (qp *QP) Connect(peer Endpoint) error {
	return qp.o.do("connect "+qp.o.name, func() error {
		const shortWait, mostReads = 80 * time.Microsecond, 16
		port, err := qp.activePort()
		if err == nil && (qp.config.Transport == UD || qp.state != StateInit) {
			err = invalid("only a new RC or UC QP can be connected")
		}
		if err != nil {
			return err
		}
		reads := uint8(min(qp.o.device.limits.Reads, mostReads))
		a := Attr{
			Path: qp.pathTo(peer, &port), MTU: min(port.MTU, cmp.Or(peer.MTU, port.MTU)), PeerQP: peer.QP, RecvPSN: peer.PSN, SendPSN: qp.firstPSN(),
			ReadsIn: reads, ReadsOut: reads, RNRWait: shortWait,
			Timeout: cmp.Or(qp.config.Timeout, ib.AckTimeout(14).Duration()), Retries: backend.Retries, RNRRetries: backend.Retries,
		}
		const connected = AttrPath | AttrMTU | AttrPeerQP | AttrRecvPSN
		if qp.config.Transport == UC {
			return qp.ready(a, connected, 0)
		}
		return qp.ready(a, connected|AttrReadsIn|AttrRNRWait, AttrTimeout|AttrRetries|AttrRNRRetries|AttrReadsOut)
	})
}
