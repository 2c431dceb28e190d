package sm

import "github.com/verbena-ib/verbena/internal/ib"

// FreshHops ranks and measures the plan's switches from scratch, and returns the hops from one to
// another. It returns nothing if there is no plan. The manager must have settled.
func (m *Manager) FreshHops() map[[2]ib.GUID]int {
	hops := map[[2]ib.GUID]int{}
	if m.plan == nil {
		return hops
	}
	m.plan.listLinks(m.plan.rank())
	for guid, sw := range m.plan.byGUID {
		to := *sw
		to.distances = make([]distance, len(sw.distances))
		for _, from := range m.plan.measure(&to, nil)[1:] {
			hops[[2]ib.GUID{from.node.Info.NodeGUID, guid}] = to.distances[from.index].hops()
		}
	}
	return hops
}
