// Pingpong bounces a message between two QPs, on this machine's adapters. Its peer may be
// another pingpong or, at the default of 4,096 bytes, the stock ibv_rc_pingpong.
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
	adapter := flag.String("d", "", "the adapter")
	port := flag.String("p", "18515", "the TCP port to meet at")
	size := flag.Int("s", 4096, "bytes in a message")
	rounds := flag.Int("n", 1000, "round trips")
	flag.Parse()
	if *size < 1 || *rounds < 2 {
		log.Fatal("-s must be at least 1, and -n at least 2")
	}
	host := must(system.Host())
	device := must(host.Open(*adapter))
	defer device.Close()
	p := newPlayer(device, *size)

	server := flag.Arg(0) // without one, this is the server
	if server == "" {
		connectAsServer(p.qp, *port)
	} else {
		connectAsClient(p.qp, net.JoinHostPort(server, *port))
	}
	times := p.play(*rounds, server != "")
	slices.Sort(times)
	median := times[len(times)/2]
	fmt.Printf("%d round trips; one way takes %.2f µs\n", *rounds, median.Seconds()*1e6/2)
}

// player is a QP, and the two requests that it posts again and again.
type player struct {
	qp             *verbs.QP
	sendCQ, recvCQ *verbs.CQ
	send           verbs.Send
	recv           verbs.Recv
}

func newPlayer(device *verbs.Device, size int) *player {
	pd := must(device.NewPD())
	region := must(pd.Register(make([]byte, 2*size), verbs.LocalWrite))
	p := &player{
		sendCQ: must(device.NewCQ(0)),
		recvCQ: must(device.NewCQ(0)),
		send:   verbs.Send{Spans: []verbs.Span{region.Span(0, size)}},
		recv:   verbs.Recv{Spans: []verbs.Span{region.Span(size, size)}},
	}
	p.qp = must(pd.NewQP(verbs.QPConfig{CQ: p.sendCQ, RecvCQ: p.recvCQ}))
	// With a spare, a receive is there even while the one that has been used is posted again.
	check(p.qp.PostRecv(p.recv, p.recv))
	return p
}

// play returns the time of each round trip.
func (p *player) play(rounds int, sendsFirst bool) []time.Duration {
	times := make([]time.Duration, rounds)
	start := time.Now()
	for round := range times {
		if !sendsFirst {
			spin(p.recvCQ)
		}
		check(p.qp.PostSend(p.send))
		now := time.Now() // the clock is read while the message is on its way
		times[round] = now.Sub(start)
		start = now
		spin(p.sendCQ)
		check(p.qp.PostRecv(p.recv))
		if sendsFirst {
			spin(p.recvCQ)
		}
	}
	return times
}

// spin polls until there is a completion, which is quicker than sleeping in Wait.
func spin(cq *verbs.CQ) {
	var done [1]verbs.Completion
	for must(cq.Poll(done[:])) == 0 {
		continue
	}
	check(done[0].Err())
}

// The two ends exchange their endpoints over TCP, as text in ibv_rc_pingpong's format. Two
// programs that both use this library would send Endpoint.MarshalBinary instead.
const (
	endpointFormat = "%04x:%06x:%06x:%x\x00" // LID, QP number, PSN and GID
	stockMTU       = 1024                    // ibv_rc_pingpong's, which it does not send
)

func connectAsClient(qp *verbs.QP, address string) {
	conn := must(net.Dial("tcp", address))
	defer conn.Close()
	writeEndpoint(conn, must(qp.Endpoint()))
	check(qp.Connect(readEndpoint(bufio.NewReader(conn))))
	must(io.WriteString(conn, "done\x00"))
}

// connectAsServer connects its QP before it answers, so that the client can send at once.
func connectAsServer(qp *verbs.QP, port string) {
	listener := must(net.Listen("tcp", ":"+port))
	conn := must(listener.Accept())
	defer conn.Close()
	check(listener.Close())
	reader := bufio.NewReader(conn)
	check(qp.Connect(readEndpoint(reader)))
	writeEndpoint(conn, must(qp.Endpoint()))
	must(reader.ReadString(0)) // "done"
}

func writeEndpoint(w io.Writer, e verbs.Endpoint) {
	if e.LID != 0 { // ibv_rc_pingpong takes a GID to mean RoCE
		e.GID = verbs.GID{}
	}
	must(fmt.Fprintf(w, endpointFormat, e.LID, uint32(e.QP), e.PSN, e.GID[:]))
}

func readEndpoint(r *bufio.Reader) verbs.Endpoint {
	e := verbs.Endpoint{MTU: stockMTU}
	var gid []byte
	must(fmt.Sscanf(must(r.ReadString(0)), endpointFormat, &e.LID, &e.QP, &e.PSN, &gid))
	copy(e.GID[:], gid)
	return e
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
