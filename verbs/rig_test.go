package verbs_test

// The tests here check this package's own contract, on an embedded fabric. What must be the same
// on both back ends is in internal/testing/conformance.

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/verbena-ib/verbena"
	"github.com/verbena-ib/verbena/verbs"
)

const (
	memorySize = 4096
	allRights  = verbs.LocalWrite | verbs.RemoteWrite | verbs.RemoteRead | verbs.RemoteAtomic | verbs.BindWindows
)

// want checks that an error is a *verbs.Error that matches kind, with some words in its text.
func want(t *testing.T, err, kind error, words string) {
	t.Helper()
	_, typed := errors.AsType[*verbs.Error](err)
	if !typed || !errors.Is(err, kind) || !strings.Contains(err.Error(), words) {
		t.Errorf("got the error %v; want %v with %q", err, kind, words)
	}
}

func errOf[T any](_ T, err error) error { return err }

// node is a QP, with one of each object that it needs, on the first adapter of a host.
type node struct {
	ctx    context.Context
	fabric *verbena.Fabric
	device *verbs.Device
	pd     *verbs.PD
	cq     *verbs.CQ
	region *verbs.Region
	qp     *verbs.QP
}

// newPair starts a fabric with a node on each host, and connects the two unless they are UD.
func newPair(t *testing.T, c verbs.QPConfig) (a, b *node) {
	fabric := verbena.New(t, verbena.Config{})
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	newNode := func(host string) *node {
		n := &node{ctx: ctx, fabric: fabric, device: must(fabric.Host(host).Open(""))}
		t.Cleanup(func() { check(n.device.Close()) })
		n.pd = must(n.device.NewPD())
		n.cq = must(n.device.NewCQ(0))
		n.region = must(n.pd.Register(make([]byte, memorySize), allRights))
		c.CQ = n.cq
		n.qp = must(n.pd.NewQP(c))
		return n
	}
	a = newNode("node1")
	b = newNode("node2")
	if c.Transport != verbs.UD {
		connect(a.qp, b.qp)
	}
	return a, b
}

func (n *node) spans(offset, length int) []verbs.Span {
	return []verbs.Span{n.region.Span(offset, length)}
}

// writeTo returns an RDMA write of eight bytes.
func (n *node) writeTo(peer *node) verbs.Send {
	return verbs.Send{Op: verbs.OpWrite, Spans: n.spans(0, 8), Remote: peer.region.Remote()}
}

// pollAll returns the completions that are ready.
func (n *node) pollAll() []verbs.Completion {
	all := make([]verbs.Completion, 256)
	return all[:must(n.cq.Poll(all))]
}

// event waits for an event of one type, and skips the others.
func (n *node) event(wanted verbs.EventType) verbs.Event {
	for {
		if e := must(n.device.NextEvent(n.ctx)); e.Type == wanted {
			return e
		}
	}
}
