package wire

import "fmt"

// Transport is the transport service: the top three bits of the BTH's opcode.
type Transport uint8

// The transports that Verbena carries.
const (
	RC Transport = 0x00
	UC Transport = 0x20
	UD Transport = 0x60
)

// String returns the service's usual abbreviation.
func (t Transport) String() string {
	switch t {
	case RC:
		return "RC"
	case UC:
		return "UC"
	case UD:
		return "UD"
	}
	return fmt.Sprintf("transport %#x", uint8(t))
}

// Operation is the low five bits of the BTH's opcode. A message that fits one packet is an Only; a
// longer one is a First, any number of Middles, and a Last.
type Operation uint8

// The operations (IBA 9.2.1, with annex A19's atomic write).
const (
	SendFirst Operation = iota
	SendMiddle
	SendLast
	SendLastImm
	SendOnly
	SendOnlyImm
	WriteFirst
	WriteMiddle
	WriteLast
	WriteLastImm
	WriteOnly
	WriteOnlyImm
	ReadRequest
	ReadResponseFirst
	ReadResponseMiddle
	ReadResponseLast
	ReadResponseOnly
	Acknowledge
	AtomicAcknowledge
	CompareSwap
	FetchAdd
	SendLastInv Operation = 0x16
	SendOnlyInv Operation = 0x17
	AtomicWrite Operation = 0x1d
)

// Traits say what an operation is and which headers its packet has, like the masks in the opcode
// table of Linux's rxe driver.
type Traits uint16

// The traits: the place in a message, the kind, and the headers after the BTH.
const (
	Starts Traits = 1 << iota // a First or an Only
	Ends                      // a Last or an Only
	IsSend
	IsWrite
	IsResponse
	HasRETH
	HasAtomicETH
	HasAETH
	HasAtomicAckETH
	HasImm
	HasIETH
	HasPayload

	// Shorthands for the table of operations.
	whole = Starts | Ends
	send  = IsSend | HasPayload
	write = IsWrite | HasPayload
	data  = IsResponse | HasPayload
)

// Has reports whether t has any of the given traits.
func (t Traits) Has(want Traits) bool { return t&want != 0 }

// operations gives each operation's traits. For those that can span packets it
// also gives the first and the last packet's operations; the middle ones always
// have the number after the first's.
var operations = [32]struct {
	traits      Traits
	first, last Operation
}{
	SendFirst:          {send | Starts, SendFirst, SendMiddle},
	SendMiddle:         {send, SendFirst, SendMiddle},
	SendLast:           {send | Ends, SendFirst, SendLast},
	SendLastImm:        {send | Ends | HasImm, SendFirst, SendLastImm},
	SendLastInv:        {send | Ends | HasIETH, SendFirst, SendLastInv},
	SendOnly:           {send | whole, SendFirst, SendLast},
	SendOnlyImm:        {send | whole | HasImm, SendFirst, SendLastImm},
	SendOnlyInv:        {send | whole | HasIETH, SendFirst, SendLastInv},
	WriteFirst:         {write | Starts | HasRETH, WriteFirst, WriteMiddle},
	WriteMiddle:        {write, WriteFirst, WriteMiddle},
	WriteLast:          {write | Ends, WriteFirst, WriteLast},
	WriteLastImm:       {write | Ends | HasImm, WriteFirst, WriteLastImm},
	WriteOnly:          {write | whole | HasRETH, WriteFirst, WriteLast},
	WriteOnlyImm:       {write | whole | HasRETH | HasImm, WriteFirst, WriteLastImm},
	ReadResponseFirst:  {data | Starts | HasAETH, ReadResponseFirst, ReadResponseMiddle},
	ReadResponseMiddle: {data, ReadResponseFirst, ReadResponseMiddle},
	ReadResponseLast:   {data | Ends | HasAETH, ReadResponseFirst, ReadResponseLast},
	ReadResponseOnly:   {data | whole | HasAETH, ReadResponseFirst, ReadResponseLast},
	ReadRequest:        {traits: whole | HasRETH},
	Acknowledge:        {traits: whole | IsResponse | HasAETH},
	AtomicAcknowledge:  {traits: whole | IsResponse | HasAETH | HasAtomicAckETH},
	CompareSwap:        {traits: whole | HasAtomicETH},
	FetchAdd:           {traits: whole | HasAtomicETH},
	AtomicWrite:        {traits: whole | HasRETH | HasPayload},
}

// Traits returns the operation's traits, or none if it is reserved.
func (op Operation) Traits() Traits { return operations[op&operationMask].traits }

// Part returns the operation of one packet when op's payload is split into several. The arguments
// say whether that packet begins the payload, and whether it ends it.
func (op Operation) Part(begins, ends bool) Operation {
	row := &operations[op&operationMask]
	switch {
	case begins && ends:
		return op
	case ends:
		return row.last
	case begins && row.traits.Has(Starts):
		return row.first
	}
	return row.first + 1
}

// Carries reports whether the transport defines the operation.
func (t Transport) Carries(op Operation) bool {
	switch t {
	case RC:
		return op.Traits() != 0
	case UC:
		return op <= WriteOnlyImm
	case UD:
		return op == SendOnly || op == SendOnlyImm
	}
	return false
}

// Join undoes Part: it returns the operation of a run of packets that has op's payload and then next's. It reports
// false if next cannot follow op in one message.
func (op Operation) Join(next Operation) (Operation, bool) {
	row, nextRow := &operations[op&operationMask], &operations[next&operationMask]
	switch {
	case !row.traits.Has(HasPayload) || row.traits.Has(Ends):
		return op, false
	case !nextRow.traits.Has(HasPayload) || nextRow.traits.Has(Starts) || nextRow.first != row.first:
		return op, false
	case !nextRow.traits.Has(Ends):
		return op, true
	case !row.traits.Has(Starts):
		return next, true
	}
	for only, candidate := range &operations {
		if candidate.last == next && candidate.traits.Has(Starts) {
			return Operation(only), true
		}
	}
	return op, false
}
