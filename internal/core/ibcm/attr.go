package ibcm

import (
	"syscall"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/wire"
)

// Attr returns what takes a connection's QP to Init, RTR or RTS. The PSN that
// this end offers is the one that it expects.
func (c *Conn) Attr(to hca.QPState) (hca.QPAttr, hca.QPAttrMask, error) {
	const op = "get a connection's QP attributes"
	attr, mask := hca.QPAttr{State: to}, hca.AttrState
	reliable := func(m hca.QPAttrMask) hca.QPAttrMask {
		if c.Transport == wire.RC {
			return m
		}
		return 0
	}
	switch {
	case c.state > established || c.state == requesting && to != hca.StateInit:
		return attr, 0, c.refuse(op)
	case to == hca.StateInit:
		mask |= hca.AttrAccess | hca.AttrPKeyIndex | hca.AttrPort
		if attr.Access, attr.PKeyIndex, attr.Port = hca.AccessRemoteWrite, c.Primary.index, c.Primary.Port.Num; c.Local.Resources > 0 {
			attr.Access |= hca.AccessRemoteRead | hca.AccessRemoteAtomic
		}
	case to == hca.StateRTR:
		mask |= hca.AttrPath | hca.AttrMTU | hca.AttrDestQP | hca.AttrRecvPSN | reliable(hca.AttrDestRdAtomic|hca.AttrRNRTimer)
		attr.Path, attr.MTU, attr.DestQP, attr.RecvPSN, attr.DestRdAtomic = c.Primary.peer().Path, c.Primary.MTU.Value, c.Remote.QPN, c.Local.PSN, c.Local.Resources
		if alt := c.Alternate; alt != nil {
			mask, attr.Alt = mask|hca.AttrAltPath, hca.AltPath{Path: alt.peer().Path, PKeyIndex: alt.index, Port: alt.Port.Num, Timeout: hca.AckTimeout(alt.timeout)}
		}
	case to == hca.StateRTS:
		mask |= hca.AttrSendPSN | reliable(hca.AttrTimeout|hca.AttrRetries|hca.AttrRNRRetries|hca.AttrRdAtomic)
		attr.SendPSN, attr.Timeout, attr.Retries = c.Remote.PSN, hca.AckTimeout(c.Primary.timeout), c.Local.Retries
		if attr.RNRRetries, attr.RdAtomic = c.Remote.RNRRetries, c.Local.Depth; c.Alternate != nil {
			mask, attr.Migration = mask|hca.AttrMigration, hca.Rearm
		}
	default:
		return attr, 0, cause.Refuse(op, syscall.EINVAL, "there are none for %v", to)
	}
	return attr, mask, nil
}

// Ready takes a QP from Reset or Init to RTS.
func (c *Conn) Ready(qp *hca.QP) error {
	for _, to := range []hca.QPState{hca.StateInit, hca.StateRTR, hca.StateRTS} {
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
