package wire

import (
	"fmt"

	"github.com/verbena-ib/verbena/internal/ib"
)

// ConnectionVersion is the class version of communication management (IBA 12.6).
const ConnectionVersion = 2

// The messages of communication management.
const (
	AttrREQ Attribute = 0x10 + iota
	AttrMRA
	AttrREJ
	AttrREP
	AttrRTU
	AttrDREQ
	AttrDREP
	AttrSIDRREQ
	AttrSIDRREP
)

// NewConnectionMAD returns a message of communication management.
func NewConnectionMAD(attr Attribute, id TID, modifier uint32, message Record) *MAD {
	m := NewMAD(ClassConnection, MethodSend, attr, modifier)
	m[2] = ConnectionVersion
	m.SetTID(id)
	Pack(m[MADHeaderSize:], message)
	return m
}

// CommID is one end's name for a connection.
type CommID uint32

// CommIDs starts most messages: the sender's name, and the receiver's.
type CommIDs struct{ Local, Remote CommID }

func (m *CommIDs) layout(c *coder) {
	field(c, &m.Local, 32)
	field(c, &m.Remote, 32)
}

// RequestedPath is a path as a REQ has it, seen from its sender.
type RequestedPath struct {
	SLID, DLID             ib.LID
	SGID, DGID             ib.GID
	FlowLabel              uint32
	Rate                   ib.RateCode
	TrafficClass, HopLimit uint8
	SL                     ib.SL
	AckTimeout             ib.Timeout
}

func (p *RequestedPath) layout(c *coder) {
	field(c, &p.SLID, 16)
	field(c, &p.DLID, 16)
	c.bytes(p.SGID[:])
	c.bytes(p.DGID[:])
	field(c, &p.FlowLabel, 20)
	c.reserved(6)
	field(c, &p.Rate, 6)
	field(c, &p.TrafficClass, 8)
	field(c, &p.HopLimit, 8)
	field(c, &p.SL, 4)
	c.flag(new(p.SLID != 0 && p.HopLimit <= 1)) // within the subnet
	c.reserved(3)
	field(c, &p.AckTimeout, 5)
	c.reserved(3)
}

// Offer is what each end says of its QP. Its resources and depth are for RDMA reads and atomics.
type Offer struct {
	QPN              ib.QPN
	QKey             ib.QKey
	PSN              ib.PSN
	Resources, Depth uint8
	RNRRetries       uint8
	FlowControl, SRQ bool
	Vendor           uint32 // of the options in the MAD's modifier
	Adapter          ib.GUID
}

// REQ asks for a connection.
type REQ struct {
	ID      CommID
	Service ib.ServiceID
	Offer
	RemoteResponse, LocalResponse ib.Timeout
	Transport                     Transport
	Retries, CMRetries            uint8
	PKey                          ib.PKey
	MTU                           ib.MTU
	Primary, Alternate            RequestedPath
	Private                       [92]byte
}

func (m *REQ) layout(c *coder) {
	field(c, &m.ID, 32)
	c.reserved(8)
	field(c, &m.Vendor, 24)
	field(c, &m.Service, 64)
	field(c, &m.Adapter, 64)
	c.reserved(32)
	field(c, &m.QKey, 32)
	field(c, &m.QPN, 24)
	field(c, &m.Resources, 8)
	c.reserved(24) // there are no end-to-end contexts
	field(c, &m.Depth, 8)
	c.reserved(24)
	field(c, &m.RemoteResponse, 5)
	m.Transport = Transport(c.number(uint64(m.Transport>>5), 2) << 5) // as in a packet's opcode
	c.flag(&m.FlowControl)
	field(c, &m.PSN, 24)
	field(c, &m.LocalResponse, 5)
	field(c, &m.Retries, 3)
	field(c, &m.PKey, 16)
	field(c, &m.MTU, 4)
	c.reserved(1)
	field(c, &m.RNRRetries, 3)
	field(c, &m.CMRetries, 4)
	c.flag(&m.SRQ)
	c.reserved(3)
	m.Primary.layout(c)
	m.Alternate.layout(c)
	c.bytes(m.Private[:])
}

// REP accepts a connection.
type REP struct {
	CommIDs
	Offer
	AckDelay ib.Timeout
	Failover uint8 // 0 accepts the alternate path
	Private  [196]byte
}

func (m *REP) layout(c *coder) {
	vendor := [3]uint8{uint8(m.Vendor >> 16), uint8(m.Vendor >> 8), uint8(m.Vendor)}
	m.CommIDs.layout(c)
	field(c, &m.QKey, 32)
	field(c, &m.QPN, 24)
	field(c, &vendor[0], 8)
	c.reserved(24)
	field(c, &vendor[1], 8)
	field(c, &m.PSN, 24)
	field(c, &vendor[2], 8)
	field(c, &m.Resources, 8)
	field(c, &m.Depth, 8)
	field(c, &m.AckDelay, 5)
	field(c, &m.Failover, 2)
	c.flag(&m.FlowControl)
	field(c, &m.RNRRetries, 3)
	c.flag(&m.SRQ)
	c.reserved(4)
	field(c, &m.Adapter, 64)
	c.bytes(m.Private[:])
	m.Vendor = uint32(vendor[0])<<16 | uint32(vendor[1])<<8 | uint32(vendor[2])
}

// Answered says which message an MRA or a REJ is about.
type Answered uint8

// The messages.
const (
	AnswersREQ Answered = iota
	AnswersREP
	AnswersOther
)

// MRA asks for more time.
type MRA struct {
	CommIDs
	Answers Answered
	Time    ib.Timeout
}

func (m *MRA) layout(c *coder) {
	m.CommIDs.layout(c)
	field(c, &m.Answers, 2)
	c.reserved(6)
	field(c, &m.Time, 5)
	c.reserved(3)
}

// Reason says why a connection is rejected.
type Reason uint16

// The reasons that are given here.
const (
	RejectTimeout       Reason = 4
	RejectBadID         Reason = 6
	RejectNoListener    Reason = 8
	RejectBadTransport  Reason = 9
	RejectStale         Reason = 10
	RejectBadGID        Reason = 12
	RejectBadAltGID     Reason = 18
	RejectBadMTU        Reason = 26
	RejectByConsumer    Reason = 28
	RejectVendorOptions Reason = 35
)

func (r Reason) String() string {
	if text, ok := map[Reason]string{
		RejectTimeout: "the peer gave up", RejectBadID: "the peer does not know the connection", RejectNoListener: "nobody listens there",
		RejectBadTransport: "the transport is not supported", RejectStale: "the QP is still in another connection",
		RejectBadGID: "the path is not to that port", RejectBadAltGID: "the alternate path is not to that adapter",
		RejectBadMTU: "the MTU is wrong", RejectByConsumer: "the program refused",
	}[r]; ok {
		return text
	}
	return fmt.Sprintf("reason %d", uint16(r))
}

// REJ rejects a connection.
type REJ struct {
	CommIDs
	Answers Answered
	Reason  Reason
	Adapter ib.GUID // the sender's, with RejectTimeout
	Private [148]byte
}

func (m *REJ) layout(c *coder) {
	var details uint64
	if m.Reason == RejectTimeout {
		details = 8
	}
	m.CommIDs.layout(c)
	field(c, &m.Answers, 2)
	c.reserved(6)
	c.number(details, 7)
	c.reserved(1)
	field(c, &m.Reason, 16)
	field(c, &m.Adapter, 64)
	c.bytes(make([]byte, 64))
	c.bytes(m.Private[:])
}

// DREQ asks to disconnect. An RTU and a DREP are just CommIDs.
type DREQ struct {
	CommIDs
	QPN ib.QPN // the receiver's
}

func (m *DREQ) layout(c *coder) {
	m.CommIDs.layout(c)
	field(c, &m.QPN, 24)
	c.reserved(8)
}

// SIDRREQ asks which datagram QP gives a service.
type SIDRREQ struct {
	ID      CommID
	PKey    ib.PKey
	Service ib.ServiceID
	Private [216]byte
}

func (m *SIDRREQ) layout(c *coder) {
	field(c, &m.ID, 32)
	field(c, &m.PKey, 16)
	c.reserved(16)
	field(c, &m.Service, 64)
	c.bytes(m.Private[:])
}

// SIDRStatus is the outcome of a SIDRREQ.
type SIDRStatus uint8

// The outcomes.
const (
	SIDRFound SIDRStatus = iota
	SIDRUnsupported
	SIDRRejected
)

// SIDRREP answers a SIDRREQ.
type SIDRREP struct {
	ID      CommID
	Status  SIDRStatus
	QPN     ib.QPN
	Service ib.ServiceID
	QKey    ib.QKey
	Private [136]byte
}

func (m *SIDRREP) layout(c *coder) {
	field(c, &m.ID, 32)
	field(c, &m.Status, 8)
	c.reserved(24)
	field(c, &m.QPN, 24)
	c.reserved(8)
	field(c, &m.Service, 64)
	field(c, &m.QKey, 32)
	c.bytes(make([]byte, 72))
	c.bytes(m.Private[:])
}
