package service

import (
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"testing/synctest"

	"go.uber.org/goleak"

	"github.com/verbena-ib/verbena/internal/backend"
	"github.com/verbena-ib/verbena/internal/backend/embedded"
	"github.com/verbena-ib/verbena/internal/config/fault"
	"github.com/verbena-ib/verbena/internal/config/topology"
	"github.com/verbena-ib/verbena/verbs"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// rig is the default fabric, and one of the ways to reach its service.
type rig struct {
	Service
	t     *testing.T
	local *Local
	back  *embedded.Fabric
}

func newRig(t *testing.T) *rig {
	local := must(Start(t.Context(), Config{Description: must(topology.FatTree(2, 2))}))
	t.Cleanup(func() { local.Close() })
	return &rig{Service: local, t: t, local: local, back: embedded.New(local.Cluster)}
}

// clientOf returns a Client whose connections lead to Serve.
func clientOf(s Service) Client {
	return Client{Dial: func() (io.ReadWriteCloser, error) {
		near, far := net.Pipe()
		go Serve(s, far)
		return near, nil
	}}
}

// onBoth runs a test in simulated time against a Local, and again through a Client.
func onBoth(t *testing.T, test func(*testing.T, *rig)) {
	t.Run("local", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) { test(t, newRig(t)) })
	})
	t.Run("client", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t)
			r.Service = clientOf(r.local)
			test(t, r)
		})
	})
}

func ok(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got the error %v, want one with %q", err, part)
	}
}

func (r *rig) inject(action fault.Action, place string) {
	r.t.Helper()
	ok(r.t, r.Apply(must(fault.Parse(fault.Settings{"do": string(action), "place": place}))))
}

// open opens a host's first adapter until the test ends.
func (r *rig) open(name string) *verbs.Device {
	host := (*verbs.Host)(backend.NewRef(embedded.Host{Fabric: r.back, Name: name}))
	d := must(host.Open("hca0"))
	r.t.Cleanup(func() { d.Close() })
	return d
}

// The bytes that ports count for an empty RDMA write (LRH, BTH, RETH and ICRC), and for its ACK.
const (
	writeBytes = 8 + 12 + 16 + 4
	ackBytes   = 8 + 12 + 4 + 4
)

// connect returns a function that makes an empty RDMA write from node1/hca0 to node2/hca0.
func (r *rig) connect() (write func()) {
	var qps []*verbs.QP
	for _, host := range []string{"node1", "node2"} {
		d := r.open(host)
		qps = append(qps, must(must(d.NewPD()).NewQP(verbs.QPConfig{CQ: must(d.NewCQ(0))})))
	}
	ok(r.t, qps[0].Connect(must(qps[1].Endpoint())), qps[1].Connect(must(qps[0].Endpoint())))
	return func() {
		ok(r.t, qps[0].PostSend(verbs.Send{Op: verbs.OpWrite}))
		must(qps[0].Config().CQ.Next(r.t.Context()))
	}
}

func (r *rig) addCause(text string) {
	net := r.local.Cluster.Net
	net.Do(func() { net.Causes.Addf("%s", text) })
}

func must[V any](v V, err error) V {
	if err != nil {
		panic(err)
	}
	return v
}
