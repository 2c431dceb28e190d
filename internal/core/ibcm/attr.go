package ibcm

import (
	"syscall"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/wire"
)

// Attr returns what takes a connection's QP to Init, RTR or RTS. The PSN that
// this end offers is the one that it expects.
func (c *Conn) Attr(to hca.State) (hca.Attr, hca.AttrMask, error) {
	const op = "get a connection's QP attributes"
	attr, mask := hca.Attr{State: to}, hca.SetState
	reliable := func(m hca.AttrMask) hca.AttrMask {
		if c.Transport == wire.RC {
			return m
		}
		return 0
	}
	switch {
	case c.state > established || c.state == requesting && to != hca.Init:
		return attr, 0, c.refuse(op)
	case to == hca.Init:
		mask |= hca.SetAccess | hca.SetPKeyIndex | hca.SetPort
		if attr.Access, attr.PKeyIndex, attr.Port = hca.RemoteWrite, c.Primary.index, c.Primary.Port.Num; c.Local.Resources > 0 {
			attr.Access |= hca.RemoteRead | hca.RemoteAtomic
		}
	case to == hca.RTR:
		mask |= hca.SetPath | hca.SetMTU | hca.SetDestQP | hca.SetRecvPSN | reliable(hca.SetDestRdAtomic|hca.SetRNRTimer)
		attr.Path, attr.MTU, attr.DestQP, attr.RecvPSN, attr.DestRdAtomic = c.Primary.peer().Path, c.Primary.MTU.Value, c.Remote.QPN, c.Local.PSN, c.Local.Resources
		if alt := c.Alternate; alt != nil {
			mask, attr.Alt = mask|hca.SetAltPath, hca.AltPath{Path: alt.peer().Path, PKeyIndex: alt.index, Port: alt.Port.Num, Timeout: hca.AckTimeout(alt.timeout)}
		}
	case to == hca.RTS:
		mask |= hca.SetSendPSN | reliable(hca.SetTimeout|hca.SetRetries|hca.SetRNRRetries|hca.SetRdAtomic)
		attr.SendPSN, attr.Timeout, attr.Retries = c.Remote.PSN, hca.AckTimeout(c.Primary.timeout), c.Local.Retries
		if attr.RNRRetries, attr.RdAtomic = c.Remote.RNRRetries, c.Local.Depth; c.Alternate != nil {
			mask, attr.Migration = mask|hca.SetMigration, hca.Rearm
		}
	default:
		return attr, 0, cause.Refuse(op, syscall.EINVAL, "there are none for %v", to)
	}
	return attr, mask, nil
}

// Ready takes a QP from Reset or Init to RTS.
func (c *Conn) Ready(qp *hca.QP) error {
	for _, to := range []hca.State{hca.Init, hca.RTR, hca.RTS} {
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
