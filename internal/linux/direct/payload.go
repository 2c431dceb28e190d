//go:build linux

package direct

// This file puts a small send's bytes into its receive buffer, where the library cannot. See
// "Payloads" in docs/direct-path.md.

import (
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/linux/procmem"
	"github.com/verbena-ib/verbena/internal/linux/rxe"
)

// deliverFromJournal delivers the payload of a receive completion that the engine adds in the place
// of a grant's owner. If the buffer cannot be written, the completion says so.
func (g *grant) deliverFromJournal(cqe *rxe.CQE, wc *ib.WC) {
	payload := cqe.Payload[:min(cqe.WC.PayloadLength, rxe.MaxPayload)]
	if len(payload) == 0 {
		return
	}
	if err := g.peer.process.Write(payload, cqe.Buffer); err != nil {
		wc.Status = ib.WCLocalProtectionErr
		g.peer.failReceiver(g.hw.To.Num(), err)
	}
}

// deliver serves attachDeliver.
func (d *Device) deliver(caller procmem.Thread, a *Attachment) error {
	payload := make([]byte, min(a.Length, rxe.MaxPayload))
	if err := caller.Read(payload, a.Payload); err != nil {
		return unix.EFAULT
	}
	if err := d.process.Write(payload, a.Buffer); err != nil {
		d.failReceiver(a.QPN, err)
		return unix.EFAULT
	}
	return nil
}

// refusePayloads serves attachRefusePayloads.
func (d *Device) refusePayloads() {
	d.refusesPayloads = true
	for g := range d.grants {
		g.hw.Revoke()
	}
}

// failReceiver puts one of the device's QPs in the error state, if it still exists, for a receive
// buffer that could not be written.
func (d *Device) failReceiver(number ib.QPN, err error) {
	for hw, qp := range d.manager.qps {
		if qp.device == d && hw.Num() == number {
			hw.FailReceive(fmt.Errorf("its buffer could not be written: %w", err))
		}
	}
}
