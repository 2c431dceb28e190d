//go:build linux

package probe

import (
	"encoding/binary"
	"errors"
	"fmt"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/linux/abi"
	"github.com/verbena-ib/verbena/internal/linux/rxe"
)

const (
	port        = 1
	bufferSize  = 64 << 10
	accessFlags = uint32(ib.AccessLocalWrite | ib.AccessRemoteWrite)
)

// endpoint is one end of the built-in probe's connection.
type endpoint struct {
	device
	lid         ib.LID
	buffer      []byte
	mr          abi.RegMRResp
	qp          abi.CreateQPResp
	sends       []byte // the mapped ring of the send queue
	completions []byte // the mapped ring of the CQ
}

// createQP creates a PD, an MR, a CQ and an RC QP, and maps the queues.
func (e *endpoint) createQP() error {
	portAttr, _, err := invoke[abi.PortAttr](&e.device, abi.CmdQueryPort, abi.QueryPort{Port: port})
	if err != nil {
		return fmt.Errorf("query the port: %w", err)
	}
	e.lid = portAttr.LID
	pd, _, err := invoke[abi.Handle](&e.device, abi.CmdAllocPD, abi.NoArgs{})
	if err != nil {
		return fmt.Errorf("allocate a PD: %w", err)
	}
	e.buffer, err = mapAnonymous(bufferSize)
	if err != nil {
		return err
	}
	start := addressOf(e.buffer)
	region := abi.RegMR{Start: start, Length: bufferSize, IOVA: start, PD: pd, Access: accessFlags}
	e.mr, _, err = invoke[abi.RegMRResp](&e.device, abi.CmdRegMR, region)
	if err != nil {
		return fmt.Errorf("register memory: %w", err)
	}
	createCQ := abi.CreateCQ{CQInit: abi.CQInit{Depth: 1, Channel: -1}}
	cq, cqRings, err := invoke[abi.CreateCQResp](&e.device, abi.CmdCreateCQ, createCQ)
	if err != nil {
		return fmt.Errorf("create a CQ: %w", err)
	}
	createQP := abi.CreateQP{QPInit: abi.QPInit{
		PD: pd, SendCQ: cq.Handle, RecvCQ: cq.Handle, Type: uint8(ib.RC), SignalAll: 1,
		Caps: abi.QPCaps{SendWRs: 1, RecvWRs: 1, SendSGEs: 1, RecvSGEs: 1},
	}}
	var qpRings rings
	e.qp, qpRings, err = invoke[abi.CreateQPResp](&e.device, abi.CmdCreateQP, createQP)
	if err != nil {
		return fmt.Errorf("create a QP: %w", err)
	}
	e.completions, err = e.mapRing(cqRings.First)
	if err != nil {
		return err
	}
	e.sends, err = e.mapRing(qpRings.Second)
	return err
}

// connect takes the QP through INIT and RTR to RTS, with the peer's QP as its destination.
func (e *endpoint) connect(peer *endpoint) error {
	command := abi.ModifyQP{
		Handle: e.qp.Handle,
		Dest:   abi.QPDest{DLID: peer.lid, LocalRoute: abi.LocalRoute{Port: port}},
		QPAttr: abi.QPAttr{
			Port: port, Access: accessFlags, MTU: ib.MTU1024, DestQP: peer.qp.QPN,
			Timeout: 14, Retries: 7, // as in ibv_rc_pingpong
		},
	}
	for _, move := range []struct {
		to   ib.QPState
		mask ib.QPAttrMask
	}{
		{ib.StateInit, ib.AttrPKeyIndex | ib.AttrPort | ib.AttrAccess},
		{ib.StateRTR, ib.AttrPath | ib.AttrMTU | ib.AttrDestQP | ib.AttrRecvPSN |
			ib.AttrDestRdAtomic | ib.AttrRNRTimer},
		{ib.StateRTS, ib.AttrSendPSN | ib.AttrTimeout | ib.AttrRetries | ib.AttrRNRRetries | ib.AttrRdAtomic},
	} {
		command.State = uint8(move.to)
		command.Mask = uint32(ib.AttrState | move.mask)
		if _, _, err := invoke[struct{}](&e.device, abi.CmdModifyQP, command); err != nil {
			return fmt.Errorf("move a QP to %v: %w", move.to, err)
		}
	}
	return nil
}

// writeWQE is struct rxe_send_wqe, for an RDMA write of one SGE.
type writeWQE struct {
	_          [12]byte
	Opcode     uint32
	_          [8]byte
	RemoteAddr ib.Addr
	RKey       ib.Key
	_          [148]byte
	Length     uint32
	_          [8]byte
	SGEs       uint32
	_          [8]byte
	Addr       ib.Addr
	SGELength  uint32
	LKey       ib.Key
}

// doorbell is struct ib_uverbs_post_send with its header. It carries no requests, since they are in
// the ring.
type doorbell struct {
	Command           abi.Command
	InWords, OutWords uint16
	_                 uint64
	QP                abi.Handle
	_                 [3]uint32
}

// producerIndex returns the word of a mapped ring that holds its producer index.
func producerIndex(ring []byte) *atomic.Uint32 {
	const offset = 128 // in struct rxe_queue_buf
	return (*atomic.Uint32)(unsafe.Pointer(&ring[offset]))
}

// write posts an RDMA write of the buffer to the peer's, and waits for its completion. It must be
// the QP's first request.
func (e *endpoint) write(peer *endpoint) error {
	copy(e.sends[rxe.HeaderSize:], abi.Encode(writeWQE{
		Opcode: uint32(ib.OpWrite), Length: bufferSize,
		RemoteAddr: addressOf(peer.buffer), RKey: peer.mr.RKey,
		SGEs: 1, Addr: addressOf(e.buffer), SGELength: bufferSize, LKey: e.mr.LKey,
	}))
	producerIndex(e.sends).Store(1)
	if err := e.ringDoorbell(); err != nil {
		return err
	}
	return e.awaitCompletion()
}

func (e *endpoint) ringDoorbell() error {
	const postSend = 28 // IB_USER_VERBS_CMD_POST_SEND
	const wordSize = 4
	command := doorbell{
		Command:  postSend,
		InWords:  uint16(binary.Size(doorbell{}) / wordSize),
		OutWords: 1,
		QP:       e.qp.Handle,
	}
	if _, err := unix.Write(e.fd, abi.Encode(command)); err != nil {
		return fmt.Errorf("ring the doorbell: %w", err)
	}
	return nil
}

// awaitCompletion polls the CQ for its first completion.
func (e *endpoint) awaitCompletion() error {
	deadline := time.Now().Add(10 * time.Second)
	for producerIndex(e.completions).Load() == 0 {
		if time.Now().After(deadline) {
			return errors.New("a request has not completed in 10 s")
		}
		time.Sleep(100 * time.Microsecond)
	}
	if wc := abi.Decode[rxe.WC](e.completions[rxe.HeaderSize:]); wc.Status != ib.WCSuccess {
		return fmt.Errorf("a request has completed with %q", wc.Status)
	}
	return nil
}
