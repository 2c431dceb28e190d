//go:build linux

package main

import (
	"bytes"
	"errors"
	"testing"

	"github.com/verbena-ib/verbena"
	"github.com/verbena-ib/verbena/verbs"
)

func libraryTargets() []target {
	small, large := func(b *testing.B) { embedded(b, verbs.OpSend, 8) }, func(b *testing.B) { embedded(b, verbs.OpWrite, bulk) }
	allocations := func(r testing.BenchmarkResult) float64 { return float64(r.AllocsPerOp()) }
	pingpong := &figure{name: "Go ping-pong on the system back end, 2 B", unit: "µs", measure: func() (float64, error) {
		const command = "pingpong -s 2 -n 20000 -p PORT"
		return scrape(`([\d.]+) µs`, onFabric(direct, pair("verbena on node2 -- "+command, command+" localhost")...)...)
	}}
	return []target{
		{"library", timed("embedded write, 64 KiB", "MiB/s", large, rateOf(bulk)), plainCopy(bulk), atLeast, 0.7},
		{"library", timed("embedded send, 8 B", "ns", small, nanoseconds), timed("channel round trip", "ns", channelRoundTrip, nanoseconds), atMost, 1},
		{"library", timed("allocations of an embedded send", "objects", small, allocations), nil, atMost, 0},
		{"library", timed("allocations of an embedded write", "objects", large, allocations), nil, atMost, 0},
		{"library", timed("start of the embedded fabric", "ms", startEmbedded, func(r testing.BenchmarkResult) float64 { return nanoseconds(r) / 1e6 }), nil, atMost, 5},
		{"library", pingpong, latency("ib_send_lat", direct, 2), atMost, 1.3},
	}
}

func nanoseconds(r testing.BenchmarkResult) float64 { return float64(r.T) / float64(r.N) }

func timed(name, unit string, run func(*testing.B), value func(testing.BenchmarkResult) float64) *figure {
	return &figure{name: name, unit: unit, measure: func() (float64, error) {
		if r := testing.Benchmark(run); r.N > 0 {
			return value(r), nil
		}
		return 0, errors.New("it has failed")
	}}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// filled returns memory that is not the kernel's one page of zeros.
func filled(size int) []byte { return bytes.Repeat([]byte{1}, size) }

// embedded times a request between two hosts, with its completions.
func embedded(b *testing.B, op verbs.Op, size int) {
	f := verbena.New(b, verbena.Config{})
	var qps [2]*verbs.QP
	var spans [2][]verbs.Span
	for i, host := range []string{"node1", "node2"} {
		d := must(f.Host(host).Open(""))
		defer d.Close()
		pd := must(d.NewPD())
		qps[i] = must(pd.NewQP(verbs.QPConfig{CQ: must(d.NewCQ(0))}))
		spans[i] = append(spans[i], must(pd.Register(filled(size), verbs.LocalWrite|verbs.RemoteWrite)).Span(0, size))
	}
	must(0, errors.Join(qps[0].Connect(must(qps[1].Endpoint())), qps[1].Connect(must(qps[0].Endpoint()))))
	send, recv := []verbs.Send{{Op: op, Spans: spans[0], Remote: spans[1][0].Region.Remote()}}, []verbs.Recv{{Spans: spans[1]}}
	cqs := []*verbs.CQ{qps[0].Config().CQ, qps[1].Config().CQ}
	if op != verbs.OpSend {
		cqs, recv = cqs[:1], nil
	}
	for done := make([]verbs.Completion, 1); b.Loop(); {
		if recv != nil {
			must(0, qps[1].PostRecv(recv...))
		}
		must(0, qps[0].PostSend(send...))
		for _, cq := range cqs {
			if must(cq.Poll(done)) != 1 || done[0].Status != verbs.Success {
				b.FailNow()
			}
		}
	}
}

func rateOf(size int) func(testing.BenchmarkResult) float64 {
	return func(r testing.BenchmarkResult) float64 { return float64(size) / nanoseconds(r) * 1e9 / (1 << 20) }
}

func plainCopy(size int) *figure {
	return timed(sized("copy()", size), "MiB/s", func(b *testing.B) {
		for to, from := filled(size), filled(size); b.Loop(); {
			copy(to, from)
		}
	}, rateOf(size))
}

func channelRoundTrip(b *testing.B) {
	there, back := make(chan int), make(chan int)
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
		must(0, must(verbena.Start(verbena.Config{})).Close())
	}
}
