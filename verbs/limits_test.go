package verbs_test

import (
	"syscall"
	"testing"

	"github.com/verbena-ib/verbena"
	"github.com/verbena-ib/verbena/verbs"
)

// smallAdapter has a host whose adapter's limits are below this package's defaults.
const smallAdapter = `
version: 1
hosts:
  - {name: large, adapters: [{name: x}]}
  - name: small
    adapters:
      - name: x
        mtu: 512
        limits:
          {max_qp_wr: 8, max_sge: 2, max_cqe: 16, max_srq_wr: 20, max_srq_sge: 3, max_inline_data: 10,
           max_qp_rd_atom: 2, max_qp: 1, max_mw: 0, atomics: false}
cables: [[large/x, small/x]]`

// newUnlikePair connects the hosts of smallAdapter, with defaults for all sizes.
func newUnlikePair(t *testing.T) (large, small *node) {
	fabric := verbena.New(t, verbena.Config{Description: smallAdapter})
	newNode := func(host string) *node {
		n := &node{device: must(fabric.Host(host).Open(""))}
		t.Cleanup(func() { check(n.device.Close()) })
		n.pd = must(n.device.NewPD())
		n.cq = must(n.device.NewCQ(0))
		n.region = must(n.pd.Register(make([]byte, memorySize), allRights))
		n.qp = must(n.pd.NewQP(verbs.QPConfig{CQ: n.cq}))
		return n
	}
	large = newNode("large")
	small = newNode("small")
	connect(large.qp, small.qp)
	return large, small
}

func TestDefaultsFitASmallAdapter(t *testing.T) {
	large, small := newUnlikePair(t)
	limits := verbs.Limits{
		Ports: 1, Depth: 8, Completions: 16, Spans: 2, Reads: 2, SRQDepth: 20, SRQSpans: 3,
	}
	if got := small.device.Limits(); got != limits {
		t.Errorf("the limits are %+v, want %+v", got, limits)
	}
	if got := must(large.device.Port(1)).MTU; got != 512 {
		t.Errorf("the link's MTU is %d", got)
	}
	check(errOf(small.pd.NewSRQ(verbs.SRQConfig{Spans: 3})))

	write := large.writeTo(small)
	write.Spans = large.spans(0, memorySize)
	check(large.qp.PostSend(write))
	if got := large.pollAll(); len(got) != 1 || got[0].Status != verbs.Success {
		t.Errorf("a write of several packets completes as %v", got)
	}
}

func TestASmallAdapterNamesItsLimits(t *testing.T) {
	_, small := newUnlikePair(t)
	newQP := func(c verbs.QPConfig) error {
		c.CQ = small.cq
		return errOf(small.pd.NewQP(c))
	}
	want(t, newQP(verbs.QPConfig{}), syscall.ENOMEM, "limit of 1 (max_qp)")
	check(small.qp.Close())
	want(t, newQP(verbs.QPConfig{SendDepth: 9}), syscall.EINVAL, "8 requests (max_qp_wr)")
	want(t, newQP(verbs.QPConfig{Spans: 3}), syscall.EINVAL, "2 spans (max_sge)")
	want(t, newQP(verbs.QPConfig{Inline: 11}), syscall.EINVAL, "max_inline_data of small/x")
	want(t, errOf(small.device.NewCQ(17)), syscall.EINVAL, "16 (max_cqe)")
	want(t, errOf(small.pd.NewSRQ(verbs.SRQConfig{Depth: 21})), syscall.EINVAL, "(max_srq_wr)")
	want(t, errOf(small.pd.NewWindow()), syscall.EOPNOTSUPP, "max_mw is 0")
}
