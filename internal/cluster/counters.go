package cluster

import (
	"fmt"

	"github.com/verbena-ib/verbena/internal/config/fault"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
)

// prepareCounter is prepare for a fault that sets a counter.
func (c *Cluster) prepareCounter(f fault.Fault) (inject func() error, err error) {
	ports, err := c.Ports(f.Place)
	if err == nil && f.Counter.IsHardware {
		return c.prepareHWCounter(ports, f)
	}
	return func() error {
		for _, p := range ports {
			if f.Counter.IsBySL {
				p.SetDataBySL(f.Counter.Direction, f.Counter.SL, f.Value)
			} else {
				p.SetCounter(f.Counter.Performance, f.Value)
			}
		}
		return nil
	}, err
}

// prepareHWCounter is prepareCounter for one of hw_counters.
func (c *Cluster) prepareHWCounter(ports []*fabric.Port, f fault.Fault) (inject func() error, _ error) {
	slots := make([]slot, len(ports))
	for i, p := range ports {
		if !c.isAdapterPort(p) {
			return nil, fmt.Errorf("only adapters have %v, and %s is not one", f.Counter.Hardware, p.Node.Name)
		}
		slots[i] = c.slotOf(p)
	}
	return func() error {
		for _, s := range slots {
			if s.device() == nil {
				return fmt.Errorf("%v has been removed, and its counters with it", s.adapter.Node)
			}
		}
		for i, s := range slots {
			s.adapter.SetHWCounter(ports[i].Num, f.Counter.Hardware, uint32(f.Value))
		}
		return nil
	}, nil
}
