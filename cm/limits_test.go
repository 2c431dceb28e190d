package cm_test

import (
	"testing"

	"github.com/verbena-ib/verbena"
	"github.com/verbena-ib/verbena/verbs"
)

func TestAConnectionFitsBothAdaptersAndThePath(t *testing.T) {
	const description = `
version: 1
hosts:
  - {name: node1, adapters: [{name: hca0}]}
  - {name: node2, adapters: [{name: hca0, limits: {max_qp_rd_atom: 2, atomics: false}}]}
switches: [{name: s}, {name: t, ports: [{}, {mtu: 512}]}]
cables: [[node1/hca0, s/1], [s/2, t/2], [node2/hca0, t/1]]`
	run(t, verbena.Config{Description: description}, func(r *rig) {
		l := r.listen(":7")
		dialled := r.dialInBackground()
		qp := r.newQP(r.server, "hca0", verbs.QPConfig{})
		r.closeLater(must(must(l.Next(r.Context())).Accept(r.Context(), qp, nil)))
		check(<-dialled)
		if a := must(qp.Query()); a.MTU != 512 || a.ReadsIn != 2 {
			r.Errorf("the QP has an MTU of %d, and serves %d reads", a.MTU, a.ReadsIn)
		}
	})
}
