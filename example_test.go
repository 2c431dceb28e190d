package verbena_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"syscall"

	"github.com/verbena-ib/verbena"
	"github.com/verbena-ib/verbena/cm"
	"github.com/verbena-ib/verbena/verbs"
)

// Two hosts talk over RDMA, until an adapter is pulled out. A test would use verbena.New.
func Example() {
	fabric, err := verbena.Start(verbena.Config{})
	if err != nil {
		log.Panic(err)
	}
	defer fabric.Close()

	listener, err := cm.ListenStream(fabric.Host("node2"), ":80")
	if err != nil {
		log.Panic(err)
	}
	defer listener.Close()
	client, err := cm.DialStream(context.Background(), fabric.Host("node1"), "node2:80")
	if err != nil {
		log.Panic(err)
	}
	defer client.Close()
	server, err := listener.Accept()
	if err != nil {
		log.Panic(err)
	}
	defer server.Close()

	fmt.Fprint(client, "hello")
	message := make([]byte, 5)
	_, err = io.ReadFull(server, message)
	fmt.Println(string(message), err)

	if err := fabric.Disable("node2/hca0"); err != nil {
		log.Panic(err)
	}
	_, err = server.Read(message)
	fmt.Println("removed:", errors.Is(err, verbs.ErrRemoved))
	// Output:
	// hello <nil>
	// removed: true
}

func ExampleFabric_Ports() {
	fabric, err := verbena.Start(verbena.Config{Hosts: 3, Adapters: 1})
	if err != nil {
		log.Panic(err)
	}
	defer fabric.Close()
	if err := fabric.LinkDown("node3"); err != nil {
		log.Panic(err)
	}

	for _, host := range fabric.Hosts() {
		ports, err := fabric.Ports(host)
		if err != nil {
			log.Panic(err)
		}
		fmt.Println(ports[0].Place, "is", ports[0].State, "and is cabled to", ports[0].Peer)
	}
	// Output:
	// node1/hca0/1 is Active and is cabled to switch1/1
	// node2/hca0/1 is Active and is cabled to switch1/2
	// node3/hca0/1 is Down and is cabled to switch1/3
}

// The second allocation of a protection domain fails, so that a program's error path can be tested.
func ExampleFabric_Fail() {
	fabric, err := verbena.Start(verbena.Config{})
	if err != nil {
		log.Panic(err)
	}
	defer fabric.Close()
	device, err := fabric.Host("node1").Open("hca0")
	if err != nil {
		log.Panic(err)
	}
	defer device.Close()

	err = fabric.Fail("node1", verbena.Failure{What: verbena.FailAllocPD, Nth: 2, Errno: syscall.ENOMEM})
	if err != nil {
		log.Panic(err)
	}
	for range 3 {
		_, err := device.NewPD()
		fmt.Println("out of memory:", errors.Is(err, syscall.ENOMEM))
	}
	// Output:
	// out of memory: false
	// out of memory: true
	// out of memory: false
}

// A link goes down and comes back, and the subnet manager activates it again.
func ExampleFabric_Events() {
	fabric, err := verbena.Start(verbena.Config{})
	if err != nil {
		log.Panic(err)
	}
	defer fabric.Close()
	events, err := fabric.Events(context.Background(), "node2/hca1", verbena.PortEvent)
	if err != nil {
		log.Panic(err)
	}

	if err := errors.Join(fabric.LinkDown("node2"), fabric.LinkUp("node2")); err != nil {
		log.Panic(err)
	}
	for event, err := range events {
		if err != nil {
			log.Panic(err)
		}
		fmt.Println(event.Place, event.Port.State)
		if event.Port.State == verbs.PortActive {
			break
		}
	}
	// Output:
	// node2/hca1/1 Down
	// node2/hca1/1 Initializing
	// node2/hca1/1 Armed
	// node2/hca1/1 Active
}

// A program changes a buffer before its write has completed, and the sanitizer says so. With
// verbena.New, the report would fail the test.
func ExampleFabric_Reports() {
	fabric, err := verbena.Start(verbena.Config{Sanitize: true})
	if err != nil {
		log.Panic(err)
	}
	defer fabric.Close()
	device, err := fabric.Host("node1").Open("hca0")
	if err != nil {
		log.Panic(err)
	}
	defer device.Close()
	pd, err := device.NewPD()
	if err != nil {
		log.Panic(err)
	}
	cq, err := device.NewCQ(0)
	if err != nil {
		log.Panic(err)
	}
	buffer := make([]byte, 16)
	region, err := pd.Register(buffer, verbs.LocalWrite|verbs.RemoteWrite)
	if err != nil {
		log.Panic(err)
	}
	qp, err := pd.NewQP(verbs.QPConfig{CQ: cq})
	if err != nil {
		log.Panic(err)
	}
	itself, err := qp.Endpoint()
	if err != nil {
		log.Panic(err)
	}

	write := verbs.Send{Op: verbs.OpWrite, Spans: []verbs.Span{region.Span(0, 8)}, Remote: region.Remote().Add(8)}
	if err := errors.Join(qp.Connect(itself), qp.PostSend(write)); err != nil {
		log.Panic(err)
	}
	copy(buffer, "too soon")
	if _, err := cq.Next(context.Background()); err != nil {
		log.Panic(err)
	}

	for _, report := range fabric.Reports() {
		fmt.Println(report.Check)
		fmt.Println(report.Stacks[0].Role, "by", report.Stacks[0].Frames[1].Function)
	}
	// Output:
	// buffer-changed
	// the request was posted by github.com/verbena-ib/verbena_test.ExampleFabric_Reports
}
