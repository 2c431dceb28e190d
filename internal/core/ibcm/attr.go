package ibcm

// This file turns what the two ends have agreed on into QP attributes.

import (
	"syscall"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

// Attr returns the attributes that move the connection's QP to Init, RTR or RTS, as Linux's
// ib_cm_init_qp_attr does. Each end receives from the starting PSN that it has offered, and sends
// from its peer's.
func (c *Conn) Attr(to ib.QPState) (ib.QPAttr, ib.QPAttrMask, error) {
	const op = "get a connection's QP attributes"
	attr := ib.QPAttr{State: to}
	if !c.hasAttrFor(to) {
		return attr, 0, c.errState(op)
	}
	var mask ib.QPAttrMask
	switch to {
	case ib.StateInit:
		mask = c.fillInit(&attr)
	case ib.StateRTR:
		mask = c.fillRTR(&attr)
	case ib.StateRTS:
		mask = c.fillRTS(&attr)
	default:
		return attr, 0, cause.Refuse(op, syscall.EINVAL, "there are none for %v", to)
	}
	return attr, mask | ib.AttrState, nil
}

func (c *Conn) hasAttrFor(to ib.QPState) bool {
	if c.state == reqSent { // nothing is known of the peer's QP yet
		return to == ib.StateInit
	}
	return c.state.inHandshake() || c.state == established
}

func (c *Conn) fillInit(attr *ib.QPAttr) ib.QPAttrMask {
	attr.Port = c.Primary.Port.Num
	attr.PKeyIndex = c.Primary.pkeyIndex
	attr.Access = ib.AccessRemoteWrite
	if c.Local.Resources > 0 {
		attr.Access |= ib.AccessRemoteRead | ib.AccessRemoteAtomic
	}
	return ib.AttrPort | ib.AttrPKeyIndex | ib.AttrAccess
}

func (c *Conn) fillRTR(attr *ib.QPAttr) ib.QPAttrMask {
	attr.Path = c.Primary.address()
	attr.MTU = c.Primary.MTU.Value
	attr.DestQP = c.Remote.QPN
	attr.RecvPSN = c.Local.PSN
	attr.DestRdAtomic = c.Local.Resources
	mask := ib.AttrPath | ib.AttrMTU | ib.AttrDestQP | ib.AttrRecvPSN
	if c.Transport == wire.RC {
		mask |= ib.AttrDestRdAtomic | ib.AttrRNRTimer
	}
	if alt := c.Alternate; alt != nil {
		attr.Alt = ib.AltPath{
			Path:      alt.address(),
			PKeyIndex: alt.pkeyIndex,
			Port:      alt.Port.Num,
			Timeout:   ib.AckTimeout(alt.ackTimeout),
		}
		mask |= ib.AttrAltPath
	}
	return mask
}

func (c *Conn) fillRTS(attr *ib.QPAttr) ib.QPAttrMask {
	attr.SendPSN = c.Remote.PSN
	attr.Timeout = ib.AckTimeout(c.Primary.ackTimeout)
	attr.Retries = c.Local.Retries
	attr.RNRRetries = c.Remote.RNRRetries
	attr.RdAtomic = c.Local.Depth
	mask := ib.AttrSendPSN
	if c.Transport == wire.RC {
		mask |= ib.AttrTimeout | ib.AttrRetries | ib.AttrRNRRetries | ib.AttrRdAtomic
	}
	if c.Alternate != nil {
		attr.Migration = ib.Rearm
		mask |= ib.AttrMigration
	}
	return mask
}

// MoveToRTS moves a QP from Reset or Init through RTR to RTS, with the connection's attributes.
func (c *Conn) MoveToRTS(qp *hca.QP) error {
	// This RNR NAK timer is 10 µs. rdma_cm's programs keep Attr's 0, which is 655 ms.
	const shortestRNRTimer = 1
	for _, to := range []ib.QPState{ib.StateInit, ib.StateRTR, ib.StateRTS} {
		attr, mask, err := c.Attr(to)
		if err != nil {
			return err
		}
		attr.RNRTimer = shortestRNRTimer
		if err := qp.Modify(attr, mask); err != nil {
			return err
		}
	}
	return nil
}
