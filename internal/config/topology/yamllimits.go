package topology

// This file reads a YAML file's MTUs, and the limits of its adapters.

import (
	"strconv"

	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/ib"
)

// LimitKey is a key under "limits", and the field of an ib.Limits that it sets. Either Number or
// Feature is nil.
type LimitKey struct {
	Name    string
	Number  *int
	Least   int // the lowest value of Number
	Feature *bool
}

// LimitKeys returns the keys for the fields of l. Those of numbers are named as in libibverbs.
func LimitKeys(l *ib.Limits) []LimitKey {
	return []LimitKey{
		{Name: "max_inline_data", Number: &l.Inline},
		{Name: "max_sge", Number: &l.SGEs, Least: 1},
		{Name: "max_srq_sge", Number: &l.SRQSGEs, Least: 1},
		{Name: "max_qp_wr", Number: &l.WRs, Least: 1},
		{Name: "max_srq_wr", Number: &l.SRQWRs, Least: 1},
		{Name: "max_cqe", Number: &l.CQEs, Least: 1},
		{Name: "max_qp_init_rd_atom", Number: &l.RdAtomic},
		{Name: "max_qp_rd_atom", Number: &l.DestRdAtomic},
		{Name: "max_qp", Number: &l.QPs, Least: 1},
		{Name: "max_cq", Number: &l.CQs, Least: 1},
		{Name: "max_pd", Number: &l.PDs, Least: 1},
		{Name: "max_mr", Number: &l.MRs, Least: 1},
		{Name: "max_srq", Number: &l.SRQs},
		{Name: "max_mw", Number: &l.MWs},
		{Name: "max_ah", Number: &l.AHs},
		{Name: "atomics", Feature: &l.Atomics},
		{Name: "on_demand_paging", Feature: &l.OnDemand},
	}
}

// limitsOr reads a mapping of limits. Those that it does not give are the inherited ones.
func (p *yamlParser) limitsOr(n value, inherited ib.Limits) ib.Limits {
	if n.isNull() {
		return inherited
	}
	limits := inherited
	keys := LimitKeys(&limits)
	var names []string
	for _, key := range keys {
		names = append(names, key.Name)
	}
	f := p.fields(n, "limits", names...)
	largest := LimitKeys(new(hca.FullLimits()))
	for i, key := range keys {
		switch given := f[key.Name]; {
		case given.isNull():
		case key.Feature != nil:
			*key.Feature = p.boolean(given, key.Name, *key.Feature)
		default:
			*key.Number = p.count(given, key.Name, key.Least, *largest[i].Number)
		}
	}
	return limits
}

// mtuOr reads an MTU in bytes, or returns the inherited one if none is given.
func (p *yamlParser) mtuOr(n value, inherited ib.MTU) ib.MTU {
	if n.isNull() {
		return inherited
	}
	text := p.text(n, "mtu")
	for mtu := ib.MTU256; mtu <= ib.MTU4096; mtu++ {
		if text == strconv.Itoa(mtu.Bytes()) {
			return mtu
		}
	}
	p.failf(n, "mtu must be 256, 512, 1024, 2048 or 4096, not %q", text)
	return inherited
}
