package ibcm_test

// This file is the rig of the tests: two CMs in simulated time, and a trace of every message and
// event. A test drives the two users, and compares the trace with the one that it expects. A
// message is traced when it arrives, which is after the events of the call that sent it.

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/core/ibcm"
	"github.com/verbena-ib/verbena/internal/core/mad"
	"github.com/verbena-ib/verbena/internal/ib"
	. "github.com/verbena-ib/verbena/internal/testing/fabrictest"
	"github.com/verbena-ib/verbena/internal/wire"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	service    ib.ServiceID = 0x1234
	activeQPN  ib.QPN       = 0xa00
	passiveQPN ib.QPN       = 0xb00

	tick            = 4096 * time.Nanosecond
	responseTimeout = tick << 18
	serviceTimeout  = tick << 24
	timeWait        = tick << 16 // on a path with a short packet lifetime
	maxRetries      = 15
)

// end is the user of one end of a connection.
type end struct {
	*ibcm.Conn
	last ibcm.Event
}

// pair has host a, which connects, and host b, which listens.
type pair struct {
	*Fabric
	t       *testing.T
	devices map[string]*device.Device
	// request is what connect sends, and verdict what the listener answers.
	request       ibcm.Request
	verdict       ibcm.Verdict
	stopListening func()
	// a and b are the newest ends on each host.
	a, b *end
	ends []*end

	copies map[string][]int     // by message: how often each of the next few arrives
	latest map[string]*wire.MAD // by message
	trace  []string
	traced time.Time // when the trace last grew or was checked
}

// withPair runs a test in simulated time. Afterwards it closes all connections, and checks that
// nothing is left of them.
func withPair(t *testing.T, test func(t *testing.T, p *pair)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		p := newPair(t)
		test(t, p)
		for _, e := range p.ends {
			p.Net.Do(e.Close)
		}
		time.Sleep(time.Hour)
		p.wantNothingLeft()
	})
}

// withPairFor is withPair in a subtest.
func withPairFor(t *testing.T, name string, test func(t *testing.T, p *pair)) {
	t.Helper()
	t.Run(name, func(t *testing.T) { withPair(t, test) })
}

func newPair(t *testing.T) *pair {
	p := &pair{
		Fabric:  FromYAML(t, TwoPorts),
		t:       t,
		devices: map[string]*device.Device{},
		copies:  map[string][]int{},
		latest:  map[string]*wire.MAD{},
		traced:  time.Now(),
	}
	for _, host := range []string{"a", "b"} {
		p.devices[host] = p.Device(host)
		p.FilterMADs(host, func(m *wire.MAD) int { return p.arrive(host, m) })
	}
	p.request = ibcm.Request{
		Service:   service,
		Transport: wire.RC,
		Primary:   p.path("a/x/1", "b/x/1"),
		Params:    ibcm.Params{Offer: wire.Offer{QPN: activeQPN}},
	}
	p.Net.Do(func() { p.stopListening = Must(p.CM.Listen(p.devices["b"].Host, service, p.listen)) })
	return p
}

func (p *pair) path(from, to string) wire.PathRecord {
	source, destination := p.Port(from), p.Port(to)
	p.Net.Lock()
	defer p.Net.Unlock()
	return wire.PathRecord{
		SGID:     source.GID(),
		DGID:     destination.GID(),
		SLID:     source.LID(0),
		DLID:     destination.LID(0),
		PKey:     ib.DefaultPKey,
		MTU:      wire.Exact(ib.MTU1024),
		Lifetime: wire.Exact[ib.Timeout](10),
	}
}

// arrive traces a message that has reached a host, and returns how many copies to deliver.
func (p *pair) arrive(host string, m *wire.MAD) int {
	if m.Class() != wire.ClassCM {
		return 1
	}
	name := strings.TrimPrefix(m.Describe(), "CM ")
	p.latest[name] = m
	copies := 1
	if plan := p.copies[name]; len(plan) > 0 {
		copies = plan[0]
		p.copies[name] = plan[1:]
	}
	if copies == 0 {
		p.record(name + " lost")
	}
	for range copies {
		p.record(name + " to " + host)
	}
	return copies
}

// lose loses the next n messages of a name.
func (p *pair) lose(name string, n int) { p.Net.Do(func() { p.copies[name] = make([]int, n) }) }

// duplicate delivers the next message of a name twice.
func (p *pair) duplicate(name string) { p.Net.Do(func() { p.copies[name] = []int{2} }) }

// lastMessage returns the contents of the latest message of a name.
func lastMessage[R any, P interface {
	*R
	wire.Record
}](p *pair, name string) R {
	p.Net.Lock()
	defer p.Net.Unlock()
	return wire.Unpack[R, P](p.latest[name][wire.MADHeaderSize:])
}

// inject sends a message as another implementation of the CM might.
func (p *pair) inject(from, to string, attr wire.Attribute, message wire.Record) {
	p.Agent(from, mad.Registration{QP: ib.QP1}).Post(to, wire.NewConnectionMAD(attr, 1, 0, message))
}

func (p *pair) listen(c *ibcm.Conn) ibcm.Verdict {
	p.record("b: request")
	if p.verdict == ibcm.Taken {
		p.b = p.newEnd(c)
		c.Handler = p.handler("b", p.b)
	}
	return p.verdict
}

func (p *pair) newEnd(c *ibcm.Conn) *end {
	e := &end{Conn: c}
	p.ends = append(p.ends, e)
	return e
}

func (p *pair) handler(host string, user *end) ibcm.Handler {
	names := map[ibcm.EventType]string{
		ibcm.ReplyReceived: "replied",
		ibcm.Established:   "established",
		ibcm.Rejected:      "rejected",
		ibcm.Unreachable:   "unreachable",
		ibcm.Disconnected:  "disconnected",
		ibcm.TimeWaitExit:  "timewait exit",
	}
	return func(e ibcm.Event) {
		user.last = e
		line := host + ": " + names[e.Type]
		if e.TimedOut {
			line += ", timed out"
		}
		p.record(line)
	}
}

func (p *pair) record(line string) {
	if elapsed := time.Since(p.traced); elapsed > 0 {
		p.trace = append(p.trace, after(elapsed))
	}
	p.traced = time.Now()
	p.trace = append(p.trace, line)
}

// after is the line of a trace that says that time has passed.
func after(d time.Duration) string { return fmt.Sprint("after ", d) }

// times repeats some lines of a trace.
func times(n int, lines ...string) []string { return slices.Repeat(lines, n) }

// takeTrace returns the trace, and starts a new one.
func (p *pair) takeTrace() []string {
	synctest.Wait()
	p.Net.Lock()
	defer p.Net.Unlock()
	trace := p.trace
	p.trace = nil
	p.traced = time.Now()
	return trace
}

// want checks all that has happened since the last check.
func (p *pair) want(lines ...string) {
	p.t.Helper()
	if got := p.takeTrace(); !slices.Equal(got, lines) {
		p.t.Fatalf("the trace is\n\t%s\nwant\n\t%s",
			strings.Join(got, "\n\t"), strings.Join(lines, "\n\t"))
	}
}

// wantWithin is want after some time has passed.
func (p *pair) wantWithin(d time.Duration, lines ...string) {
	p.t.Helper()
	time.Sleep(d)
	p.want(lines...)
}

// wantInTheEnd is want after every timer has run out.
func (p *pair) wantInTheEnd(lines ...string) {
	p.t.Helper()
	p.wantWithin(time.Hour, lines...)
}

func (p *pair) wantNothingLeft() {
	p.t.Helper()
	p.WantNoWaits()
	p.Net.Do(func() {
		if conns, entries := p.CM.Connections(), p.CM.RemoteEntries(); conns+entries != 0 {
			p.t.Errorf("%d connections and %d remote entries are left", conns, entries)
		}
	})
}

// wantErr makes a call with the Loop held, and checks its error.
func (p *pair) wantErr(want error, call func() error) {
	p.t.Helper()
	var err error
	p.Net.Do(func() { err = call() })
	if !errors.Is(err, want) {
		p.t.Fatalf("got the error %v, want %v", err, want)
	}
}

func (p *pair) do(call func() error) {
	p.t.Helper()
	p.wantErr(nil, call)
}

func (p *pair) wantReason(e *end, want wire.RejectReason) {
	p.t.Helper()
	if e.last.Type != ibcm.Rejected || e.last.Reason != want {
		p.t.Errorf("the last event is %+v, want a rejection for reason %d", e.last, want)
	}
}

// tryConnect needs the Loop held.
func (p *pair) tryConnect() error {
	user := new(end)
	c, err := p.CM.Connect(p.devices["a"], p.request, p.handler("a", user))
	if err != nil {
		return err
	}
	user.Conn = c
	p.a = user
	p.ends = append(p.ends, user)
	return nil
}

func (p *pair) connect() { p.do(p.tryConnect) }
func (p *pair) accept()  { p.acceptWith(ibcm.Params{Offer: wire.Offer{QPN: passiveQPN}}) }
func (p *pair) confirm() { p.do(p.a.Confirm) }

func (p *pair) acceptWith(params ibcm.Params) {
	p.do(func() error { return p.b.Accept(params) })
}

// stage is how far a connection has come, which fixes the state of each end.
type stage int

const (
	afterREQ     stage = iota // a: REQ sent, b: REQ received
	afterREP                  // a: REP received, b: REP sent
	afterRTU                  // both established
	afterDREQ                 // a: DREQ sent, b: DREQ received
	afterDREP                 // both in timewait
	afterSIDRREQ              // a: SIDR_REQ sent, b: SIDR_REQ received
)

// advanceTo takes a new connection to a stage, and discards the trace of that.
func (p *pair) advanceTo(s stage) {
	steps := []func(){
		afterREQ:  p.connect,
		afterREP:  p.accept,
		afterRTU:  p.confirm,
		afterDREQ: func() { p.Net.Do(p.a.Disconnect) },
		afterDREP: func() { p.Net.Do(p.b.Disconnect) },
	}
	if s == afterSIDRREQ {
		p.request.Transport = wire.UD
		s = afterREQ
	}
	for _, step := range steps[:s+1] {
		step()
	}
	p.takeTrace()
}

// state is a state of the CM, and where to find an end that is in it.
type state struct {
	name  string
	stage stage
	host  string
}

func allStates() []state {
	return []state{
		{name: "REQ sent", stage: afterREQ, host: "a"},
		{name: "REQ received", stage: afterREQ, host: "b"},
		{name: "REP received", stage: afterREP, host: "a"},
		{name: "REP sent", stage: afterREP, host: "b"},
		{name: "established, active", stage: afterRTU, host: "a"},
		{name: "established, passive", stage: afterRTU, host: "b"},
		{name: "DREQ sent", stage: afterDREQ, host: "a"},
		{name: "DREQ received", stage: afterDREQ, host: "b"},
		{name: "timewait", stage: afterDREP, host: "a"},
		{name: "SIDR_REQ sent", stage: afterSIDRREQ, host: "a"},
		{name: "SIDR_REQ received", stage: afterSIDRREQ, host: "b"},
	}
}

// inEveryState runs a subtest for each state, with an end that is in it.
func inEveryState(t *testing.T, test func(p *pair, s state, e *end)) {
	for _, s := range allStates() {
		withPairFor(t, s.name, func(_ *testing.T, p *pair) {
			p.advanceTo(s.stage)
			if s.host == "a" {
				test(p, s, p.a)
			} else {
				test(p, s, p.b)
			}
		})
	}
}
