package verbs

import (
	"cmp"
	"errors"
	"fmt"
	"sync"
	"syscall"
	"time"

	"github.com/verbena-ib/verbena/internal/backend"
	"github.com/verbena-ib/verbena/internal/ib"
)

// Transport is a QP's transport service type.
type Transport uint8

// These are the transport services.
const (
	RC Transport = iota // reliable connection
	UC                  // unreliable connection
	UD                  // unreliable datagram
)

// String returns "RC", "UC" or "UD".
func (t Transport) String() string {
	if t > UD {
		return fmt.Sprintf("transport %d", uint8(t))
	}
	return [...]string{"RC", "UC", "UD"}[t]
}

const (
	defaultDepth = 64
	maxInline    = 1 << 16 // far more than any adapter takes
)

// QPConfig describes a queue pair. Only CQ must be set.
type QPConfig struct {
	Transport Transport
	CQ        *CQ  // takes the QP's completions
	RecvCQ    *CQ  // if set, takes those of receives in place of CQ
	SRQ       *SRQ // if set, the QP takes its receive requests from there

	SendDepth, RecvDepth int // the most requests in each queue; 0 means 64, or the limit if lower
	Spans                int // the most spans in one request; 0 means 1
	Inline               int // the most bytes in an inline request

	Port PortNum // 0 means 1
	PKey PKey    // the partition; 0 means the first in the port's table
	QKey QKey    // the key that datagrams to a UD QP must carry
	// Timeout is how long an RC QP waits for an acknowledgement, in each of its 8 tries, if it
	// is connected by Connect or by package cm. With Connect, 0 means 67 ms.
	Timeout time.Duration
}

func (c QPConfig) withDefaults(limits *Limits) QPConfig {
	depth := min(defaultDepth, limits.Depth)
	c.RecvCQ = cmp.Or(c.RecvCQ, c.CQ)
	c.SendDepth = cmp.Or(c.SendDepth, depth)
	c.RecvDepth = cmp.Or(c.RecvDepth, depth)
	c.Spans = cmp.Or(c.Spans, 1)
	c.Port = cmp.Or(c.Port, 1)
	return c
}

// QP is a queue pair: a send queue and a receive queue.
type QP struct {
	o      object
	back   backend.QP
	pd     *PD
	config QPConfig
	num    QPN
	recvs  recvQueue
	groups map[GID]LID // the multicast groups that it is attached to; needs the device's lock

	// These need sendLock, or the device's lock.
	sendLock   sync.Locker
	state      State          // that the QP was last moved to; it may have failed since
	unsignaled int            // how many requests have been posted since the last signalled one
	scratch    []backend.Send // reused, so that posting does not allocate
}

// NewQP creates a queue pair, on which receives can be posted at once. A UD QP is also ready to
// send. An RC or UC QP is in StateInit, and can send once [QP.Connect] or package cm has
// connected it. The QP allows its peer every kind of access, so that the rights of regions and
// windows alone decide.
func (pd *PD) NewQP(c QPConfig) (*QP, error) {
	if pd.isZero() {
		return nil, failed("create QP", backend.ZeroValue("PD"))
	}
	inlineInRange := c.Inline >= 0 && c.Inline <= maxInline
	if c.CQ == nil || c.Transport > UD || !inlineInRange {
		return nil, pd.o.do("create QP", func() error {
			return invalid("it needs a CQ, the transport RC, UC or UD, and a sane Inline")
		})
	}
	d := pd.o.device
	c = c.withDefaults(&d.limits)
	uses := []*object{&pd.o, &c.CQ.o, &c.RecvCQ.o}
	if c.SRQ != nil {
		uses = append(uses, &c.SRQ.o)
	}
	qp := &QP{pd: pd, config: c, sendLock: d.back.NewQueueLock()}
	err := d.create(&qp.o, kindQP, func() (backend.Object, error) { return qp.build(pd) }, uses...)
	return orNil(qp, err)
}

// build creates the QP in the back end, and takes it to its first state.
func (qp *QP) build(pd *PD) (backend.Object, error) {
	d := pd.o.device
	c := &qp.config
	pkeyIndex, err := d.pkeyIndex(c.Port, c.PKey)
	if err != nil {
		return nil, err
	}
	for _, depth := range []int{c.SendDepth, c.RecvDepth} {
		if err := d.checkQueueSize(depth, c.Spans); err != nil {
			return nil, err
		}
	}
	back, num, err := pd.back.NewQP(c.internal(d.eventHandler(Event{QP: qp})))
	if err != nil {
		return nil, err
	}
	qp.back = back
	qp.num = QPN(num)
	qp.o.name = "QP " + num.String()
	qp.recvs = recvQueue{lock: d.back.NewQueueLock(), back: back, maxSpans: c.Spans}
	if err := qp.leaveReset(d, pkeyIndex); err != nil {
		return nil, errors.Join(err, back.Destroy())
	}
	return qpDestroyer{qp: qp}, nil
}

func (c *QPConfig) internal(onEvent ib.EventHandler) backend.QPConfig {
	config := backend.QPConfig{
		Type:    ib.RC + ib.QPType(c.Transport), // both list RC, UC and UD in that order
		SendCQ:  c.CQ.back,
		RecvCQ:  c.RecvCQ.back,
		OnEvent: onEvent,
		Caps: ib.QPCaps{
			SendWRs:  c.SendDepth,
			RecvWRs:  c.RecvDepth,
			SendSGEs: c.Spans,
			RecvSGEs: c.Spans,
			Inline:   c.Inline,
		},
	}
	if c.SRQ != nil {
		config.SRQ = c.SRQ.back
	}
	return config
}

func (d *Device) checkQueueSize(depth, spans int) error {
	depthFits := depth >= 1 && depth <= d.limits.Depth
	spansFit := spans >= 1 && spans <= d.limits.Spans
	if !depthFits || !spansFit {
		return invalid("a queue has from 1 to %d requests (max_qp_wr), of 1 to %d spans (max_sge)",
			d.limits.Depth, d.limits.Spans)
	}
	return nil
}

// pkeyIndex finds a partition in a port's P_Key table, whatever the membership.
func (d *Device) pkeyIndex(num PortNum, key PKey) (uint16, error) {
	if key == 0 {
		return 0, nil
	}
	port, err := d.port(num)
	if err != nil {
		return 0, err
	}
	for i, entry := range port.PKeys {
		if ib.PKey(entry).Partition() == ib.PKey(key).Partition() {
			return uint16(i), nil
		}
	}
	return 0, refuse(syscall.ENOENT, "port %d of %s is not in partition %v", num, d.name, key)
}

// leaveReset takes a new RC or UC QP to Init, and a new UD QP to RTS.
func (qp *QP) leaveReset(d *Device, pkeyIndex uint16) error {
	const always = AttrState | AttrPort | AttrPKeyIndex
	a := Attr{State: StateInit, Port: qp.config.Port, PKeyIndex: pkeyIndex}
	if qp.config.Transport == UD {
		a.QKey = qp.config.QKey
		if err := qp.modify(a, always|AttrQKey); err != nil {
			return err
		}
		return qp.initToRTS(a, 0, 0)
	}
	a.Rights = RemoteWrite
	if qp.config.Transport == RC {
		a.Rights |= RemoteRead
		if d.limits.Atomics {
			a.Rights |= RemoteAtomic
		}
	}
	return qp.modify(a, always|AttrRights)
}

// initToRTS takes the QP through RTR to RTS. The masks name the attributes that each of the
// two transitions sets, beside the state and the send PSN.
func (qp *QP) initToRTS(a Attr, toRTR, toRTS AttrMask) error {
	a.State = StateRTR
	if err := qp.modify(a, AttrState|toRTR); err != nil {
		return err
	}
	a.State = StateRTS
	return qp.modify(a, AttrState|AttrSendPSN|toRTS)
}

// Num returns the QP's number.
func (qp *QP) Num() QPN { return qp.num }

// Device returns the device that the QP is on.
func (qp *QP) Device() *Device { return qp.o.device }

// Config returns the configuration that the QP was created with, with the defaults filled in
// for RecvCQ, the depths, Spans and Port.
func (qp *QP) Config() QPConfig { return qp.config }

// Close detaches the QP from its multicast groups, and destroys it. Its outstanding requests
// never complete, and their buffers may be used again.
func (qp *QP) Close() error {
	if qp.isZero() {
		return failed("close", backend.ZeroValue("QP"))
	}
	return qp.o.close()
}
