package verbena_test

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/gopacket/gopacket/pcapgo"

	"github.com/verbena-ib/verbena"
	"github.com/verbena-ib/verbena/cm"
	. "github.com/verbena-ib/verbena/internal/testing/fabrictest"
	"github.com/verbena-ib/verbena/verbs"
)

func partitionsFile(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "partitions.conf")
	ok(t, os.WriteFile(path, []byte("blue=0x10, ipoib : ALL_CAS=full ;\n"), 0o644))
	return path
}

func TestBadConfigsAreRefused(t *testing.T) {
	partitions := partitionsFile(t)
	for want, c := range map[string]verbena.Config{
		"-1":                {Hosts: -1},
		"version":           {Description: "version: 9"},
		"only one of":       {File: "examples/two-rails.yaml", Hosts: 2},
		"NoSubnetManager":   {PartitionsFile: partitions, NoSubnetManager: true},
		"in one place":      {PartitionsFile: partitions, File: "examples/tenants.yaml"},
		"missing.conf":      {PartitionsFile: "missing.conf"},
		"missing/to.pcapng": {Capture: "missing/to.pcapng"},
	} {
		if _, err := verbena.Start(c); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v gives %v, want an error with %q", c, err, want)
		}
	}
}

func TestAZeroFabricGivesErrors(t *testing.T) {
	for _, f := range []*verbena.Fabric{nil, {}} {
		_, portsErr := f.Ports("")
		_, eventsErr := f.Events(t.Context(), "")
		_, openErr := f.Host("node1").Open("")
		for i, err := range []error{portsErr, eventsErr, openErr, f.Disable("node1"), f.Close()} {
			if err == nil {
				t.Errorf("call %d gives no error", i)
			}
		}
		if f.Hosts() != nil || f.Causes() != nil || f.Waits() != nil {
			t.Error("it has hosts, causes or waits")
		}
	}
}

func TestPartitionsComeFromAFile(t *testing.T) {
	f := verbena.New(t, verbena.Config{Adapters: 1, PartitionsFile: partitionsFile(t)})
	blue := Must(f.Partitions())[1]
	members := []string{"node1/hca0/1", "node2/hca0/1"}
	if blue.Name != "blue" || blue.PKey != 0x10 || !blue.IPoIB || !slices.Equal(blue.Full, members) {
		t.Errorf("the partition is %+v", blue)
	}
	ok(t, writer(t, f, 0x10)())
}

func TestWithoutASubnetManagerPortsWait(t *testing.T) {
	f := verbena.New(t, verbena.Config{NoSubnetManager: true})
	ok(t, f.LinkDown("node1"), f.LinkUp("node1"))
	for _, p := range Must(f.Ports("")) {
		if p.State != verbs.PortInit || p.LID != 0 {
			t.Errorf("%s is %v with LID %d", p.Place, p.State, p.LID)
		}
	}
	if waits := f.Waits(); len(waits) != 1 || !strings.Contains(waits[0], "a subnet manager") {
		t.Errorf("the waits are %q", waits)
	}
}

// countPackets reads a whole capture.
func countPackets(t *testing.T, pcapng []byte) (n int) {
	t.Helper()
	reader := Must(pcapgo.NewNgReader(bytes.NewReader(pcapng), pcapgo.DefaultNgReaderOptions))
	for ; ; n++ {
		_, _, err := reader.ReadPacketData()
		if errors.Is(err, io.EOF) {
			return n
		}
		ok(t, err)
	}
}

func TestCapturesHaveTheirPlacesPackets(t *testing.T) {
	path := filepath.Join(t.TempDir(), "all.pcapng")
	f := Must(verbena.Start(verbena.Config{Capture: path}))
	var used, idle, unstopped bytes.Buffer
	stopUnstopped := Must(f.Capture(&unstopped, ""))
	t.Run("traffic", func(t *testing.T) {
		write := writer(t, f, 0)
		stopUsed := Must(f.Capture(&used, "node2/hca0"))
		stopIdle := Must(f.Capture(&idle, "node2/hca1"))
		ok(t, write(), stopUsed(), stopIdle(), write(), stopUsed())
	})
	ok(t, f.Close(), stopUnstopped())

	// A write is a request and its ACK.
	got := []int{countPackets(t, used.Bytes()), countPackets(t, idle.Bytes()), countPackets(t, unstopped.Bytes())}
	if want := []int{2, 0, 4}; !slices.Equal(got, want) {
		t.Errorf("the captures have %v packets, want %v", got, want)
	}
	if n := countPackets(t, Must(os.ReadFile(path))); n < 50 {
		t.Errorf("the file has %d packets, too few to include the subnet manager's", n)
	}
}

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, io.ErrShortWrite }

func TestACaptureReportsItsWritersError(t *testing.T) {
	simulate(t, func(t *testing.T, f *verbena.Fabric) {
		stop := Must(f.Capture(fullDisk{}, ""))
		ok(t, writer(t, f, 0)())
		if err := stop(); !errors.Is(err, io.ErrShortWrite) {
			t.Error(err)
		}
	})
}

func TestStrictFailsMisuseAndNotInjectedFaults(t *testing.T) {
	badKey := func(t *testing.T, f *verbena.Fabric) {
		qps, regions := pair(t, f, 0)
		remote := regions[1].Remote()
		remote.Key++
		spans := []verbs.Span{regions[0].Span(0, 8)}
		ok(t, qps[0].PostSend(verbs.Send{Op: verbs.OpWrite, Spans: spans, Remote: remote}))
		if _, err := qps[0].Config().CQ.Next(t.Context()); !errors.Is(err, verbs.RemoteAccessError) {
			t.Error(err)
		}
	}
	injected := func(t *testing.T, f *verbena.Fabric) {
		write := writer(t, f, 0)
		ok(t, f.Fail("", verbena.Failure{What: verbena.FailCompletion, Status: verbs.RemoteAccessError}))
		if err := write(); !errors.Is(err, verbs.RemoteAccessError) {
			t.Error(err)
		}
	}
	busy := func(t *testing.T, f *verbena.Fabric) {
		qps, _ := pair(t, f, 0)
		if err := qps[0].Config().CQ.Close(); !errors.Is(err, syscall.EBUSY) {
			t.Error(err)
		}
	}
	stream := func(t *testing.T, f *verbena.Fabric) {
		listener := Must(cm.ListenStream(f.Host("node2"), ":80"))
		client := Must(cm.DialStream(t.Context(), f.Host("node1"), "node2:80"))
		server := Must(listener.Accept())
		Must(client.Write([]byte("x")))
		ok(t, client.Close())
		Must(io.ReadAll(server))
		ok(t, server.Close(), listener.Close())
	}
	for _, c := range []struct {
		name    string
		strict  bool
		program func(*testing.T, *verbena.Fabric)
		want    string // in the error of Close, if there is to be one
	}{
		{"a wrong key", true, badKey, "REM_ACCESS_ERR"},
		{"a wrong key, not strict", false, badKey, ""},
		{"a CQ in use", true, busy, "node1/hca0: close CQ"},
		{"a stream", true, stream, ""},
		{"an injected fault", true, injected, ""},
	} {
		f := Must(verbena.Start(verbena.Config{Strict: c.strict}))
		t.Run(c.name, func(t *testing.T) { c.program(t, f) })
		err := f.Close()
		if (err != nil) != (c.want != "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: Close gives %v, want %q", c.name, err, c.want)
		}
	}
}
