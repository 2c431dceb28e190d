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
	name       string
	kind       opKind
	wire       wire.Operation // if the message fits one packet
	completion WCOpcode
}

var opTable = [...]opFacts{
	OpWrite:           {"RDMA write", pushOp, wire.WriteOnly, WCWrite},
	OpWriteImm:        {"RDMA write with immediate", pushOp, wire.WriteOnlyImm, WCWrite},
	OpSend:            {"send", pushOp, wire.SendOnly, WCSend},
	OpSendImm:         {"send with immediate", pushOp, wire.SendOnlyImm, WCSend},
	OpSendInvalidate:  {"send with invalidate", pushOp, wire.SendOnlyInv, WCSend},
	OpRead:            {"RDMA read", readOrAtomicOp, wire.ReadRequest, WCRead},
	OpCompareSwap:     {"compare and swap", readOrAtomicOp, wire.CompareSwap, WCCompareSwap},
	OpFetchAdd:        {"fetch and add", readOrAtomicOp, wire.FetchAdd, WCFetchAdd},
	OpAtomicWrite:     {"atomic write", readOrAtomicOp, wire.AtomicWrite, WCAtomicWrite},
	OpLocalInvalidate: {name: "local invalidate", kind: localOp, completion: WCLocalInvalidate},
	OpBind:            {name: "bind", kind: localOp, completion: WCBind},
	OpAtomicWrite + 1: {}, // stands for every higher opcode
}

func (op WROpcode) facts() *opFacts { return &opTable[min(op, OpAtomicWrite+1)] }

func (op WROpcode) IsAtomic() bool { return op == OpCompareSwap || op == OpFetchAdd }

// atomicSize is the size, and the alignment, of an atomic operand.
const atomicSize = 8
