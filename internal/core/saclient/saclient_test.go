package saclient_test

import (
	"errors"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/verbena-ib/verbena/internal/core/saclient"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
	. "github.com/verbena-ib/verbena/internal/testing/fabrictest"
	"github.com/verbena-ib/verbena/internal/wire"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// rig is the client on host a, and a record of the requests that reach the SA.
type rig struct {
	*Fabric
	t        *testing.T
	port     *fabric.Port
	client   *saclient.Client
	requests []*wire.MAD
	toLose   int // how many of the next requests the SA does not get
}

func withRig(t *testing.T, test func(t *testing.T, r *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{Fabric: FromYAML(t, TwoPorts), t: t}
		r.port = r.Port("a")
		d := r.Device("a")
		r.Net.Do(func() { r.client = Must(r.SA.On(d, r.port)) })
		r.FilterMADs("s/0", func(m *wire.MAD) int {
			r.requests = append(r.requests, m)
			if r.toLose > 0 {
				r.toLose--
				return 0
			}
			return 1
		})
		test(t, r)
	})
}

func (r *rig) lose(n int) { r.Net.Do(func() { r.toLose = n }) }

// do makes a call with the Loop held, and lets every timer run out.
func (r *rig) do(call func()) {
	r.Change(call)
	time.Sleep(time.Minute)
	synctest.Wait()
}

// wantRequests checks the methods of the requests since the last check, and returns those.
func (r *rig) wantRequests(want ...wire.Method) []*wire.MAD {
	r.t.Helper()
	r.Net.Lock()
	defer r.Net.Unlock()
	requests := r.requests
	r.requests = nil
	var got []wire.Method
	for _, m := range requests {
		got = append(got, m.Method())
	}
	if !slices.Equal(got, want) {
		r.t.Fatalf("the SA was sent the methods %v, want %v", got, want)
	}
	return requests
}

// pathResult is the outcome of a query for a path.
type pathResult struct {
	path    wire.PathRecord
	err     error
	elapsed time.Duration
}

const pathTimeout = 2 * time.Second

// findPath queries for a path to host b. meanwhile, if not nil, runs while the query is in flight.
func (r *rig) findPath(partition ib.PKey, meanwhile func(cancel func())) pathResult {
	r.t.Helper()
	var results []pathResult
	to, start := r.Port("b"), time.Now()
	done := func(path wire.PathRecord, err error) {
		results = append(results, pathResult{path: path, err: err, elapsed: time.Since(start)})
	}
	r.do(func() {
		cancel := r.client.Path(to.GID(), partition, 0, pathTimeout, done)
		if len(results) > 0 {
			r.t.Error("done was called before Path returned")
		}
		if meanwhile != nil {
			meanwhile(cancel)
		}
	})
	if len(results) != 1 {
		r.t.Fatalf("done was called %d times", len(results))
	}
	return results[0]
}

func TestPath(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		got := r.findPath(ib.DefaultPKey, nil)
		slid, dlid := r.Settings("a").LID, r.Settings("b").LID
		if got.err != nil || got.path.SLID != slid || got.path.DLID != dlid {
			t.Errorf("got %+v, want a path from LID %d to %d", got, slid, dlid)
		}
		r.wantRequests(wire.MethodGet)
		r.WantQuiet()
	})
}

func TestAnErrorStatusIsExplained(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		err := r.findPath(0x8123, nil).err
		if !errors.Is(err, syscall.EINVAL) || !strings.Contains(err.Error(), "share no partition") {
			t.Errorf("a path in an unknown partition gave %v", err)
		}
	})
}

func TestAQueryTriesFourTimesWithinItsTimeout(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		fourGets := slices.Repeat([]wire.Method{wire.MethodGet}, 4)
		r.lose(3)
		got := r.findPath(ib.DefaultPKey, nil)
		if got.err != nil || got.elapsed != pathTimeout*3/4 {
			t.Errorf("after three losses: %v after %v", got.err, got.elapsed)
		}
		r.wantRequests(fourGets...)

		r.lose(4)
		got = r.findPath(ib.DefaultPKey, nil)
		if !errors.Is(got.err, syscall.ETIMEDOUT) || got.elapsed != pathTimeout {
			t.Errorf("after four losses: %v after %v", got.err, got.elapsed)
		}
		r.wantRequests(fourGets...)
		r.WantNoWaits()
	})
}

func TestACancelledQueryIsNotRetried(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.lose(1)
		got := r.findPath(ib.DefaultPKey, func(cancel func()) { cancel() })
		if !errors.Is(got.err, syscall.ECANCELED) || got.elapsed != 0 {
			t.Errorf("got %v after %v", got.err, got.elapsed)
		}
		r.wantRequests(wire.MethodGet)
	})
}

func TestAPortThatIsDownCannotQuery(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.do(func() { r.port.SetCut(true) })
		if got := r.findPath(ib.DefaultPKey, nil); !errors.Is(got.err, syscall.ENETDOWN) {
			t.Errorf("got %v", got.err)
		}
		r.do(func() { r.port.SetCut(false) })
		if got := r.findPath(ib.DefaultPKey, nil); got.err != nil {
			t.Errorf("with its link back, the port got %v", got.err)
		}
	})
}

func TestAClientLastsAsLongAsItsAdapter(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		d, otherPort := r.Device("a"), r.Port("a/x/2")
		r.Net.Do(func() {
			if Must(r.SA.On(d, r.port)) != r.client || Must(r.SA.On(d, otherPort)) == r.client {
				t.Error("there is not one client for each port")
			}
		})

		r.lose(1)
		got := r.findPath(ib.DefaultPKey, func(func()) { d.Remove() })
		if !errors.Is(got.err, syscall.EIO) {
			t.Errorf("a query on an adapter that was removed gave %v", got.err)
		}

		r.do(func() { r.client = Must(r.SA.On(Must(d.Host.Add(d.Name, d.Adapter)), r.port)) })
		if got := r.findPath(ib.DefaultPKey, nil); got.err != nil {
			t.Errorf("with its adapter back, the port got %v", got.err)
		}
	})
}

func TestAddressOf(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.Net.Lock()
		defer r.Net.Unlock()
		settings := r.port.Settings()
		settings.LID = 0x40
		settings.LMC = 2
		r.port.Configure(settings)

		record := wire.PathRecord{
			SLID: 0x43, DLID: 9, SL: 5, Rate: wire.Exact[ib.RateCode](7),
			DGID: ib.GID{15: 1}, HopLimit: 1, TrafficClass: 6, FlowLabel: 8,
		}
		want := ib.Path{Port: 1, DLID: 9, SL: 5, PathBits: 3, StaticRate: 7}
		if got := saclient.AddressOf(&record, r.port); got != want {
			t.Errorf("a path within the subnet has the address %+v, want %+v", got, want)
		}

		record.HopLimit = 2
		want = ib.Path{
			Port: 1, DLID: 9, SL: 5, PathBits: 3, StaticRate: 7,
			Global: true, DGID: record.DGID, HopLimit: 2, TrafficClass: 6, FlowLabel: 8,
		}
		if got := saclient.AddressOf(&record, r.port); got != want {
			t.Errorf("a path through a router has the address %+v, want %+v", got, want)
		}
	})
}
