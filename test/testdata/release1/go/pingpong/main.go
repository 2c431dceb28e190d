// Pingpong bounces a message between two QPs, on this machine's adapters. Its peer may
// be itself or, at 4,096 bytes, stock ibv_rc_pingpong.
//
//	verbena run -- sh -c 'verbena on node2 -- ibv_rc_pingpong & sleep 1; pingpong localhost'
package main

import (
	"bufio"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"slices"
	"time"

	"github.com/verbena-ib/verbena/system"
	"github.com/verbena-ib/verbena/verbs"
)

func main() {
	adapter, port := flag.String("d", "", "the adapter"), flag.String("p", "18515", "the TCP port to meet at")
	size, rounds := flag.Int("s", 4096, "bytes in a message"), flag.Int("n", 1000, "round trips")
	flag.Parse()
	if *size < 1 || *rounds < 2 {
		log.Fatal("-s must be at least 1, and -n at least 2")
	}
	device := must(must(system.Host()).Open(*adapter))
	defer device.Close()
	pd, sent, received := must(device.NewPD()), must(device.NewCQ(0)), must(device.NewCQ(0))
	region := must(pd.Register(make([]byte, 2**size), verbs.LocalWrite))
	qp := must(pd.NewQP(verbs.QPConfig{CQ: sent, RecvCQ: received}))
	send := verbs.Send{Spans: []verbs.Span{region.Span(0, *size)}}
	recv := verbs.Recv{Spans: []verbs.Span{region.Span(*size, *size)}}
	check(qp.PostRecv(recv, recv))

	server := flag.Arg(0)
	meet(qp, server, *port)
	times, done, start := make([]time.Duration, *rounds), make([]verbs.Completion, 1), time.Now()
	await := func(cq *verbs.CQ) {
		for n := 0; n == 0; {
			n = must(cq.Poll(done))
		}
		check(done[0].Err())
	}
	for round := range times {
		if server == "" {
			await(received)
		}
		check(qp.PostSend(send))
		now := time.Now() // while the message is on its way
		times[round], start = now.Sub(start), now
		await(sent)
		check(qp.PostRecv(recv))
		if server != "" {
			await(received)
		}
	}
	slices.Sort(times)
	fmt.Printf("%d round trips; one way takes %.2f µs\n", *rounds, times[len(times)/2].Seconds()*1e6/2)
}

// meet swaps endpoints over TCP, in ibv_rc_pingpong's words, and connects the QP.
func meet(qp *verbs.QP, server, port string) {
	const format = "%04x:%06x:%06x:%x\x00"
	var conn net.Conn
	if server == "" {
		listener := must(net.Listen("tcp", ":"+port))
		conn = must(listener.Accept())
		check(listener.Close())
	} else {
		conn = must(net.Dial("tcp", net.JoinHostPort(server, port)))
	}
	defer conn.Close()
	own, peer, gid, reader := must(qp.Endpoint()), verbs.Endpoint{MTU: 1024}, []byte{}, bufio.NewReader(conn)
	if own.LID != 0 { // ibv_rc_pingpong takes a GID to mean RoCE
		own.GID = verbs.GID{}
	}
	tell := func() { must(fmt.Fprintf(conn, format, own.LID, uint32(own.QP), own.PSN, own.GID[:])) }
	if server != "" {
		tell()
	}
	must(fmt.Sscanf(must(reader.ReadString(0)), format, &peer.LID, &peer.QP, &peer.PSN, &gid))
	copy(peer.GID[:], gid)
	if check(qp.Connect(peer)); server != "" {
		must(io.WriteString(conn, "done\x00"))
	} else {
		tell()
		must(reader.ReadString(0))
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
