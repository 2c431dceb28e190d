//go:build linux

package nldev

// This file serves `rdma statistic`. Each port has one set of counters, which all of its QPs share.

import (
	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/ib"
)

// counterModeNone is RDMA_COUNTER_MODE_NONE: no QP is bound to counters of its own.
const counterModeNone = 0

// getStatistics returns the counters of the target's port, or says that its QPs have none of their own.
func getStatistics(t target, dump bool) ([]attrWriter, error) {
	resource, namesResource := t.numbers[attrStatRes]
	_, namesCounter := t.numbers[attrStatCounterID]
	switch {
	case t.device == nil:
		return nil, unix.EINVAL
	case resource == attrResMR:
		return nil, cause.Refuse("get statistics", unix.EOPNOTSUPP, "memory regions have no counters")
	case resource == attrResQP && dump:
		return nil, nil
	case resource == attrResQP && namesCounter:
		return nil, unix.ENOENT
	case dump, t.port == nil:
		return nil, unix.EINVAL
	case resource == attrResQP:
		return []attrWriter{describeCounterMode(t)}, nil
	case namesResource:
		return nil, unix.EINVAL
	}
	values := t.device.Adapter.HWCounters(t.port.Num)
	return listCounters(t, func(e *netlink.AttributeEncoder, c ib.HWCounter) {
		e.Uint64(attrStatHWCounterEntryValue, uint64(values[c]))
	}), nil
}

// getCounterStatus lists the counters that the target's port has. None is optional.
func getCounterStatus(t target) ([]attrWriter, error) {
	if t.port == nil {
		return nil, unix.EINVAL
	}
	return listCounters(t, func(e *netlink.AttributeEncoder, c ib.HWCounter) {
		e.Uint32(attrStatHWCounterIndex, uint32(c))
	}), nil
}

// listCounters returns a message with an entry for each counter, which has its name and what describe adds.
func listCounters(t target, describe func(*netlink.AttributeEncoder, ib.HWCounter)) []attrWriter {
	return []attrWriter{func(e *netlink.AttributeEncoder) {
		putDeviceName(e, t.device)
		e.Uint32(attrPortIndex, uint32(t.port.Num))
		e.Nested(attrStatHWCounters, func(e *netlink.AttributeEncoder) error {
			for c := range ib.NumHWCounters {
				e.Nested(attrStatHWCounterEntry, func(e *netlink.AttributeEncoder) error {
					e.String(attrStatHWCounterEntryName, c.String())
					describe(e, c)
					return nil
				})
			}
			return nil
		})
	}}
}

func describeCounterMode(t target) attrWriter {
	return func(e *netlink.AttributeEncoder) {
		putDeviceName(e, t.device)
		e.Uint32(attrPortIndex, uint32(t.port.Num))
		e.Uint32(attrStatMode, counterModeNone)
	}
}

// changeStatistics refuses to bind QPs to counters, to unbind them, and to turn optional counters on.
func changeStatistics(t target) error {
	if t.port == nil {
		return unix.EINVAL
	}
	return cause.Refuse("change the statistics", unix.EOPNOTSUPP,
		"the QPs of %v share one set of counters, of which none is optional", t.port)
}
