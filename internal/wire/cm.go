package wire

import (
	"fmt"

	"github.com/verbena-ib/verbena/internal/ib"
)

// CMVersion is the class version of communication management (IBA 12.6).
const CMVersion = 2

// The messages of communication management. A connection is made by REQ, REP and RTU, and ended by
// DREQ and DREP.
const (
	AttrREQ     Attribute = 0x10 + iota // request for communication
	AttrMRA                             // message receipt acknowledgement
	AttrREJ                             // reject
	AttrREP                             // reply
	AttrRTU                             // ready to use
	AttrDREQ                            // disconnection request
	AttrDREP                            // disconnection reply
	AttrSIDRREQ                         // service ID resolution request
	AttrSIDRREP                         // service ID resolution reply
)

// NewConnectionMAD returns a message of communication management.
func NewConnectionMAD(attr Attribute, id TID, modifier uint32, message Record) *MAD {
	m := NewMAD(ClassCM, MethodSend, attr, modifier)
	m[classVersionAt] = CMVersion
	m.SetTID(id)
	Pack(m[MADHeaderSize:], message)
	return m
}

// CommID is a communication ID, by which one end identifies a connection.
type CommID uint32

// CommIDs starts most CM messages: the sender's communication ID, and the receiver's.
type CommIDs struct{ Local, Remote CommID }

func (m *CommIDs) layout(c *coder) {
	field(c, &m.Local, 32)
	field(c, &m.Remote, 32)
}

// RequestedPath is the primary or the alternate path of a REQ, as seen from its sender.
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
	c.flag(new(p.SLID != 0 && p.HopLimit <= 1)) // Subnet Local
	c.reserved(3)
	field(c, &p.AckTimeout, 5)
	c.reserved(3)
}

// Offer holds the fields that a REQ and a REP share, in which each end describes its QP.
type Offer struct {
	QPN         ib.QPN
	QKey        ib.QKey
	PSN         ib.PSN // Starting PSN
	Resources   uint8  // Responder Resources: the RDMA reads and atomics that it accepts at once
	Depth       uint8  // Initiator Depth: those that it issues at once
	RNRRetries  uint8
	FlowControl bool // End-to-End Flow Control
	SRQ         bool
	Vendor      uint32  // the vendor of the ECE options in the MAD's attribute modifier
	Adapter     ib.GUID // Local CA GUID
}

// REQ is a request for communication, with which the active side starts a connection.
type REQ struct {
	ID      CommID
	Service ib.ServiceID
	Offer
	RemoteResponse, LocalResponse ib.Timeout // each side's CM Response Timeout
	Transport                     Transport
	Retries                       uint8 // Retry Count, for the QPs
	CMRetries                     uint8 // Max CM Retries, for these messages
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

// REP is the reply to a REQ, with which the passive side accepts the connection.
type REP struct {
	CommIDs
	Offer
	AckDelay ib.Timeout // Target ACK Delay
	Failover uint8      // Failover Accepted: 0 accepts the alternate path
	Private  [196]byte
}

func (m *REP) layout(c *coder) {
	// The vendor's three bytes lie apart, in bytes that were once reserved.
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

// The values of the fields Message MRAed and Message REJected.
const (
	AnswersREQ Answered = iota
	AnswersREP
	AnswersOther
)

// MRA is a message receipt acknowledgement: a REQ or a REP has arrived, and its answer will take
// longer than the sender would wait.
type MRA struct {
	CommIDs
	Answers Answered
	Time    ib.Timeout // Service Timeout
}

func (m *MRA) layout(c *coder) {
	m.CommIDs.layout(c)
	field(c, &m.Answers, 2)
	c.reserved(6)
	field(c, &m.Time, 5)
	c.reserved(3)
}

// RejectReason is the code by which a REJ says why it rejects a connection.
type RejectReason uint16

// The reasons that Verbena's CM gives.
const (
	RejectTimeout       RejectReason = 4
	RejectBadID         RejectReason = 6
	RejectNoListener    RejectReason = 8
	RejectBadTransport  RejectReason = 9
	RejectStale         RejectReason = 10
	RejectBadGID        RejectReason = 12
	RejectBadAltGID     RejectReason = 18
	RejectBadMTU        RejectReason = 26
	RejectByConsumer    RejectReason = 28
	RejectVendorOptions RejectReason = 35
)

// String explains the reason in words.
func (r RejectReason) String() string {
	switch r {
	case RejectTimeout:
		return "the peer gave up"
	case RejectBadID:
		return "the peer does not know the connection"
	case RejectNoListener:
		return "nobody listens there"
	case RejectBadTransport:
		return "the transport is not supported"
	case RejectStale:
		return "the QP is still in another connection"
	case RejectBadGID:
		return "the path is not to that port"
	case RejectBadAltGID:
		return "the alternate path is not to that adapter"
	case RejectBadMTU:
		return "the MTU is wrong"
	case RejectByConsumer:
		return "the program refused"
	default:
		return fmt.Sprintf("reason %d", uint16(r))
	}
}

// REJ rejects a connection.
type REJ struct {
	CommIDs
	Answers Answered
	Reason  RejectReason
	Adapter ib.GUID // the sender's, with RejectTimeout
	Private [148]byte
}

func (m *REJ) layout(c *coder) {
	var ariLength uint64 // of the Additional Reject Information
	if m.Reason == RejectTimeout {
		ariLength = 8
	}
	m.CommIDs.layout(c)
	field(c, &m.Answers, 2)
	c.reserved(6)
	c.number(ariLength, 7)
	c.reserved(1)
	field(c, &m.Reason, 16)
	field(c, &m.Adapter, 64)
	c.bytes(make([]byte, 64)) // the rest of the ARI
	c.bytes(m.Private[:])
}

// DREQ is a disconnection request. An RTU and a DREP need no type: they are just CommIDs.
type DREQ struct {
	CommIDs
	QPN ib.QPN // the receiver's
}

func (m *DREQ) layout(c *coder) {
	m.CommIDs.layout(c)
	field(c, &m.QPN, 24)
	c.reserved(8)
}

// SIDRREQ is a service ID resolution request, which asks for the UD QP that provides a service.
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

// The statuses of a SIDR_REP.
const (
	SIDRFound SIDRStatus = iota
	SIDRUnsupported
	SIDRRejected
)

// SIDRREP is the reply to a SIDRREQ, with the service's QP number and Q_Key.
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
	c.bytes(make([]byte, 72)) // Additional Information
	c.bytes(m.Private[:])
}
