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
	sends       []byte // the rings, as they are mapped
	completions []byte
}

// createQP makes an RC QP and what it needs.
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
	queue := abi.CreateCQ{CQInit: abi.CQInit{Depth: 1, Channel: -1}}
	cq, cqRings, err := invoke[abi.CreateCQResp](&e.device, abi.CmdCreateCQ, queue)
	if err != nil {
		return fmt.Errorf("create a CQ: %w", err)
	}
	pair := abi.CreateQP{QPInit: abi.QPInit{
		PD: pd, SendCQ: cq.Handle, RecvCQ: cq.Handle, Type: uint8(ib.RC), SignalAll: 1,
		Caps: abi.QPCaps{SendWRs: 1, RecvWRs: 1, SendSGEs: 1, RecvSGEs: 1},
	}}
	var qpRings rings
	e.qp, qpRings, err = invoke[abi.CreateQPResp](&e.device, abi.CmdCreateQP, pair)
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

func (e *endpoint) connect(peer *endpoint) error {
	command := abi.ModifyQP{
		Handle: e.qp.Handle,
		Dest:   abi.QPDest{DLID: peer.lid, LocalRoute: abi.LocalRoute{Port: port}},
		QPAttr: abi.QPAttr{Port: port, Access: accessFlags, MTU: ib.MTU1024, DestQP: peer.qp.QPN, Timeout: 14, Retries: 7},
	}
	for _, move := range []struct {
		to   ib.QPState
		mask ib.QPAttrMask
	}{
		{ib.StateInit, ib.AttrPKeyIndex | ib.AttrPort | ib.AttrAccess},
		{ib.StateRTR, ib.AttrPath | ib.AttrMTU | ib.AttrDestQP | ib.AttrRecvPSN | ib.AttrDestRdAtomic | ib.AttrRNRTimer},
		{ib.StateRTS, ib.AttrSendPSN | ib.AttrTimeout | ib.AttrRetries | ib.AttrRNRRetries | ib.AttrRdAtomic},
	} {
		command.State, command.Mask = uint8(move.to), uint32(ib.AttrState|move.mask)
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

// doorbell is struct ib_uverbs_post_send with its header, carrying no requests.
type doorbell struct {
	Command           abi.Command
	InWords, OutWords uint16
	_                 uint64
	QP                abi.Handle
	_                 [3]uint32
}

// producerIndex returns the index of a ring's producer.
func producerIndex(ring []byte) *atomic.Uint32 {
	const offset = 128 // in struct rxe_queue_buf
	return (*atomic.Uint32)(unsafe.Pointer(&ring[offset]))
}

// write writes the buffer to the peer's, as the QP's first request, and waits for its completion.
func (e *endpoint) write(peer *endpoint) error {
	copy(e.sends[rxe.HeaderSize:], abi.Encode(writeWQE{
		Opcode: uint32(ib.OpWrite), RemoteAddr: addressOf(peer.buffer), RKey: peer.mr.RKey, Length: bufferSize,
		SGEs: 1, Addr: addressOf(e.buffer), SGELength: bufferSize, LKey: e.mr.LKey,
	}))
	producerIndex(e.sends).Store(1)
	const postSend = 28
	bell := doorbell{Command: postSend, InWords: uint16(binary.Size(doorbell{}) / 4), OutWords: 1, QP: e.qp.Handle}
	if _, err := unix.Write(e.fd, abi.Encode(bell)); err != nil {
		return fmt.Errorf("ring the doorbell: %w", err)
	}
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
