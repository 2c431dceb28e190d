package cluster

import "github.com/verbena-ib/verbena/internal/config/fault"

// prepareCounter is prepare for a fault that sets a counter.
func (c *Cluster) prepareCounter(f fault.Fault) (inject func() error, err error) {
	ports, err := c.Ports(f.Place)
	return func() error {
		for _, p := range ports {
			p.SetCounter(f.Counter.Performance, f.Value)
		}
		return nil
	}, err
}
