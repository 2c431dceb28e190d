package verbena_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
	"unsafe"

	"github.com/verbena-ib/verbena"
	"github.com/verbena-ib/verbena/cm"
	. "github.com/verbena-ib/verbena/internal/testing/fabrictest"
	"github.com/verbena-ib/verbena/verbs"
)

const (
	messageSize = 64
	sendDepth   = 4
)

// peer is a QP with a device, a CQ and a region of its own.
type peer struct {
	*verbs.QP
	pd     *verbs.PD
	cq     *verbs.CQ
	region *verbs.Region
}

func (p *peer) spans() []verbs.Span { return []verbs.Span{p.region.Span(0, messageSize)} }

// program has a peer on node1 and one on node2.
type program struct {
	*testing.T
	fabric  *verbena.Fabric
	a, b    *peer
	devices []*verbs.Device
}

// runProgram runs a program in simulated time, closes its devices, and returns what its fabric
// has reported and the error of closing that.
func runProgram(t *testing.T, c verbena.Config, run func(*program)) (reports []verbena.Report, err error) {
	synctest.Test(t, func(t *testing.T) {
		p := &program{T: t, fabric: Must(verbena.Start(c))}
		defer func() {
			for _, d := range p.devices {
				d.Close()
			}
			reports = p.fabric.Reports()
			err = p.fabric.Close()
		}()
		p.a = p.open("node1", verbs.RC, 0)
		p.b = p.open("node2", verbs.RC, 0)
		p.connect(p.a, p.b)
		run(p)
	})
	return reports, err
}

func (p *program) open(host string, transport verbs.Transport, cqDepth int) *peer {
	d := Must(p.fabric.Host(host).Open(""))
	p.devices = append(p.devices, d)
	e := &peer{pd: Must(d.NewPD()), cq: Must(d.NewCQ(cqDepth))}
	const rights = verbs.LocalWrite | verbs.RemoteWrite | verbs.RemoteRead
	e.region = Must(e.pd.Register(make([]byte, 4096), rights))
	e.QP = Must(e.pd.NewQP(verbs.QPConfig{
		Transport: transport, CQ: e.cq, SendDepth: sendDepth, Inline: messageSize,
	}))
	return e
}

func (p *program) connect(a, b *peer) {
	ok(p.T, a.Connect(Must(b.Endpoint())), b.Connect(Must(a.Endpoint())))
}

// request returns one of a's, between the starts of both regions.
func (p *program) request(op verbs.Op) verbs.Send {
	return verbs.Send{Op: op, Spans: p.a.spans(), Remote: p.b.region.Remote()}
}

// expect waits for completions, each with an error or nil.
func (p *program) expect(e *peer, outcomes ...error) {
	p.Helper()
	for _, want := range outcomes {
		if _, err := e.cq.Next(p.Context()); !errors.Is(err, want) {
			p.Errorf("a request has ended with %v, want %v", err, want)
		}
	}
}

func changeBuffer(p *program) {
	ok(p.T, p.a.PostSend(p.request(verbs.OpWrite)))
	p.a.region.Bytes()[0]++
	p.expect(p.a, nil)
}

func omitFence(p *program) {
	p.b.region.Bytes()[0] = 1
	write := p.request(verbs.OpWrite)
	write.Remote = write.Remote.Add(messageSize)
	ok(p.T, p.a.PostSend(p.request(verbs.OpRead), write))
	p.expect(p.a, nil, nil)
}

func neverPoll(p *program) {
	for range sendDepth {
		ok(p.T, p.a.PostSend(p.request(verbs.OpWrite)))
	}
	time.Sleep(time.Second)
	if err := p.a.PostSend(p.request(verbs.OpWrite)); !errors.Is(err, syscall.ENOMEM) {
		p.Errorf("a post to a full queue gives %v", err)
	}
}

func overrunCQ(p *program) {
	p.a = p.open("node1", verbs.RC, 2)
	p.b = p.open("node2", verbs.RC, 0)
	p.connect(p.a, p.b)
	for range 3 {
		ok(p.T, p.a.PostSend(p.request(verbs.OpWrite)))
	}
	time.Sleep(time.Second)
	p.expect(p.a, nil, nil, syscall.EOVERFLOW)
}

func readTooMuch(p *program) {
	p.a = p.open("node1", verbs.RC, 0)
	p.b = p.open("node2", verbs.RC, 0)
	ok(p.T, p.a.Connect(Must(p.b.Endpoint())))
	from := Must(p.a.Endpoint())
	attr := verbs.Attr{
		State: verbs.StateRTR, Path: Must(p.b.PathTo(from)), MTU: from.MTU, PeerQP: from.QP,
		RecvPSN: from.PSN, ReadsIn: 1, RNRWait: time.Millisecond,
	}
	const toRTR = verbs.AttrState | verbs.AttrPath | verbs.AttrMTU | verbs.AttrPeerQP |
		verbs.AttrRecvPSN | verbs.AttrReadsIn | verbs.AttrRNRWait
	ok(p.T, p.b.Modify(attr, toRTR))
	ok(p.T, p.a.PostSend(p.request(verbs.OpRead), p.request(verbs.OpRead)))
	p.expect(p.a, nil, verbs.RemoteInvalidRequest)
}

func closeSource(p *program) {
	ok(p.T, p.a.PostSend(p.request(verbs.OpWrite)), p.a.region.Close())
	p.expect(p.a, verbs.LocalProtectionError)
}

func closeTarget(p *program) {
	ok(p.T, p.a.PostSend(p.request(verbs.OpWrite)), p.b.region.Close())
	p.expect(p.a, verbs.RemoteAccessError)
}

func closePeer(p *program) {
	ok(p.T, p.a.PostSend(p.request(verbs.OpWrite)), p.b.Close())
	p.expect(p.a, verbs.RetriesExceeded)
}

func closeReceiveBuffer(p *program) {
	ok(p.T, p.b.PostRecv(verbs.Recv{Spans: p.b.spans()}), p.b.region.Close())
	ok(p.T, p.a.PostSend(p.request(verbs.OpSend)))
	p.expect(p.b, verbs.LocalProtectionError)
}

func closeAddressHandle(p *program) {
	e := p.open("node1", verbs.UD, 0)
	ah := Must(e.pd.NewAH(Must(e.PathTo(Must(e.Endpoint())))))
	ok(p.T, e.PostSend(verbs.Send{To: verbs.Destination{AH: ah, QP: e.Num()}}), ah.Close())
	p.expect(e, verbs.LocalQPError)
}

// callerIn returns the frame that has called package verbs.
func callerIn(stack verbena.Stack) verbena.Frame {
	isOutsideVerbs := func(f verbena.Frame) bool { return !strings.Contains(f.Function, "/verbs.") }
	return stack.Frames[slices.IndexFunc(stack.Frames, isOutsideVerbs)]
}

// sourceLine returns the text of a frame's line, which must be in this package.
func sourceLine(f verbena.Frame) string {
	text := Must(os.ReadFile(filepath.Base(f.File)))
	return strings.Split(string(text), "\n")[f.Line-1]
}

func TestMistakesAreReportedWithTheirCallers(t *testing.T) {
	const send, closing = ".PostSend(", ".Close()"
	for _, c := range []struct {
		run   func(*program)
		check string
		calls []string // a part of the innermost line of the program's, in each stack
	}{
		{changeBuffer, "buffer-changed", []string{send}},
		{omitFence, "missing-fence", []string{send, send}},
		{neverPoll, "send-queue-overflow", []string{"err := p.a.PostSend(", ".NewQP("}},
		{overrunCQ, "cq-overrun", []string{send, ".NewCQ("}},
		{readTooMuch, "too-many-reads", []string{send, ".Connect(", ".Modify("}},
		{closeSource, "destroyed-in-flight", []string{send, closing}},
		{closeTarget, "destroyed-in-flight", []string{send, closing}},
		{closePeer, "destroyed-in-flight", []string{send, closing}},
		{closeReceiveBuffer, "destroyed-in-flight", []string{".PostRecv(", closing}},
		{closeAddressHandle, "destroyed-in-flight", []string{send, closing}},
	} {
		function := runtime.FuncForPC(reflect.ValueOf(c.run).Pointer()).Name()
		t.Run(filepath.Ext(function)[1:], func(t *testing.T) {
			reports, err := runProgram(t, verbena.Config{Sanitize: true}, c.run)
			if len(reports) != 1 || reports[0].Check != c.check || len(reports[0].Stacks) != len(c.calls) {
				t.Fatalf("want one %s with %d stacks, got %v", c.check, len(c.calls), reports)
			}
			if got := callerIn(reports[0].Stacks[0]).Function; got != function {
				t.Errorf("the request was posted by %s", got)
			}
			for i, stack := range reports[0].Stacks {
				if line := sourceLine(callerIn(stack)); !strings.Contains(line, c.calls[i]) {
					t.Errorf("%s at %q, and not by %s", stack.Role, line, c.calls[i])
				}
			}
			closed, _ := errors.AsType[verbena.Report](err)
			if !reflect.DeepEqual(closed, reports[0]) {
				t.Errorf("closing the fabric gives %v", err)
			}
		})
	}
}

func TestCorrectProgramsDrawNoReport(t *testing.T) {
	for name, run := range map[string]func(*program){
		"an inline buffer changes":           changeInlineBuffer,
		"a fence follows a read":             forwardWithFence,
		"the queue is filled again":          refillQueue,
		"requests are flushed, then closed":  flushAndClose,
		"a poller never sleeps":              spinOnTwoQPs,
		"nothing waits for a completion":     neverWait,
		"a stream carries bytes in each way": echoOnStream,
	} {
		t.Run(name, func(t *testing.T) {
			reports, err := runProgram(t, verbena.Config{Sanitize: true}, run)
			if reports != nil || err != nil {
				t.Errorf("the reports are %v, and closing gives %v", reports, err)
			}
		})
	}
}

func (p *program) wantAtTarget(offset int, want byte) {
	p.Helper()
	Must(p.b.Query()) // which takes the fabric's lock, and so sees what the adapter has stored
	if got := p.b.region.Bytes()[offset]; got != want {
		p.Errorf("the target has %d at %d, want %d", got, offset, want)
	}
}

func changeInlineBuffer(p *program) {
	write := p.request(verbs.OpWrite)
	write.Inline = true
	p.a.region.Bytes()[0] = 1
	ok(p.T, p.a.PostSend(write))
	p.a.region.Bytes()[0] = 2
	p.expect(p.a, nil)
	p.wantAtTarget(0, 1)
}

func forwardWithFence(p *program) {
	p.b.region.Bytes()[0] = 1
	write := p.request(verbs.OpWrite)
	write.Remote = write.Remote.Add(messageSize)
	write.Fence = true
	ok(p.T, p.a.PostSend(p.request(verbs.OpRead), write))
	p.expect(p.a, nil, nil)
	p.wantAtTarget(messageSize, 1)
}

func refillQueue(p *program) {
	batch := slices.Repeat([]verbs.Send{p.request(verbs.OpWrite)}, sendDepth)
	for i := range sendDepth - 1 {
		batch[i].Unsignaled = true
	}
	for range 10 {
		ok(p.T, p.a.PostSend(batch...))
		p.expect(p.a, nil)
	}
}

func flushAndClose(p *program) {
	ok(p.T, p.a.PostSend(p.request(verbs.OpSend))) // for which no receive is posted
	ok(p.T, p.a.Modify(verbs.Attr{State: verbs.StateError}, verbs.AttrState))
	p.expect(p.a, verbs.Flushed)
	ok(p.T, p.a.region.Close(), p.b.Close())
}

// spinOnTwoQPs polls without sleeping, so simulated time stands still and no timer fires.
func spinOnTwoQPs(p *program) {
	ok(p.T, p.a.PostSend(p.request(verbs.OpWrite)), p.b.PostSend(verbs.Send{Op: verbs.OpWrite}))
	for range 100 {
		if Must(p.a.cq.Poll(make([]verbs.Completion, 1))) == 1 {
			return
		}
	}
	p.Error("the earlier of two QPs never starts")
}

func neverWait(p *program) {
	p.a.region.Bytes()[0] = 1
	ok(p.T, p.a.PostSend(p.request(verbs.OpWrite)))
	time.Sleep(time.Second)
	p.wantAtTarget(0, 1)
}

func echoOnStream(p *program) {
	listener := Must(cm.ListenStream(p.fabric.Host("node2"), ":80"))
	defer listener.Close()
	client := Must(cm.DialStream(p.Context(), p.fabric.Host("node1"), "node2:80"))
	defer client.Close()
	server := Must(listener.Accept())
	sent := bytes.Repeat([]byte("0123456789abc"), 1<<17)
	var both sync.WaitGroup
	defer both.Wait()
	both.Go(func() {
		defer server.Close()
		Must(io.Copy(server, server))
	})
	both.Go(func() {
		for chunk := range slices.Chunk(sent, 1000) {
			Must(client.Write(chunk))
		}
		check(client.(*cm.Stream).CloseWrite())
	})
	if got := Must(io.ReadAll(client)); !bytes.Equal(got, sent) {
		p.Errorf("%d bytes have come back, which differ from the %d that were sent", len(got), len(sent))
	}
}

func TestMistakesStayHiddenWithoutSanitize(t *testing.T) {
	reports, err := runProgram(t, verbena.Config{}, changeBuffer)
	if reports != nil || err != nil {
		t.Errorf("the reports are %v, and closing gives %v", reports, err)
	}
}

func TestCloseReturnsEachReportWithItsRepeats(t *testing.T) {
	reports, err := runProgram(t, verbena.Config{Sanitize: true}, func(p *program) {
		for range 3 {
			changeBuffer(p)
		}
		closePeer(p)
	})
	if len(reports) != 2 || reports[0].Count != 3 || reports[1].Count != 1 {
		t.Fatalf("the reports are %v", reports)
	}
	if want := reports[0].Error() + "\n" + reports[1].Error(); fmt.Sprint(err) != want {
		t.Errorf("closing gives\n%v\nwant\n%s", err, want)
	}
	for _, part := range []string{"(3 times)", "sanitize_test.go:", "On hardware: The", "To fix it: Leave"} {
		if !strings.Contains(reports[0].Error(), part) {
			t.Errorf("%q is not in %v", part, reports[0])
		}
	}
}

func writeSuppressions(t *testing.T, rules string) (path string) {
	path = filepath.Join(t.TempDir(), "rules")
	ok(t, os.WriteFile(path, []byte(rules), 0o600))
	return path
}

func TestSuppressionsSilenceReportsByGoNames(t *testing.T) {
	for rule, left := range map[string][]string{
		"buffer-changed:*.changeBuffer": {"destroyed-in-flight"},
		"*:*/verbs.(*QP).Close":         {"buffer-changed"},
		"*:sanitize_test.go":            nil,
		"cq-overrun:*":                  {"buffer-changed", "destroyed-in-flight"},
	} {
		c := verbena.Config{Sanitize: true, Suppressions: writeSuppressions(t, rule)}
		reports, err := runProgram(t, c, func(p *program) {
			changeBuffer(p)
			closePeer(p)
		})
		var checks []string
		for _, r := range reports {
			checks = append(checks, r.Check)
		}
		if !slices.Equal(checks, left) || (err == nil) != (left == nil) {
			t.Errorf("%s leaves %v, want %v; closing gives %v", rule, checks, left, err)
		}
	}
}

func TestBadSuppressionsKeepAFabricFromStarting(t *testing.T) {
	for want, c := range map[string]verbena.Config{
		"needs Config.Sanitize":          {Suppressions: writeSuppressions(t, "")},
		`rules:2: "race" is not a check`: {Sanitize: true, Suppressions: writeSuppressions(t, "\nrace:f")},
		"no such file":                   {Sanitize: true, Suppressions: filepath.Join(t.TempDir(), "none")},
	} {
		if _, err := verbena.Start(c); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("starting gives %v, want %s", err, want)
		}
	}
}

// alignedPages returns memory that starts at the start of a page.
func alignedPages(n int) []byte {
	size := os.Getpagesize()
	memory := make([]byte, (n+1)*size)
	skip := size - int(uintptr(unsafe.Pointer(&memory[0])))%size
	return memory[skip:][:n*size]
}

func TestMemlockLimitsEachHost(t *testing.T) {
	f := verbena.New(t, verbena.Config{Memlock: uint64(4 * os.Getpagesize())})
	register := func(host, adapter string, pages int) (*verbs.Device, error) {
		d := Must(f.Host(host).Open(adapter))
		t.Cleanup(func() { d.Close() })
		_, err := Must(d.NewPD()).Register(alignedPages(pages), verbs.LocalWrite)
		return d, err
	}
	first := Must(register("node1", "hca0", 3))
	_, err := register("node1", "hca1", 2)
	if !errors.Is(err, syscall.ENOMEM) || !strings.Contains(err.Error(), "locked memory") {
		t.Errorf("passing the limit on a second adapter gives %v", err)
	}
	Must(register("node2", "hca0", 4))
	ok(t, first.Close())
	Must(register("node1", "hca1", 4))
}

func TestPostsAndPollsCanBeMadeToFail(t *testing.T) {
	for what, call := range map[string]func(*program) error{
		verbena.FailPostSend: func(p *program) error { return p.a.PostSend(p.request(verbs.OpWrite)) },
		verbena.FailPostRecv: func(p *program) error { return p.a.PostRecv(verbs.Recv{}) },
		verbena.FailPollCQ: func(p *program) error {
			_, err := p.a.cq.Poll(make([]verbs.Completion, 1))
			return err
		},
	} {
		for _, sanitize := range []bool{false, true} {
			_, err := runProgram(t, verbena.Config{Sanitize: sanitize}, func(p *program) {
				ok(p.T, p.fabric.Fail("node2", verbena.Failure{What: what, Nth: verbena.EveryTime}))
				ok(p.T, p.fabric.Fail("node1", verbena.Failure{What: what, Nth: 2, Errno: syscall.EIO}))
				for i, want := range []error{nil, syscall.EIO, nil} {
					if err := call(p); !errors.Is(err, want) {
						p.Errorf("%s number %d gives %v, want %v", what, i+1, err, want)
					}
				}
			})
			ok(t, err)
		}
	}
}

func TestAFailedPostOrPollLosesAndAddsNothing(t *testing.T) {
	_, err := runProgram(t, verbena.Config{}, func(p *program) {
		ok(p.T, p.fabric.Fail("", verbena.Failure{What: verbena.FailPostSend}))
		if err := p.a.PostSend(verbs.Send{Op: verbs.OpWrite, ID: 1}); !errors.Is(err, syscall.ENOMEM) {
			p.Errorf("the post gives %v", err)
		}
		ok(p.T, p.a.PostSend(verbs.Send{Op: verbs.OpWrite, ID: 2}))
		ok(p.T, p.fabric.Fail("", verbena.Failure{What: verbena.FailPollCQ}))
		p.expect(p.a, syscall.ENOMEM)
		if c := Must(p.a.cq.Next(p.Context())); c.ID != 2 {
			p.Errorf("request %d has completed", c.ID)
		}
	})
	ok(t, err)
}
