package cluster

import (
	"fmt"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
)

// portWaits reports the adapters' ports that have a link and are not active. They all wait for the
// same thing, so they make one wait.
func (c *Cluster) portWaits() []cause.Wait {
	var first *fabric.Port
	count := 0
	for _, p := range c.adapterPorts() {
		if state := p.Settings().State; state != ib.PortInit && state != ib.PortArmed {
			continue
		}
		count++
		if first == nil {
			first = p
		}
	}
	if first == nil {
		return nil
	}
	who := "port " + first.String()
	if count > 1 {
		who += fmt.Sprintf(" (like %d more)", count-1)
	}
	return []cause.Wait{{Who: who, For: "a subnet manager to activate it", Since: first.StateSince()}}
}
