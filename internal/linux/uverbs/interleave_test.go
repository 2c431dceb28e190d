//go:build linux

package uverbs_test

import (
	"encoding/binary"
	"fmt"
	"hash"
	"hash/fnv"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/cluster"
	"github.com/verbena-ib/verbena/internal/config/topology"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/linux/direct"
	"github.com/verbena-ib/verbena/internal/linux/kernel"
	"github.com/verbena-ib/verbena/internal/linux/linuxtest"
	"github.com/verbena-ib/verbena/internal/linux/uverbs"
	"github.com/verbena-ib/verbena/internal/testing/fabrictest"
)

// These tests run the real library, in testdata/senders.c, against the real engine, and let a
// seed decide who moves next:
//
//   - a sender, by some instructions or system calls;
//   - the engine, which answers the doorbells or revokes a grant. Before each of its steps on a
//     shared ring, senders may move again;
//   - the program's main thread, which takes events and completions.
//
// A sender may also be parked where the engine cannot tell whether it is copying. No timer runs,
// so nothing but the protocol makes progress. After each round, every request must have
// completed once and in order, every write and atomic must have taken effect once, and the
// counters, which are read after every move, must be exact.

// As in testdata/senders.c.
const (
	threads = 4
	rounds  = 8
)

// command is what the program's main thread is told to do.
type command byte

const (
	start      command = 's'
	consume    command = 'c'
	checkRound command = 'r'
	finish     command = 'f'
)

// coverage counts how often a run has reached what is hard to reach.
type coverage struct {
	direct      uint64 // messages
	movesInside int    // of senders, between two steps of the engine
	pending     int    // revocations that could not finish at once
}

// counts is what the fabric has counted.
type counts struct {
	packets uint64 // that the target's port has received
	direct  uint64 // messages on the direct path
}

// mix is the chances of a round's moves. All but maxMovesInside are percentages.
type mix struct {
	drains, revocations int // of the round's moves
	movesInside         int // of the engine's steps, before which senders move
	maxMovesInside      int // before one step
	senderChanges       int // of the senders' moves, for which a sender is drawn anew
}

// explorer makes one run.
type explorer struct {
	*rand.Rand
	net     *fabric.Network
	manager *direct.Manager
	files   []*uverbs.File // the sending device, and the target
	qps     []*hca.QP
	target  *fabric.Port

	commands, answers *os.File
	senders           []*tracee

	mix      mix
	inEngine bool    // this goroutine is running the engine, so senders can be moved
	current  *tracee // the sender that moved last

	counted      counts
	otherPackets uint64      // how many of the target's packets were not the program's
	trace        hash.Hash64 // of all that has happened
	coverage
}

// answer is the main thread's, to any command.
type answer struct {
	Digest          uint32 // of the completions so far
	Posted, Atomics uint32 // all send requests so far, and the atomics among them
}

// command has the main thread do something, and waits until it has.
func (e *explorer) command(c command) (a answer) {
	_, err := e.commands.Write([]byte{byte(c)})
	check(err)
	check(binary.Read(e.answers, binary.NativeEndian, &a))
	fmt.Fprint(e.trace, c, a.Digest)
	return a
}

// checkPackets is for the end of a round. Each request is one packet, whoever has carried it out,
// except that an atomic is sent again if it has met a revocation that could not finish at once.
func (e *explorer) checkPackets(a answer) {
	e.readCounters()
	packets := uint32(e.counted.packets - e.otherPackets)
	if packets < a.Posted || packets > a.Posted && a.Atomics == 0 {
		panic(fmt.Errorf("%d requests were counted as %d packets", a.Posted, packets))
	}
}

// readCounters reads the counters, wherever the senders are, and checks that none has gone back.
func (e *explorer) readCounters() {
	last := e.counted
	e.net.Do(func() {
		e.counted.packets = e.target.Counters()[ib.ReceivedPackets]
		e.counted.direct = e.manager.Carried()
	})
	if e.counted.packets < last.packets || e.counted.direct < last.direct {
		panic(fmt.Errorf("the counters have gone back from %+v to %+v", last, e.counted))
	}
}

func (e *explorer) unfinished() []*tracee {
	return slices.DeleteFunc(slices.Clone(e.senders), func(t *tracee) bool { return t.marked })
}

// nextSender mostly keeps to one, so that the others stay where they are for long.
func (e *explorer) nextSender() *tracee {
	canGoOn := e.current != nil && !e.current.marked && !e.current.parked
	if !canGoOn || e.IntN(100) < e.mix.senderChanges {
		e.current = nil
		if candidates := e.unfinished(); len(candidates) > 0 {
			e.current = candidates[e.IntN(len(candidates))]
		}
	}
	return e.current
}

// moveSender takes a sender to a system call's entry or exit, or some instructions beyond.
func (e *explorer) moveSender() {
	const longestStretch = 500 // about as many instructions as lie between two calls
	t := e.nextSender()
	switch {
	case t == nil:
	case t.parked:
		if e.IntN(3) == 0 {
			t.unpark()
		}
	default:
		calls := t.run(unix.PTRACE_SYSCALL, e.IntN(7))
		instructions := t.run(unix.PTRACE_SINGLESTEP, e.IntN(2)*e.IntN(longestStretch))
		if !t.marked && e.IntN(8) == 0 {
			t.park()
		}
		fmt.Fprint(e.trace, slices.Index(e.senders, t), calls, instructions, t.marked)
	}
}

func (e *explorer) onEngineStep() {
	if !e.inEngine || e.IntN(100) >= e.mix.movesInside {
		return
	}
	for range 1 + e.IntN(e.mix.maxMovesInside) {
		e.movesInside++
		e.moveSender()
	}
}

func (e *explorer) runEngine(work func()) {
	e.net.Do(func() {
		e.inEngine = true
		defer func() { e.inEngine = false }()
		work()
		e.net.Settle()
		for _, wait := range e.net.Causes.Waits() {
			if strings.Contains(wait.For, "to finish a copy") {
				e.pending++
			}
		}
	})
}

func (e *explorer) drain() { e.runEngine(e.files[0].Drain) }

// revoke queries a QP, which revokes its grants in both directions.
func (e *explorer) revoke() {
	e.runEngine(func() { e.qps[e.IntN(len(e.qps))].Query() })
}

// drawMix gives each round a mix of its own, since some faults hide behind a busy engine, and any
// revocation would mend a lost doorbell.
func (e *explorer) drawMix() {
	e.mix = mix{
		drains:         10 + e.IntN(30),
		revocations:    e.IntN(2) * e.IntN(20),
		movesInside:    e.IntN(100),
		maxMovesInside: 2,
	}
	// An engine that comes late and then loses its core finds doorbells whose queues are being
	// worked on, and more doorbells as it reads on.
	if e.IntN(2) == 0 {
		e.mix = mix{drains: 5 + e.IntN(15), movesInside: 100, maxMovesInside: 12}
	}
	e.mix.senderChanges = 10 + e.IntN(70)
}

// round goes on until every sender has made its posts, and then checks what has come of them.
func (e *explorer) round() {
	const consumes = 5 // the percentage of the moves
	for _, t := range e.senders {
		t.run(unix.PTRACE_CONT, 1)
		t.marked = false
	}
	e.drawMix()
	for len(e.unfinished()) > 0 {
		switch choice := e.IntN(100); {
		case choice < e.mix.drains:
			e.drain()
		case choice < e.mix.drains+e.mix.revocations:
			e.revoke()
		case choice >= 100-consumes:
			e.command(consume)
		default:
			e.moveSender()
		}
		e.readCounters()
	}
	e.drain()
	e.checkPackets(e.command(checkRound))
	for _, t := range e.senders {
		t.marked = false
	}
}

func buildSenders(t *testing.T) (program string) {
	return linuxtest.Compile(t, "testdata/senders.c", "-pthread", "-rdynamic", "-Wl,-z,now")
}

// launch starts the program under a kernel, for as long as the test lasts.
func launch(t *testing.T, k *kernel.Kernel, program string, seed int, files []*os.File) (pid int) {
	return linuxtest.Start(t, k, linuxtest.Process{
		Argv: []string{program, strconv.Itoa(seed)},
		// Stepping cuts every restartable sequence short, and preemption only some.
		Env:   []string{"LD_BIND_NOW=1", "GLIBC_TUNABLES=glibc.pthread.rseq=0"},
		Files: files,
	})[0]
}

// shareOneCore makes stepping quick.
func shareOneCore(senders []*tracee) (undo func()) {
	var all, one unix.CPUSet
	check(unix.SchedGetaffinity(0, &all))
	var cpu uint32
	_, _, _ = unix.Syscall(unix.SYS_GETCPU, uintptr(unsafe.Pointer(&cpu)), 0, 0) // the pointer is good
	one.Set(int(cpu))
	check(unix.SchedSetaffinity(0, &one))
	for _, t := range senders {
		check(unix.SchedSetaffinity(t.id, &one))
	}
	return func() { check(unix.SchedSetaffinity(0, &all)) }
}

// explore makes one run, and returns a hash of all that happened in it.
func explore(t *testing.T, program string, seed int) (trace uint64, reached coverage) {
	runtime.LockOSThread() // ptrace is between threads
	defer runtime.UnlockOSThread()
	c := fabrictest.Start(t, fabrictest.Must(topology.FatTree(2, 2)), cluster.Options{})
	k := kernel.New(kernel.Config{
		Cluster: c.Cluster,
		Dir:     t.TempDir(),
		Direct:  true,
		Warn:    func(message string) { t.Log(message) },
	})
	e := &explorer{
		Rand:    rand.New(rand.NewPCG(uint64(seed), 0)),
		net:     c.Net,
		manager: k.Uverbs.Direct,
		target:  c.Port("node1/hca1"),
		trace:   fnv.New64(),
	}

	complaints := fabrictest.Must(os.Create(filepath.Join(t.TempDir(), "stderr")))
	defer complaints.Close()
	stdin, commands := linuxtest.Pipe(t)
	answers, stdout := linuxtest.Pipe(t)
	e.commands = commands
	e.answers = answers
	files := []*os.File{stdin, stdout, complaints}
	for range threads {
		parking, wake := linuxtest.Pipe(t)
		files = append(files, parking)
		e.senders = append(e.senders, &tracee{wake: wake})
	}
	pid := launch(t, k, program, seed, files)
	stdout.Close()
	limit := linuxtest.TimeLimit(t, time.Minute)
	timeout := time.AfterFunc(limit, func() { _ = unix.Kill(pid, unix.SIGKILL) })
	defer func() {
		timeout.Stop()
		_ = unix.Kill(pid, unix.SIGKILL)
		for _, sender := range e.senders {
			sender.reap()
		}
		(&tracee{id: pid}).reap()
		if failure := recover(); failure != nil {
			stderr := fabrictest.Must(os.ReadFile(complaints.Name()))
			t.Errorf("VERBENA_TEST_SEED=%d: %v\n%s", seed, failure, stderr)
		}
	}()

	e.seizeSenders(pid)
	defer shareOneCore(e.senders)()
	c.Net.Do(func() {
		c.Net.Close() // which stops its timers
		e.files = k.Uverbs.StepByHand(1, e.onEngineStep)
		e.qps = append(e.files[0].QPs(), e.files[1].QPs()...)
	})
	e.run()
	return e.trace.Sum64(), e.coverage
}

// seizeSenders starts to trace the threads whose ids the program gives first.
func (e *explorer) seizeSenders(pid int) {
	var ids [threads]int32
	check(binary.Read(e.answers, binary.NativeEndian, &ids))
	for i, sender := range e.senders {
		sender.process = pid
		sender.id = int(ids[i])
		sender.seize()
	}
}

// run takes the program from its warm-up to its end.
func (e *explorer) run() {
	e.readCounters()
	e.otherPackets = e.counted.packets
	e.command(start)
	for _, sender := range e.senders {
		sender.await()
	}
	e.readCounters()
	warmUp := e.counted.direct
	for range rounds {
		e.round()
	}
	e.command(finish)
	e.readCounters()
	e.direct = e.counted.direct - warmUp
}

// VERBENA_TEST_SEED is the first seed, and VERBENA_TEST_SEEDS how many to try.
func TestEveryInterleavingCompletesEveryRequest(t *testing.T) {
	const usualSeeds = 60
	program := buildSenders(t)
	seeds := linuxtest.Seeds(t, usualSeeds)
	var total coverage
	for _, seed := range seeds {
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			_, reached := explore(t, program, seed)
			total.direct += reached.direct
			total.movesInside += reached.movesInside
			total.pending += reached.pending
		})
	}
	t.Logf("%+v", total)
	if len(seeds) >= usualSeeds && (total.direct == 0 || total.movesInside == 0 || total.pending == 0) {
		t.Errorf("the runs reached too little: %+v", total)
	}
}

func TestASeedReplays(t *testing.T) {
	program := buildSenders(t)
	traces := map[uint64]int{}
	for _, seed := range []int{1, 2, 3, 1, 2, 3} {
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			trace, _ := explore(t, program, seed)
			traces[trace]++
		})
	}
	if len(traces) != 3 {
		t.Errorf("three seeds, each run twice, gave the traces %v", traces)
	}
}
