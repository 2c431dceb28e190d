package verbs_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"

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

// newQP returns a QP on a host's first adapter, and 64 bytes of memory that peers may use.
func newQP(host *verbs.Host, transport verbs.Transport) (*verbs.QP, *verbs.PD, *verbs.Region) {
	const rights = verbs.LocalWrite | verbs.RemoteWrite | verbs.RemoteRead | verbs.RemoteAtomic
	device := must(host.Open(""))
	pd := must(device.NewPD())
	qp := must(pd.NewQP(verbs.QPConfig{Transport: transport, CQ: must(device.NewCQ(0)), QKey: 1}))
	return qp, pd, must(pd.Register(make([]byte, 64), rights))
}

// connect connects two QPs of one program.
func connect(a, b *verbs.QP) {
	check(a.Connect(must(b.Endpoint())))
	check(b.Connect(must(a.Endpoint())))
}

// This sends a message between two hosts, over a reliable connection.
func Example() {
	fabric := must(verbena.Start(verbena.Config{}))
	defer fabric.Close()

	// Each end needs a device, a protection domain, a completion queue, a QP and registered memory.
	open := func(host string, memory []byte) (*verbs.QP, *verbs.Region) {
		device := must(fabric.Host(host).Open("hca0"))
		pd := must(device.NewPD())
		cq := must(device.NewCQ(0))
		return must(pd.NewQP(verbs.QPConfig{CQ: cq})), must(pd.Register(memory, verbs.LocalWrite))
	}
	sender, message := open("node1", []byte("hello"))
	defer sender.Device().Close()
	receiver, buffer := open("node2", make([]byte, 64))
	defer receiver.Device().Close()

	// Two programs would exchange their endpoints over TCP, or use package cm.
	check(sender.Connect(must(receiver.Endpoint())))
	check(receiver.Connect(must(sender.Endpoint())))

	check(receiver.PostRecv(verbs.Recv{Spans: []verbs.Span{buffer.Span(0, 64)}}))
	check(sender.PostSend(verbs.Send{Op: verbs.OpSend, Spans: []verbs.Span{message.Span(0, 5)}}))
	c := must(receiver.Config().CQ.Next(context.Background()))
	fmt.Printf("%v of %d bytes: %s\n", c.Op, c.Len, buffer.Bytes()[:c.Len])
	// Output: Send of 5 bytes: hello
}

// RDMA writes, reads and atomics reach the peer's memory without its program doing anything.
func ExampleQP_PostSend() {
	fabric := must(verbena.Start(verbena.Config{}))
	defer fabric.Close()
	qp, _, local := newQP(fabric.Host("node1"), verbs.RC)
	peer, _, target := newQP(fabric.Host("node2"), verbs.RC)
	connect(qp, peer)

	binary.NativeEndian.PutUint64(local.Bytes(), 40)
	counter := target.Remote()
	check(qp.PostSend(
		verbs.Send{Op: verbs.OpWrite, Remote: counter, Spans: []verbs.Span{local.Span(0, 8)}},
		verbs.Send{Op: verbs.OpFetchAdd, Remote: counter, Add: 2, Spans: []verbs.Span{local.Span(8, 8)}},
		verbs.Send{Op: verbs.OpRead, Remote: counter, Fence: true, Spans: []verbs.Span{local.Span(16, 8)}},
	))
	for i := range 3 {
		c := must(qp.Config().CQ.Next(context.Background()))
		fmt.Println(c.Op, binary.NativeEndian.Uint64(local.Bytes()[8*i:]))
	}
	// Output:
	// Write 40
	// FetchAdd 40
	// Read 42
}

// A request that fails has a status, and the QP then flushes those behind it. On an embedded
// fabric the error's text gives the cause too.
func ExampleCompletion_Err() {
	fabric := must(verbena.Start(verbena.Config{}))
	defer fabric.Close()
	qp, _, local := newQP(fabric.Host("node1"), verbs.RC)
	peer, _, target := newQP(fabric.Host("node2"), verbs.RC)
	connect(qp, peer)

	spans := []verbs.Span{local.Span(0, 8)}
	check(qp.PostSend(
		verbs.Send{ID: 1, Op: verbs.OpWrite, Spans: spans, Remote: target.Remote().Add(60)}, // too far
		verbs.Send{ID: 2, Op: verbs.OpWrite, Spans: spans, Remote: target.Remote()},
	))
	completions := make([]verbs.Completion, 2)
	n := must(qp.Config().CQ.Wait(context.Background(), completions))
	for _, c := range completions[:n] {
		fmt.Println(c.ID, c.Status, errors.Is(c.Err(), verbs.RemoteAccessError))
	}
	// Output:
	// 1 REM_ACCESS_ERR true
	// 2 WR_FLUSH_ERR false
}

// A server answers a datagram without knowing its sender beforehand.
func ExampleQP_ReplyTo() {
	ctx := context.Background()
	fabric := must(verbena.Start(verbena.Config{}))
	defer fabric.Close()
	client, clientPD, clientMemory := newQP(fabric.Host("node1"), verbs.UD)
	server, _, serverMemory := newQP(fabric.Host("node2"), verbs.UD)
	check(client.PostRecv(verbs.Recv{Spans: []verbs.Span{clientMemory.Span(0, 64)}}))
	check(server.PostRecv(verbs.Recv{Spans: []verbs.Span{serverMemory.Span(0, 64)}}))

	ah := must(clientPD.NewAH(must(client.PathTo(must(server.Endpoint())))))
	toServer := verbs.Destination{AH: ah, QP: server.Num(), QKey: 1}
	check(client.PostSend(verbs.Send{Op: verbs.OpSendImm, Imm: 41, To: toServer, Unsignaled: true}))

	request := must(server.Config().CQ.Next(ctx))
	toClient := must(server.ReplyTo(request, serverMemory.Bytes()))
	defer toClient.AH.Close()
	check(server.PostSend(verbs.Send{Op: verbs.OpSendImm, Imm: request.Imm + 1, To: toClient}))

	fmt.Println(must(client.Config().CQ.Next(ctx)).Imm)
	// Output: 42
}

// A QP receives a group's datagrams while it is attached and its port is a member.
func ExampleQP_Attach() {
	ctx := context.Background()
	fabric := must(verbena.Start(verbena.Config{}))
	defer fabric.Close()
	host := fabric.Host("node1")
	membership := must(cm.Join(ctx, host, "", "239.1.2.3"))
	defer membership.Close()
	group := membership.Path()

	device := must(host.Open(membership.Adapter()))
	defer device.Close()
	pd := must(device.NewPD())
	cq := must(device.NewCQ(0))
	qp := must(pd.NewQP(verbs.QPConfig{
		Transport: verbs.UD,
		CQ:        cq,
		Port:      group.Port,
		PKey:      membership.PKey(),
		QKey:      membership.QKey(),
	}))
	check(qp.Attach(group.GID, group.LID))
	buffer := must(pd.Register(make([]byte, verbs.GRHSize), verbs.LocalWrite))
	check(qp.PostRecv(verbs.Recv{Spans: []verbs.Span{buffer.Span(0, verbs.GRHSize)}}))

	toGroup := verbs.Destination{AH: must(pd.NewAH(group)), QP: verbs.MulticastQP, QKey: membership.QKey()}
	check(qp.PostSend(verbs.Send{Op: verbs.OpSendImm, Imm: 7, To: toGroup, Unsignaled: true}))
	fmt.Println("it hears itself:", must(cq.Next(ctx)).Imm)
	check(qp.Detach(group.GID))
	// Output: it hears itself: 7
}

// One message tells a peer how to connect, and where to write.
func ExampleEndpoint_AppendBinary() {
	fabric := must(verbena.Start(verbena.Config{}))
	defer fabric.Close()
	qp, _, region := newQP(fabric.Host("node1"), verbs.RC)

	own := must(qp.Endpoint())
	message := must(own.AppendBinary(nil))
	message = must(region.Remote().AppendBinary(message))

	// The peer does this with what it has received.
	var endpoint verbs.Endpoint
	var remote verbs.Remote
	check(endpoint.UnmarshalBinary(message[:verbs.EndpointSize]))
	check(remote.UnmarshalBinary(message[verbs.EndpointSize:]))
	fmt.Println(len(message), endpoint == own, remote == region.Remote())
	fmt.Println(remote.UnmarshalBinary(message))
	// Output:
	// 48 true true
	// decode a Remote: the data starts with "VBE1", and the encoding with "VBR1"
}

func ExampleRemote_MarshalBinary() {
	remote := verbs.Remote{Addr: 0x7f0012345000, Key: 0x1a00}
	fmt.Printf("% x\n", must(remote.MarshalBinary()))
	// Output: 56 42 52 31 00 00 1a 00 00 00 7f 00 12 34 50 00
}

func ExampleDevice_NextEvent() {
	fabric := must(verbena.Start(verbena.Config{}))
	defer fabric.Close()
	device := must(fabric.Host("node1").Open("hca0"))
	defer device.Close()

	check(fabric.LinkDown("node1/hca0"))
	event := must(device.NextEvent(context.Background()))
	fmt.Println(event.Type, event.Port, must(device.Port(event.Port)).State)
	// Output: PortDown 1 Down
}

func ExampleHost_Watch() {
	fabric := must(verbena.Start(verbena.Config{}))
	defer fabric.Close()

	for change, err := range fabric.Host("node1").Watch(context.Background()) {
		check(err)
		fmt.Println(change.Name, change.Present)
		if !change.Present {
			break
		}
		if change.Name == "hca1" {
			check(fabric.Disable("node1/hca0"))
		}
	}
	// Output:
	// hca0 true
	// hca1 true
	// hca0 false
}

func ExampleAccess_String() {
	fmt.Println(verbs.LocalWrite | verbs.RemoteWrite)
	// Output: LocalWrite|RemoteWrite
}
