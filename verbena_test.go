package verbena_test

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/verbena-ib/verbena"
	"github.com/verbena-ib/verbena/cm"
	. "github.com/verbena-ib/verbena/internal/testing/fabrictest"
	"github.com/verbena-ib/verbena/mad"
	"github.com/verbena-ib/verbena/verbs"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func ok(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// simulate runs a test in simulated time, beside the others.
func simulate(t *testing.T, test func(*testing.T, *verbena.Fabric)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) { test(t, verbena.New(t, verbena.Config{})) })
}

// pair connects node1 to node2.
func pair(t *testing.T, f *verbena.Fabric, key verbs.PKey) (qps []*verbs.QP, regions []*verbs.Region) {
	for _, host := range []string{"node1", "node2"} {
		d := Must(f.Host(host).Open(""))
		t.Cleanup(func() { d.Close() })
		pd := Must(d.NewPD())
		const rights = verbs.LocalWrite | verbs.RemoteWrite | verbs.RemoteRead
		regions = append(regions, Must(pd.Register(make([]byte, 3<<20), rights)))
		qps = append(qps, Must(pd.NewQP(verbs.QPConfig{CQ: Must(d.NewCQ(0)), PKey: key})))
	}
	ok(t, qps[0].Connect(Must(qps[1].Endpoint())), qps[1].Connect(Must(qps[0].Endpoint())))
	return qps, regions
}

// writer returns a function that writes no bytes from node1 to node2.
func writer(t *testing.T, f *verbena.Fabric, key verbs.PKey) func() error {
	qps, _ := pair(t, f, key)
	return func() error {
		ok(t, qps[0].PostSend(verbs.Send{Op: verbs.OpWrite}))
		_, err := qps[0].Config().CQ.Next(t.Context())
		return err
	}
}

func TestRetriesTakeSimulatedTime(t *testing.T) {
	simulate(t, func(t *testing.T, f *verbena.Fabric) {
		write := writer(t, f, 0)
		start := time.Now()
		ok(t, f.SwitchDown("switch1"), f.SwitchUp("switch1"), write(), f.LinkDown("node1"))
		err := write()
		if took, eightTimeouts := time.Since(start), time.Duration(8*4096<<14); took != eightTimeouts {
			t.Errorf("the write took %v, want %v", took, eightTimeouts)
		}
		if !errors.Is(err, verbs.RetriesExceeded) || !strings.Contains(err.Error(), "the port is Down") {
			t.Error(err)
		}
		if causes := f.Causes(); !strings.Contains(causes[len(causes)-1], "RETRY_EXC_ERR") {
			t.Error(causes)
		}
	})
}

func TestAStreamSurvivesAFaultyLinkButNotAnUnplug(t *testing.T) {
	simulate(t, func(t *testing.T, f *verbena.Fabric) {
		l := Must(cm.ListenStream(f.Host("node2"), ":80"))
		defer l.Close()
		ok(t, f.Impair("node2", verbena.Impairment{
			Loss: 0.01, Corrupt: 0.01, Reorder: 0.01, Delay: time.Millisecond, BitsPerSecond: 1e9,
		}))
		a := Must(cm.DialStream(t.Context(), f.Host("node1"), "node2/hca1:80"))
		defer a.Close()
		b := Must(l.Accept())
		defer b.Close()
		sent := bytes.Repeat([]byte("0123456789abc"), 1<<17)
		got := make([]byte, len(sent))
		go a.Write(sent) //nolint:errcheck // the read shows it
		Must(io.ReadFull(b, got))
		if !bytes.Equal(got, sent) {
			t.Error("the bytes differ")
		}
		ok(t, f.Disable("node2/hca1"))
		_, readErr := b.Read(got)
		if _, err := a.Write(sent); !errors.Is(err, verbs.RetriesExceeded) || !errors.Is(readErr, verbs.ErrRemoved) {
			t.Error(err, readErr)
		}
	})
}

func TestAStreamEndsWithAnOrderlyRemovalButNotWithACrash(t *testing.T) {
	simulate(t, func(t *testing.T, f *verbena.Fabric) {
		connect := func() io.ReadWriteCloser {
			l := Must(cm.ListenStream(f.Host("node2"), ":80"))
			defer l.Close()
			a := Must(cm.DialStream(t.Context(), f.Host("node1"), "node2/hca1:80"))
			b := Must(l.Accept())
			t.Cleanup(func() { b.Close() })
			return a
		}
		a := connect()
		defer a.Close()
		ok(t, f.HostDown("node2"), f.HostUp("node2"))
		if _, err := a.Write(make([]byte, 1<<22)); !errors.Is(err, verbs.RetriesExceeded) {
			t.Errorf("a write to a host that has restarted gives %v", err)
		}

		a = connect()
		defer a.Close()
		ok(t, f.DisableOrderly("node2/hca1"))
		if _, err := a.Read(make([]byte, 1)); err == nil { // without a DREQ it would wait for ever
			t.Error("a read from an adapter that has gone succeeds")
		}
	})
}

// transcript runs random requests between two hosts, and returns their completions and results.
func transcript(t *testing.T, f *verbena.Fabric) string {
	var log strings.Builder
	random := rand.New(rand.NewPCG(1, 2))
	qps, regions := pair(t, f, 0)
	for id := range uint32(500) {
		from := random.IntN(2)
		to := 1 - from
		length := random.IntN(1 << random.IntN(22))
		op := verbs.Op(random.IntN(int(verbs.OpRead) + 1))
		regions[from].Bytes()[length/2] = byte(id)
		takesReceive := op != verbs.OpWrite && op != verbs.OpRead
		if takesReceive {
			ok(t, qps[to].PostRecv(verbs.Recv{Spans: []verbs.Span{regions[to].Span(2, 1<<21)}}))
		}
		ok(t, qps[from].PostSend(verbs.Send{
			Op:     op,
			Imm:    id,
			Spans:  []verbs.Span{regions[from].Span(0, length)},
			Remote: regions[to].Remote().Add(1),
		}))
		if takesReceive {
			fmt.Fprintln(&log, Must(qps[to].Config().CQ.Next(t.Context())))
		}
		fmt.Fprintln(&log, Must(qps[from].Config().CQ.Next(t.Context())))
	}
	client := Must(mad.Open(f.Host("node1"), "hca1", 0))
	for i, qp := range qps {
		counters := Must(client.Counters(t.Context(), Must(qp.Endpoint()).LID, 1))
		fmt.Fprintln(&log, Must(qp.Query()), crc32.ChecksumIEEE(regions[i].Bytes()), counters)
	}
	ok(t, client.Close())
	return log.String()
}

func TestGrantsAndPacketsGiveTheSameResults(t *testing.T) {
	t.Parallel()
	granted := transcript(t, verbena.New(t, verbena.Config{}))

	// A failure that never comes keeps grants away.
	f := verbena.New(t, verbena.Config{})
	ok(t, f.Fail("", verbena.Failure{What: verbena.FailCompletion, Nth: 1 << 30}))
	inPackets := transcript(t, f)

	if granted != inPackets {
		t.Errorf("they end in\n%s\nand\n%s", granted[len(granted)-900:], inPackets[len(inPackets)-900:])
	}
}

func TestNamedNumbersStillPrintInHexadecimal(t *testing.T) {
	got := fmt.Sprintf("%x %#x %02x %d %v %5s", verbs.RemoteRead, mad.ClassAdmin, mad.Method(1),
		verbs.OpRead, verbs.RemoteRead, mad.Method(1))
	if want := "4 0x3 01 4 RemoteRead   Get"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestFailures(t *testing.T) {
	simulate(t, func(t *testing.T, f *verbena.Fabric) {
		write := writer(t, f, 0)
		ok(t, f.Fail("node1", verbena.Failure{What: "completion", Nth: 2, Status: verbs.RemoteAccessError}), write())
		ok(t, f.Fail("", verbena.Failure{What: "open_device", Errno: syscall.EACCES}))
		if _, err := f.Host("node2").Open(""); !errors.Is(err, syscall.EACCES) {
			t.Error(err)
		}
		if err := write(); !errors.Is(err, verbs.RemoteAccessError) {
			t.Error(err)
		}
		_, noHost := f.Host("node9").Adapters()
		for words, err := range map[string]error{
			"reg_mr":       f.Fail("", verbena.Failure{What: "x"}),
			"node1, node2": noHost,
			"percentage":   f.Impair("node1", verbena.Impairment{Loss: 2}),
		} {
			if err == nil || !strings.Contains(err.Error(), words) {
				t.Errorf("%v lacks %q", err, words)
			}
		}
	})
}

func TestPartitions(t *testing.T) {
	simulate(t, func(t *testing.T, f *verbena.Fabric) {
		ok(t, f.AddPartition(verbena.Partition{
			Name: "p", PKey: 0x10, Full: []string{"node1"}, Limited: []string{"node2"},
		}))
		write := writer(t, f, 0x10)
		ok(t, write(), f.RemovePartition("p", "node2"))
		if !errors.Is(write(), verbs.RetriesExceeded) {
			t.Error("the write went through")
		}
	})
}

func TestCloseNamesLeaksAndEndsThem(t *testing.T) {
	t.Parallel()
	f := Must(verbena.Start(verbena.Config{File: "examples/two-rails.yaml"}))
	d := Must(f.Host("compute1").Open(""))
	cq := Must(d.NewCQ(0))
	l := Must(cm.ListenStream(f.Host("storage1"), ":80"))
	const leaks = "listener or connection at 0.0.0.0:80; device compute1/mlx5_0, with [CQ"
	if err := f.Close(); err == nil || !strings.Contains(err.Error(), leaks) {
		t.Error(err)
	}
	ok(t, f.Close())
	if _, err := l.Accept(); !errors.Is(err, verbs.ErrClosed) {
		t.Error(err)
	}
	if _, err := cq.Next(t.Context()); !errors.Is(err, verbs.ErrRemoved) {
		t.Error(err)
	}
	if err := f.LinkUp("compute1"); !errors.Is(err, verbs.ErrClosed) {
		t.Error(err)
	}
	ok(t, d.Close(), l.Close())
}
