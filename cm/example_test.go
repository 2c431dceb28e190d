package cm_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"syscall"

	"github.com/verbena-ib/verbena"
	"github.com/verbena-ib/verbena/cm"
	"github.com/verbena-ib/verbena/verbs"
)

// check and must stand in for a program's handling of errors.
func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

// newQP returns a QP on a device of its own, and the QP's protection domain.
func newQP(host *verbs.Host, adapter string, c verbs.QPConfig) (*verbs.QP, *verbs.PD) {
	device := must(host.Open(adapter))
	pd := must(device.NewPD())
	c.CQ = must(device.NewCQ(0))
	return must(pd.NewQP(c)), pd
}

// A stream is a net.Conn, so any protocol that runs over TCP runs over it.
func ExampleDialStream() {
	fabric := must(verbena.Start(verbena.Config{}))
	defer fabric.Close()

	listener := must(cm.ListenStream(fabric.Host("node2"), ":7"))
	defer listener.Close()
	go func() {
		conn := must(listener.Accept())
		defer conn.Close()
		fmt.Fprintf(conn, "hello over %s", conn.LocalAddr().Network())
	}()

	conn := must(cm.DialStream(context.Background(), fabric.Host("node1"), "node2:7"))
	defer conn.Close()
	fmt.Printf("%s\n", must(io.ReadAll(conn)))
	// Output: hello over rdma
}

// The server's private data tells the client where to read.
func ExampleDial() {
	ctx := context.Background()
	fabric := must(verbena.Start(verbena.Config{}))
	defer fabric.Close()
	client := fabric.Host("node1")
	server := fabric.Host("node2")

	listener := must(cm.Listen(server, ":7471"))
	defer listener.Close()
	go func() {
		request := must(listener.Next(ctx))
		qp, pd := newQP(server, request.Adapter(), verbs.QPConfig{})
		defer qp.Device().Close()
		region := must(pd.Register([]byte("hello"), verbs.RemoteRead))
		conn, err := request.Accept(ctx, qp, must(region.Remote().MarshalBinary()))
		if err == nil {
			<-conn.Done()
			conn.Close()
		}
	}()

	var qp *verbs.QP
	var pd *verbs.PD
	conn := must(cm.Dial(ctx, client, "node2:7471", func(adapter string) (*verbs.QP, []byte, error) {
		qp, pd = newQP(client, adapter, verbs.QPConfig{})
		return qp, nil, nil
	}))
	defer qp.Device().Close()
	defer conn.Close()

	var remote verbs.Remote
	check(remote.UnmarshalBinary(conn.PeerData()[:verbs.RemoteSize])) // the rest is padding
	buffer := must(pd.Register(make([]byte, 5), verbs.LocalWrite))
	check(qp.PostSend(verbs.Send{Op: verbs.OpRead, Remote: remote, Spans: []verbs.Span{buffer.Span(0, 5)}}))
	must(qp.Config().CQ.Next(ctx))
	fmt.Printf("%s\n", buffer.Bytes())
	// Output: hello
}

func ExampleRequest_Reject() {
	ctx := context.Background()
	fabric := must(verbena.Start(verbena.Config{}))
	defer fabric.Close()

	listener := must(cm.Listen(fabric.Host("node2"), ":7471"))
	defer listener.Close()
	go func() { check(must(listener.Next(ctx)).Reject([]byte("try later"))) }()

	_, err := cm.DialStream(ctx, fabric.Host("node1"), "node2:7471")
	fmt.Println(errors.Is(err, syscall.ECONNREFUSED))
	if rejection, ok := errors.AsType[*cm.RejectError](err); ok {
		fmt.Printf("%v: %s\n", rejection, bytes.TrimRight(rejection.Data, "\x00"))
	}
	// Output:
	// true
	// the peer has refused: try later
}

// One datagram reaches every host that has joined the group and attached a QP.
func ExampleJoin() {
	ctx := context.Background()
	fabric := must(verbena.Start(verbena.Config{Hosts: 3}))
	defer fabric.Close()

	join := func(name string) (*cm.Membership, *verbs.QP, *verbs.PD) {
		host := fabric.Host(name)
		m := must(cm.Join(ctx, host, "", "239.1.2.3"))
		qp, pd := newQP(host, m.Adapter(), verbs.QPConfig{
			Transport: verbs.UD,
			Port:      m.Path().Port,
			PKey:      m.PKey(),
			QKey:      m.QKey(),
		})
		return m, qp, pd
	}
	listen := func(name string) (receive func()) {
		m, qp, pd := join(name)
		check(qp.Attach(m.Path().GID, m.Path().LID))
		buffer := must(pd.Register(make([]byte, 100), verbs.LocalWrite))
		check(qp.PostRecv(verbs.Recv{Spans: []verbs.Span{buffer.Span(0, 100)}}))
		return func() {
			c := must(qp.Config().CQ.Next(ctx))
			fmt.Printf("%s: %s\n", name, buffer.Bytes()[verbs.GRHSize:c.Len])
			check(errors.Join(m.Close(), qp.Device().Close()))
		}
	}
	receiveOn2 := listen("node2")
	receiveOn3 := listen("node3")

	// A QP that only sends need not be attached.
	m, qp, pd := join("node1")
	defer m.Close()
	defer qp.Device().Close()
	group := verbs.Destination{AH: must(pd.NewAH(m.Path())), QP: verbs.MulticastQP, QKey: m.QKey()}
	message := must(pd.Register([]byte("hello, all"), 0))
	check(qp.PostSend(verbs.Send{To: group, Spans: []verbs.Span{message.Span(0, 10)}}))

	receiveOn2()
	receiveOn3()
	// Output:
	// node2: hello, all
	// node3: hello, all
}
