package mad_test

import (
	"bytes"
	"context"
	"fmt"

	"github.com/verbena-ib/verbena"
	"github.com/verbena-ib/verbena/mad"
	"github.com/verbena-ib/verbena/verbs"
)

// must stands in for a program's handling of errors.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// firstPort returns port 1 of a host's first adapter.
func firstPort(host *verbs.Host) verbs.Port {
	device := must(host.Open(""))
	defer device.Close()
	return must(device.Port(1))
}

// This asks the subnet administrator for a path to a GID, and then asks the node at its end.
func ExampleClient() {
	ctx := context.Background()
	fabric := must(verbena.Start(verbena.Config{}))
	defer fabric.Close()
	client := must(mad.Open(fabric.Host("node1"), "hca0", 1))
	defer client.Close()

	record := must(client.Path(ctx, firstPort(fabric.Host("node2")).GID, 0))
	fmt.Println("path:", record.PKey, record.MTU, record.Gbps)

	lid := record.Path.LID
	node := must(client.Node(ctx, lid))
	fmt.Printf("node: %v %q\n", node.Type, node.Description)
	fmt.Println("port:", must(client.Port(ctx, lid, node.LocalPort)).State)
	fmt.Println("symbol errors:", must(client.Counters(ctx, lid, node.LocalPort)).SymbolErrors)
	// Output:
	// path: 0xffff 4096 100
	// node: Adapter "node2 hca0"
	// port: Active
	// symbol errors: 0
}

// A program can serve a vendor class of its own.
func ExampleListen() {
	const class mad.Class = 0x0b
	ctx := context.Background()
	fabric := must(verbena.Start(verbena.Config{}))
	defer fabric.Close()

	server := must(mad.Listen(fabric.Host("node2"), "hca0", 1, mad.Service{Class: class}))
	defer server.Close()
	go func() {
		request := must(server.Next(ctx))
		if err := request.Reply(0, bytes.ToUpper(request.Data)); err != nil {
			panic(err)
		}
	}()

	client := must(mad.Open(fabric.Host("node1"), "", 0))
	defer client.Close()
	request := mad.Datagram{Class: class, Method: mad.Get, Data: []byte("ping")}
	response := must(client.Call(ctx, firstPort(fabric.Host("node2")).LID, request))
	fmt.Printf("%v, %v: %s\n", response.Class, response.Method, bytes.TrimRight(response.Data, "\x00"))
	// Output: class 0x0b, GetResp: PING
}
