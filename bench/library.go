//go:build linux

package main

// This file measures the Go library, mostly with Go benchmarks that run in this process.

import (
	"bytes"
	"context"
	"errors"
	"testing"

	"github.com/verbena-ib/verbena"
	"github.com/verbena-ib/verbena/verbs"
)

func libraryTargets() []target {
	smallSend := func(b *testing.B) { embeddedRequest(b, verbs.OpSend, 8) }
	largeWrite := func(b *testing.B) { embeddedRequest(b, verbs.OpWrite, bulk) }
	return []target{
		{
			of:    benchmarked("embedded write, 64 KiB", "MiB/s", largeWrite, mibPerSecond(bulk)),
			over:  plainCopy(bulk),
			limit: atLeast(0.7),
		},
		{
			of:    benchmarked("embedded send, 8 B", "ns", smallSend, nanoseconds),
			over:  benchmarked("channel round trip", "ns", channelRoundTrip, nanoseconds),
			limit: atMost(1),
		},
		{
			of:    benchmarked("allocations of an embedded send", "objects", smallSend, allocations),
			limit: atMost(0),
		},
		{
			of:    benchmarked("allocations of an embedded write", "objects", largeWrite, allocations),
			limit: atMost(0),
		},
		{
			of:    benchmarked("start of the embedded fabric", "ms", startEmbedded, milliseconds),
			limit: atMost(5),
		},
		{of: goPingpong(), over: latency("ib_send_lat", direct, 2), limit: atMost(1.3)},
	}
}

// goPingpong is the latency of examples/pingpong between two processes.
func goPingpong() *figure {
	const command = "pingpong -s 2 -n 20000 -p $port"
	measure := func(ctx context.Context) (float64, error) {
		both := serverAndClient("verbena on node2 -- "+command, command+" localhost")
		return scrape(ctx, `([\d.]+) µs`, onFabric(direct, both))
	}
	return &figure{name: "Go ping-pong on the system back end, 2 B", unit: "µs", measure: measure}
}

// metric turns the result of a Go benchmark into a value for one of its operations.
type metric func(testing.BenchmarkResult) float64

func nanoseconds(r testing.BenchmarkResult) float64 { return float64(r.T) / float64(r.N) }

func milliseconds(r testing.BenchmarkResult) float64 { return nanoseconds(r) / 1e6 }

func allocations(r testing.BenchmarkResult) float64 { return float64(r.AllocsPerOp()) }

// mibPerSecond is the metric for operations that each move size bytes.
func mibPerSecond(size int) metric {
	return func(r testing.BenchmarkResult) float64 {
		return float64(size) / mib / (nanoseconds(r) / 1e9)
	}
}

// benchmarked returns a figure that a Go benchmark measures.
func benchmarked(name, unit string, benchmark func(*testing.B), value metric) *figure {
	measure := func(context.Context) (float64, error) {
		r := testing.Benchmark(benchmark)
		if r.N == 0 {
			return 0, errors.New("the benchmark has failed")
		}
		return value(r), nil
	}
	return &figure{name: name, unit: unit, measure: measure}
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

// filled returns memory that has been written, so that its pages are not all the kernel's one page
// of zeros.
func filled(size int) []byte { return bytes.Repeat([]byte{1}, size) }

// embeddedEnd is one end of a connection on an embedded fabric.
type embeddedEnd struct {
	device *verbs.Device
	cq     *verbs.CQ
	qp     *verbs.QP
	buffer verbs.Span
}

func openEmbeddedEnd(f *verbena.Fabric, host string, size int) embeddedEnd {
	device := must(f.Host(host).Open(""))
	pd := must(device.NewPD())
	cq := must(device.NewCQ(0))
	qp := must(pd.NewQP(verbs.QPConfig{CQ: cq}))
	region := must(pd.Register(filled(size), verbs.LocalWrite|verbs.RemoteWrite))
	return embeddedEnd{device: device, cq: cq, qp: qp, buffer: region.Span(0, size)}
}

// embeddedRequest times a request between two hosts of an embedded fabric, with its completions.
func embeddedRequest(b *testing.B, op verbs.Op, size int) {
	f := verbena.New(b, verbena.Config{})
	from := openEmbeddedEnd(f, "node1", size)
	defer from.device.Close()
	to := openEmbeddedEnd(f, "node2", size)
	defer to.device.Close()
	check(from.qp.Connect(must(to.qp.Endpoint())))
	check(to.qp.Connect(must(from.qp.Endpoint())))

	send := []verbs.Send{{Op: op, Spans: []verbs.Span{from.buffer}, Remote: to.buffer.Region.Remote()}}
	recv := []verbs.Recv{{Spans: []verbs.Span{to.buffer}}}
	needsReceive := op == verbs.OpSend
	cqs := []*verbs.CQ{from.cq}
	if needsReceive {
		cqs = append(cqs, to.cq)
	}
	done := make([]verbs.Completion, 1)
	for b.Loop() {
		if needsReceive {
			check(to.qp.PostRecv(recv...))
		}
		check(from.qp.PostSend(send...))
		for _, cq := range cqs {
			if must(cq.Poll(done)) != 1 || done[0].Status != verbs.Success {
				b.FailNow()
			}
		}
	}
}

// plainCopy is the rate of Go's copy.
func plainCopy(size int) *figure {
	benchmark := func(b *testing.B) {
		from := filled(size)
		to := filled(size)
		for b.Loop() {
			copy(to, from)
		}
	}
	return benchmarked(withSize("copy()", size), "MiB/s", benchmark, mibPerSecond(size))
}

func channelRoundTrip(b *testing.B) {
	there := make(chan int)
	back := make(chan int)
	defer close(there)
	go func() {
		for v := range there {
			back <- v
		}
	}()
	for b.Loop() {
		there <- 1
		<-back
	}
}

func startEmbedded(b *testing.B) {
	for b.Loop() {
		f := must(verbena.Start(verbena.Config{}))
		check(f.Close())
	}
}
