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

type opFacts struct {
	kind       opKind
	wire       wire.Operation // if the message fits one packet
	completion ib.WCOpcode
}

var opTable = [...]opFacts{
	ib.OpWrite:           {sendOrWriteOp, wire.WriteOnly, ib.WCWrite},
	ib.OpWriteImm:        {sendOrWriteOp, wire.WriteOnlyImm, ib.WCWrite},
	ib.OpSend:            {sendOrWriteOp, wire.SendOnly, ib.WCSend},
	ib.OpSendImm:         {sendOrWriteOp, wire.SendOnlyImm, ib.WCSend},
	ib.OpSendInvalidate:  {sendOrWriteOp, wire.SendOnlyInv, ib.WCSend},
	ib.OpRead:            {readOrAtomicOp, wire.ReadRequest, ib.WCRead},
	ib.OpCompareSwap:     {readOrAtomicOp, wire.CompareSwap, ib.WCCompareSwap},
	ib.OpFetchAdd:        {readOrAtomicOp, wire.FetchAdd, ib.WCFetchAdd},
	ib.OpAtomicWrite:     {readOrAtomicOp, wire.AtomicWrite, ib.WCAtomicWrite},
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
