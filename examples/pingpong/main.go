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
	if *size < 1 || *rounds < 1 {
		log.Fatal("-s and -n must be at least 1")
	}
	device := must(must(system.Host()).Open(*adapter))
	defer device.Close()
	pd, cq := must(device.NewPD()), must(device.NewCQ(0))
	region := must(pd.Register(make([]byte, 2**size), verbs.LocalWrite))
	qp := must(pd.NewQP(verbs.QPConfig{CQ: cq}))
	send := verbs.Send{Spans: []verbs.Span{region.Span(0, *size)}}
	recv := verbs.Recv{Spans: []verbs.Span{region.Span(*size, *size)}}
	check(qp.PostRecv(recv, recv))

	server := flag.Arg(0)
	meet(qp, server, *port)
	var times []time.Duration
	var done [2]verbs.Completion
	received, sent := 0, 0
	await := func(count *int, n int) {
		for *count < n {
			for _, c := range done[:must(cq.Poll(done[:]))] {
				if check(c.Err()); c.Received {
					received++
				} else {
					sent++
				}
			}
		}
	}
	for round := 1; round <= *rounds; round++ {
		start := time.Now()
		if server == "" {
			await(&received, round)
		}
		check(qp.PostSend(send))
		await(&sent, round)
		if round > 1 {
			check(qp.PostRecv(recv))
		}
		await(&received, round)
		times = append(times, time.Since(start))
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
