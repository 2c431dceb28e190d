package conformance

import (
	"bytes"
	"context"
	"sync"
	"syscall"
	"testing"
	"time"

	. "github.com/verbena-ib/verbena/internal/testing/fabrictest"
	"github.com/verbena-ib/verbena/mad"
	"github.com/verbena-ib/verbena/verbs"
)

// vendorClass is a management class that nothing else serves.
const vendorClass = 0x0b

// client returns a MAD client on the first adapter, and the port of the last one.
func (r *rig) client() (*mad.Client, verbs.Port) {
	last := r.open(r.lastAdapter().Name, verbs.QPConfig{})
	port := Must(last.device.Port(1))
	if port.Ethernet {
		r.Skip("RoCE has no subnet management")
	}
	c := Must(mad.Open(r.host, "", 0))
	r.Cleanup(func() { r.ok(c.Close(), c.Close()) })
	return c, port
}

func TestQueries(t *testing.T) {
	r := newRig(t)
	c, port := r.client()
	node := Must(c.Node(r.ctx, port.LID))
	if node.Type != mad.Adapter || node.GUID != r.lastAdapter().GUID || node.Description == "" {
		t.Errorf("%+v", node)
	}
	want := mad.Port{State: verbs.PortActive, LID: port.LID, SMLID: port.SMLID, MTU: port.MTU, Gbps: port.Gbps}
	if p := Must(c.Port(r.ctx, port.LID, 1)); p != want {
		t.Errorf("%+v is not %+v", p, port)
	}
	if p := Must(c.Path(r.ctx, port.GID, 0)); p.Path.LID != port.LID || p.MTU != port.MTU || p.PKey != 0xffff {
		t.Errorf("%+v", p)
	}
	before := Must(c.Counters(r.ctx, port.LID, 1))
	a, b := r.pair(verbs.RC)
	r.ok(a.do(verbs.Send{Op: verbs.OpWrite, Spans: a.span(0, size), Remote: b.region.Remote()}))
	if n := Must(c.Counters(r.ctx, port.LID, 1)).ReceivedBytes - before.ReceivedBytes; n < size || n > 2*size {
		t.Errorf("%d bytes were counted", n)
	}
	const noRecords mad.Status = 0x300
	r.want(second(c.Path(r.ctx, port.GID, 0x77)), noRecords, "")
	const getTable, nodeRecord = 0x12, 0x11
	allNodes := mad.Datagram{Class: mad.ClassAdmin, Version: 2, Method: getTable, Attribute: nodeRecord}
	if table := Must(c.Call(r.ctx, port.SMLID, allNodes)); len(table.Data) < 500 {
		t.Errorf("%+v", table)
	}
	const unusedLID = 999
	ctx, cancel := context.WithTimeout(r.ctx, time.Millisecond)
	defer cancel()
	r.want(second(c.Node(ctx, unusedLID)), context.DeadlineExceeded, "")
	r.want(second(c.Node(r.ctx, unusedLID)), syscall.ETIMEDOUT, "")
}

func TestServers(t *testing.T) {
	r := newRig(t)
	c, port := r.client()
	s := Must(mad.Listen(r.host, r.lastAdapter().Name, 0, mad.Service{Class: vendorClass}))
	var serving sync.WaitGroup
	serving.Go(func() {
		request := Must(s.Next(r.ctx))
		r.ok(request.Reply(mad.Status(request.Modifier), bytes.ToUpper(request.Data)))
		r.want(second(s.Next(r.ctx)), verbs.ErrClosed, "")
	})
	ping := mad.Datagram{Class: vendorClass, Method: mad.Set, Modifier: 0x100, Data: []byte("ping")}
	got := Must(c.Call(r.ctx, port.LID, ping))
	if got.Status != 0x100 || !bytes.HasPrefix(got.Data, []byte("PING")) {
		t.Errorf("%+v", got)
	}
	r.want(second(c.Call(r.ctx, port.LID, mad.Datagram{Data: make([]byte, 233)})), syscall.EMSGSIZE, "232")
	r.ok(s.Close())
	serving.Wait()
}
