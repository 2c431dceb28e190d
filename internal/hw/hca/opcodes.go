package hca

import (
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

// opKind groups the opcodes by how the requester treats them.
type opKind uint8

const (
	unknownOp      opKind = iota
	sendOrWriteOp         // data flows to the responder, and an ACK may come back
	readOrAtomicOp        // only a response of its own completes it
	localOp               // nothing is sent
)

// opFacts is what the transport needs to know of a work request's opcode.
type opFacts struct {
	kind       opKind
	wire       wire.Operation // if the message fits one packet
	completion ib.WCOpcode
}

var opTable = [...]opFacts{
	ib.OpWrite:           {kind: sendOrWriteOp, wire: wire.WriteOnly, completion: ib.WCWrite},
	ib.OpWriteImm:        {kind: sendOrWriteOp, wire: wire.WriteOnlyImm, completion: ib.WCWrite},
	ib.OpSend:            {kind: sendOrWriteOp, wire: wire.SendOnly, completion: ib.WCSend},
	ib.OpSendImm:         {kind: sendOrWriteOp, wire: wire.SendOnlyImm, completion: ib.WCSend},
	ib.OpSendInvalidate:  {kind: sendOrWriteOp, wire: wire.SendOnlyInv, completion: ib.WCSend},
	ib.OpRead:            {kind: readOrAtomicOp, wire: wire.ReadRequest, completion: ib.WCRead},
	ib.OpCompareSwap:     {kind: readOrAtomicOp, wire: wire.CompareSwap, completion: ib.WCCompareSwap},
	ib.OpFetchAdd:        {kind: readOrAtomicOp, wire: wire.FetchAdd, completion: ib.WCFetchAdd},
	ib.OpAtomicWrite:     {kind: readOrAtomicOp, wire: wire.AtomicWrite, completion: ib.WCAtomicWrite},
	ib.OpLocalInvalidate: {kind: localOp, completion: ib.WCLocalInvalidate},
	ib.OpBind:            {kind: localOp, completion: ib.WCBind},
	ib.OpAtomicWrite + 1: {}, // stands for every higher opcode
}

func factsOf(op ib.WROpcode) *opFacts { return &opTable[min(op, ib.OpAtomicWrite+1)] }

// supportedBy reports whether a QP of the transport can carry out the opcode.
func (f *opFacts) supportedBy(transport wire.Transport) bool {
	switch f.kind {
	case unknownOp:
		return false
	case localOp:
		return transport != wire.UD
	default:
		return transport.Carries(f.wire)
	}
}

// storesResult reports whether a request's SGEs take what the responder sends back. For all other
// requests they hold what is sent.
func storesResult(op ib.WROpcode) bool {
	return op == ib.OpRead || op == ib.OpCompareSwap || op == ib.OpFetchAdd
}

// atomicSize is the size, and the alignment, of an atomic operand.
const atomicSize = 8
