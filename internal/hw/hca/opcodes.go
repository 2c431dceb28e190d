package hca

import "github.com/verbena-ib/verbena/internal/wire"

// opKind groups the opcodes by how the requester treats them.
type opKind uint8

const (
	unknownOp      opKind = iota
	pushOp                // data flows to the responder, and an ACK may come back
	readOrAtomicOp        // only a response of its own completes it
	localOp               // nothing is sent
)

type opFacts struct {
	kind       opKind
	wire       wire.Operation // if the message fits one packet
	completion WCOpcode
}

var opTable = [...]opFacts{
	OpWrite:           {pushOp, wire.WriteOnly, WCWrite},
	OpWriteImm:        {pushOp, wire.WriteOnlyImm, WCWrite},
	OpSend:            {pushOp, wire.SendOnly, WCSend},
	OpSendImm:         {pushOp, wire.SendOnlyImm, WCSend},
	OpSendInvalidate:  {pushOp, wire.SendOnlyInv, WCSend},
	OpRead:            {readOrAtomicOp, wire.ReadRequest, WCRead},
	OpCompareSwap:     {readOrAtomicOp, wire.CompareSwap, WCCompareSwap},
	OpFetchAdd:        {readOrAtomicOp, wire.FetchAdd, WCFetchAdd},
	OpAtomicWrite:     {readOrAtomicOp, wire.AtomicWrite, WCAtomicWrite},
	OpLocalInvalidate: {kind: localOp, completion: WCLocalInvalidate},
	OpBind:            {kind: localOp, completion: WCBind},
	OpAtomicWrite + 1: {}, // stands for every higher opcode
}

func factsOf(op WROpcode) *opFacts { return &opTable[min(op, OpAtomicWrite+1)] }

// atomicSize is the size, and the alignment, of an atomic operand.
const atomicSize = 8
