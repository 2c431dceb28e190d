//go:build linux

package uverbs_test

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"hash"
	"hash/fnv"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/cluster"
	"github.com/verbena-ib/verbena/internal/config/topology"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/linux/kernel"
	"github.com/verbena-ib/verbena/internal/linux/preload"
	"github.com/verbena-ib/verbena/internal/linux/rawpoll"
	"github.com/verbena-ib/verbena/internal/linux/seccomp"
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
// completed once and in order, and every write and atomic must have taken effect once.

// As in testdata/senders.c.
const (
	threads = 4
	rounds  = 8
)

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
	overdue     int    // recalls that could not finish at once
}

type explorer struct {
	*rand.Rand
	net               *fabric.Network
	commands, answers *os.File
	senders           []*tracee
	files             []*uverbs.File
	qps               []*hca.QP

	inEngine   bool // this goroutine is running the engine, so senders can be moved
	eagerness  int  // the percentage of the engine's steps before which some are
	burst      int  // the most moves before one step
	current    *tracee
	fickleness int // the percentage of moves that draw a sender anew
	trace      hash.Hash64
	coverage
}

// command has the main thread do something, and waits until it has.
func (e *explorer) command(c command) {
	_, err := e.commands.Write([]byte{byte(c)})
	check(err)
	var digest uint32
	check(binary.Read(e.answers, binary.NativeEndian, &digest))
	fmt.Fprint(e.trace, c, digest)
}

func (e *explorer) unfinished() []*tracee {
	return slices.DeleteFunc(slices.Clone(e.senders), func(t *tracee) bool { return t.marked })
}

// nextSender mostly keeps to one, so that the others stay where they are for long.
func (e *explorer) nextSender() *tracee {
	if e.current == nil || e.current.marked || e.current.parked || e.IntN(100) < e.fickleness {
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
	if !e.inEngine || e.IntN(100) >= e.eagerness {
		return
	}
	for range 1 + e.IntN(e.burst) {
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
				e.overdue++
			}
		}
	})
}

func (e *explorer) drain() { e.runEngine(e.files[0].Drain) }

// revoke queries a QP, which recalls its grants in both directions.
func (e *explorer) revoke() {
	e.runEngine(func() { e.qps[e.IntN(len(e.qps))].Query() })
}

// round draws its own mix of moves, since some faults hide behind a busy engine, and any
// revocation would mend a lost doorbell.
func (e *explorer) round() {
	for _, t := range e.senders {
		t.run(unix.PTRACE_CONT, 1)
		t.marked = false
	}
	drains, revocations := 10+e.IntN(30), e.IntN(2)*e.IntN(20)
	e.eagerness, e.burst = e.IntN(100), 2
	// An engine that comes late and then loses its core finds doorbells whose queues are being
	// worked on, and more doorbells as it reads on.
	if e.IntN(2) == 0 {
		drains, revocations = 5+e.IntN(15), 0
		e.eagerness, e.burst = 100, 12
	}
	e.fickleness = 10 + e.IntN(70)
	for len(e.unfinished()) > 0 {
		switch choice := e.IntN(100); {
		case choice < drains:
			e.drain()
		case choice < drains+revocations:
			e.revoke()
		case choice >= 95:
			e.command(consume)
		default:
			e.moveSender()
		}
	}
	e.drain()
	e.command(checkRound)
	for _, t := range e.senders {
		t.marked = false
	}
}

// subject is what a run needs built.
type subject struct{ program, library string }

func build(t *testing.T) subject {
	s := subject{program: filepath.Join(t.TempDir(), "senders"), library: fabrictest.Must(preload.Library())}
	cc := exec.Command("cc", "-D_GNU_SOURCE", "-O2", "-Wall", "-Wextra", "-Werror", "-pthread", "-rdynamic",
		"-Wl,-z,now", "testdata/senders.c", "-libverbs", "-o", s.program)
	if output, err := cc.CombinedOutput(); err != nil {
		t.Fatalf("%v (scripts/test installs what the tests need)\n%s", err, output)
	}
	return s
}

// pipe returns ends that block, and that last as long as the test.
func pipe(t *testing.T) (reader, writer *os.File) {
	var ends [2]int
	check(unix.Pipe2(ends[:], unix.O_CLOEXEC))
	reader, writer = os.NewFile(uintptr(ends[0]), "reader"), os.NewFile(uintptr(ends[1]), "writer")
	t.Cleanup(func() {
		reader.Close()
		writer.Close()
	})
	return reader, writer
}

// launch starts the program under a kernel, for as long as the test lasts.
func (s subject) launch(t *testing.T, k *kernel.Kernel, seed int, files []*os.File) (pid int) {
	attr := syscall.ProcAttr{Env: []string{
		"LD_PRELOAD=" + s.library, "LD_BIND_NOW=1",
		// Stepping cuts every restartable sequence short, and preemption only some.
		"GLIBC_TUNABLES=glibc.pthread.rseq=0",
	}}
	for _, file := range files {
		attr.Files = append(attr.Files, file.Fd())
	}
	var listener *seccomp.Listener
	served := make(chan error)
	check(rawpoll.OnOwnThread(func() (err error) {
		if listener, err = seccomp.Install(); err != nil {
			return err
		}
		go func() { served <- listener.Serve(k.Handle) }()
		pid, err = syscall.ForkExec(s.program, []string{s.program, strconv.Itoa(seed)}, &attr)
		return err
	}))
	t.Cleanup(func() {
		listener.Stop()
		check(cmp.Or(<-served, listener.Close(), k.Close()))
	})
	return pid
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
func (s subject) explore(t *testing.T, seed int) (trace uint64, reached coverage) {
	runtime.LockOSThread() // ptrace is between threads
	defer runtime.UnlockOSThread()
	c := fabrictest.Start(t, fabrictest.Must(topology.FatTree(2, 2)), cluster.Options{})
	k := kernel.New(kernel.Config{Cluster: c.Cluster, Dir: t.TempDir(), Direct: true, Warn: func(m string) { t.Log(m) }})
	e := &explorer{Rand: rand.New(rand.NewPCG(uint64(seed), 0)), net: c.Net, trace: fnv.New64()}

	complaints := fabrictest.Must(os.Create(filepath.Join(t.TempDir(), "stderr")))
	defer complaints.Close()
	stdin, commands := pipe(t)
	answers, stdout := pipe(t)
	e.commands, e.answers = commands, answers
	files := []*os.File{stdin, stdout, complaints}
	for range threads {
		parking, wake := pipe(t)
		files = append(files, parking)
		e.senders = append(e.senders, &tracee{wake: wake})
	}
	pid := s.launch(t, k, seed, files)
	stdout.Close()
	timeout := time.AfterFunc(time.Minute, func() { _ = unix.Kill(pid, unix.SIGKILL) })
	defer func() {
		timeout.Stop()
		_ = unix.Kill(pid, unix.SIGKILL)
		for _, sender := range e.senders {
			sender.reap()
		}
		(&tracee{id: pid}).reap()
		if failure := recover(); failure != nil {
			t.Errorf("VERBENA_TEST_SEED=%d: %v\n%s", seed, failure, fabrictest.Must(os.ReadFile(complaints.Name())))
		}
	}()

	var ids [threads]int32
	check(binary.Read(answers, binary.NativeEndian, &ids))
	for i, sender := range e.senders {
		sender.process, sender.id = pid, int(ids[i])
		sender.seize()
	}
	defer shareOneCore(e.senders)()
	c.Net.Do(func() {
		c.Net.Close() // which stops its timers
		e.files = k.Uverbs.StepByHand(1, e.onEngineStep)
		e.qps = append(e.files[0].QPs(), e.files[1].QPs()...)
	})
	e.command(start)
	for _, sender := range e.senders {
		sender.await()
	}
	c.Net.Do(func() {
		for _, qp := range e.qps { // which books the messages of the warm-up
			qp.Query()
		}
		e.direct = k.Uverbs.Direct.Carried()
	})
	for range rounds {
		e.round()
	}
	e.command(finish)
	c.Net.Do(func() { e.direct = k.Uverbs.Direct.Carried() - e.direct })
	return e.trace.Sum64(), e.coverage
}

func setting(name string, usual int) int {
	return fabrictest.Must(strconv.Atoi(cmp.Or(os.Getenv(name), strconv.Itoa(usual))))
}

// VERBENA_TEST_SEED is the first seed, and VERBENA_TEST_SEEDS how many to try.
func TestEveryInterleavingCompletesEveryRequest(t *testing.T) {
	const usualSeeds = 60
	s := build(t)
	first, count := setting("VERBENA_TEST_SEED", 1), setting("VERBENA_TEST_SEEDS", usualSeeds)
	if testing.Short() {
		count = min(count, 5)
	}
	var total coverage
	for seed := first; seed < first+count; seed++ {
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			_, reached := s.explore(t, seed)
			total.direct += reached.direct
			total.movesInside += reached.movesInside
			total.overdue += reached.overdue
		})
	}
	t.Logf("%+v", total)
	if count >= usualSeeds && (total.direct == 0 || total.movesInside == 0 || total.overdue == 0) {
		t.Errorf("the runs reached too little: %+v", total)
	}
}

func TestASeedReplays(t *testing.T) {
	s := build(t)
	traces := map[uint64]int{}
	for _, seed := range []int{1, 2, 3, 1, 2, 3} {
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			trace, _ := s.explore(t, seed)
			traces[trace]++
		})
	}
	if len(traces) != 3 {
		t.Errorf("three seeds, each run twice, gave the traces %v", traces)
	}
}
