package ibcm

import (
	"syscall"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

// Attr returns what takes a connection's QP to Init, RTR or RTS. The PSN that
// this end offers is the one that it expects.
func (c *Conn) Attr(to ib.QPState) (ib.QPAttr, ib.QPAttrMask, error) {
	const op = "get a connection's QP attributes"
	attr, mask := ib.QPAttr{State: to}, ib.AttrState
	reliable := func(m ib.QPAttrMask) ib.QPAttrMask {
		if c.Transport == wire.RC {
			return m
		}
		return 0
	}
	switch {
	case c.state > established || c.state == reqSent && to != ib.StateInit:
		return attr, 0, c.refuse(op)
	case to == ib.StateInit:
		mask |= ib.AttrAccess | ib.AttrPKeyIndex | ib.AttrPort
		if attr.Access, attr.PKeyIndex, attr.Port = ib.AccessRemoteWrite, c.Primary.pkeyIndex, c.Primary.Port.Num; c.Local.Resources > 0 {
			attr.Access |= ib.AccessRemoteRead | ib.AccessRemoteAtomic
		}
	case to == ib.StateRTR:
		mask |= ib.AttrPath | ib.AttrMTU | ib.AttrDestQP | ib.AttrRecvPSN | reliable(ib.AttrDestRdAtomic|ib.AttrRNRTimer)
		attr.Path, attr.MTU, attr.DestQP, attr.RecvPSN, attr.DestRdAtomic = c.Primary.peer().Path, c.Primary.MTU.Value, c.Remote.QPN, c.Local.PSN, c.Local.Resources
		if alt := c.Alternate; alt != nil {
			mask, attr.Alt = mask|ib.AttrAltPath, ib.AltPath{Path: alt.peer().Path, PKeyIndex: alt.pkeyIndex, Port: alt.Port.Num, Timeout: ib.AckTimeout(alt.ackTimeout)}
		}
	case to == ib.StateRTS:
		mask |= ib.AttrSendPSN | reliable(ib.AttrTimeout|ib.AttrRetries|ib.AttrRNRRetries|ib.AttrRdAtomic)
		attr.SendPSN, attr.Timeout, attr.Retries = c.Remote.PSN, ib.AckTimeout(c.Primary.ackTimeout), c.Local.Retries
		if attr.RNRRetries, attr.RdAtomic = c.Remote.RNRRetries, c.Local.Depth; c.Alternate != nil {
			mask, attr.Migration = mask|ib.AttrMigration, ib.Rearm
		}
	default:
		return attr, 0, cause.Refuse(op, syscall.EINVAL, "there are none for %v", to)
	}
	return attr, mask, nil
}

// Ready takes a QP from Reset or Init to RTS.
func (c *Conn) Ready(qp *hca.QP) error {
	for _, to := range []ib.QPState{ib.StateInit, ib.StateRTR, ib.StateRTS} {
		attr, mask, err := c.Attr(to)
		if attr.RNRTimer = 1; err == nil { // 10 µs, where rdma_cm's programs get 655 ms
			err = qp.Modify(attr, mask)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
