//go:build linux

package differential

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"strconv"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/linux/kernel"
	"github.com/verbena-ib/verbena/internal/linux/linuxtest"
	. "github.com/verbena-ib/verbena/internal/testing/fabrictest"
)

// command is one of those of testdata/interpreter.c.
type command uint64

const (
	cmdRegister command = iota
	cmdDeregister
	cmdNewQP
	cmdModifyQP
	cmdNewAH
	cmdPostRecv
	cmdPostSend
	cmdPoll
	cmdQueryQP
)

// process is an endpoint in a process of its own, which runs testdata/interpreter.c. Its methods
// panic if that has failed.
type process struct {
	shared   []byte // the memory that it registers
	commands *bufio.Writer
	answers  *bufio.Reader
	qpType   ib.QPType
}

// newProcessPath returns the path of stock libibverbs programs, with or without the direct path.
func newProcessPath(t *testing.T, name, interpreter string, direct bool) *path {
	p := newPath(t, name)
	k := kernel.New(kernel.Config{
		Cluster: p.fabric.Cluster,
		Dir:     t.TempDir(),
		Direct:  direct,
		Warn:    func(message string) { t.Log(message) },
	})
	p.directMessages = k.Uverbs.Direct.Carried

	var processes []linuxtest.Process
	for i := range p.ends {
		stdin, commands := linuxtest.Pipe(t)
		answers, stdout := linuxtest.Pipe(t)
		defer stdout.Close()
		file, shared := newSharedMemory(t)
		p.ends[i].endpoint = &process{
			shared:   shared,
			commands: bufio.NewWriter(commands),
			answers:  bufio.NewReader(answers),
		}
		processes = append(processes, linuxtest.Process{
			Argv:  []string{interpreter, strconv.Itoa(i), strconv.Itoa(memorySize)},
			Files: []*os.File{stdin, stdout, os.Stderr, file},
		})
	}
	for _, pid := range linuxtest.Start(t, k, processes...) {
		child := Must(os.FindProcess(pid))
		limit := linuxtest.TimeLimit(t, 2*time.Minute)
		timeout := time.AfterFunc(limit, func() { _ = child.Kill() })
		t.Cleanup(func() {
			timeout.Stop()
			_ = child.Kill() // it may have ended
			Must(child.Wait())
		})
	}
	return p
}

func newSharedMemory(t *testing.T) (*os.File, []byte) {
	fd := Must(unix.MemfdCreate("memory", unix.MFD_CLOEXEC))
	file := os.NewFile(uintptr(fd), "memory")
	check(file.Truncate(memorySize))
	shared := Must(unix.Mmap(fd, 0, memorySize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED))
	t.Cleanup(func() {
		check(unix.Munmap(shared))
		check(file.Close())
	})
	return file, shared
}

func (p *process) put(words ...uint64) {
	for _, word := range words {
		Must(p.commands.Write(binary.NativeEndian.AppendUint64(p.commands.AvailableBuffer(), word)))
	}
}

func (p *process) putBytes(data []byte) {
	for _, b := range data {
		p.put(uint64(b))
	}
}

func (p *process) get() uint64 {
	check(p.commands.Flush())
	var word [8]byte
	if _, err := io.ReadFull(p.answers, word[:]); err != nil {
		panic(fmt.Errorf("the interpreter has ended: %w", err))
	}
	return binary.NativeEndian.Uint64(word[:])
}

// begin starts a command, and returns a function that waits for its end.
func (p *process) begin(c command) (await func()) {
	p.put(uint64(c))
	return func() {
		if done := command(p.get()); done != c {
			panic(fmt.Errorf("the interpreter answered command %d with %d", c, done))
		}
	}
}

func boolWord(b bool) uint64 {
	if b {
		return 1
	}
	return 0
}

func (p *process) memory() []byte { return p.shared }

func (p *process) register(id regionID, r region) (start ib.Addr, key ib.Key) {
	defer p.begin(cmdRegister)()
	p.put(uint64(id), uint64(r.pd), uint64(r.offset), uint64(r.length), uint64(r.access))
	return ib.Addr(p.get()), ib.Key(p.get())
}

func (p *process) deregister(id regionID) {
	defer p.begin(cmdDeregister)()
	p.put(uint64(id))
}

func (p *process) newQP(qpType ib.QPType, c qpConfig) ib.QPN {
	defer p.begin(cmdNewQP)()
	p.qpType = qpType
	p.put(uint64(qpType), boolWord(c.signalAll), boolWord(c.hasSRQ), uint64(c.recvPD))
	return ib.QPN(p.get())
}

func (p *process) putPath(to ib.Path) {
	p.put(uint64(to.DLID), uint64(to.SL), boolWord(to.Global))
	p.putBytes(to.DGID[:])
}

func (p *process) modifyQP(a ib.QPAttr, mask ib.QPAttrMask) {
	defer p.begin(cmdModifyQP)()
	p.put(uint64(mask), uint64(a.State), uint64(a.Access), uint64(a.QKey), uint64(a.MTU))
	p.put(uint64(a.DestQP), uint64(a.RecvPSN), uint64(a.SendPSN))
	p.put(uint64(a.RdAtomic), uint64(a.DestRdAtomic))
	p.putPath(a.Path)
}

func (p *process) newAH(to ib.Path) {
	defer p.begin(cmdNewAH)()
	p.putPath(to)
}

func (p *process) putSGEs(sges []ib.SGE) {
	p.put(uint64(len(sges)))
	for _, sge := range sges {
		p.put(uint64(sge.Addr), uint64(sge.Len), uint64(sge.LKey))
	}
}

func (p *process) postRecv(list []ib.RecvWR) {
	defer p.begin(cmdPostRecv)()
	p.put(uint64(len(list)))
	for _, wr := range list {
		p.put(uint64(wr.ID))
		p.putSGEs(wr.SGEs)
	}
}

func (p *process) postSend(list []ib.SendWR) {
	defer p.begin(cmdPostSend)()
	p.put(uint64(len(list)))
	for _, wr := range list {
		imm := binary.NativeEndian.Uint32(wr.Imm[:])
		p.put(uint64(wr.ID), uint64(wr.Op), uint64(wr.Flags), uint64(imm))
		switch {
		case p.qpType == ib.UD:
			p.put(uint64(wr.To.QPN), uint64(wr.To.QKey))
		case wr.Op.IsAtomic():
			p.put(uint64(wr.RemoteAddr), uint64(wr.RKey), wr.CompareAdd, wr.Swap)
		default:
			p.put(uint64(wr.RemoteAddr), uint64(wr.RKey))
		}
		if wr.Flags&ib.SendInline != 0 {
			p.put(uint64(len(wr.Inline)))
			p.putBytes(wr.Inline)
		} else {
			p.putSGEs(wr.SGEs)
		}
	}
}

func (p *process) poll() (all [cqCount][]ib.WC) {
	defer p.begin(cmdPoll)()
	for id := range all {
		all[id] = p.getCompletions()
	}
	return all
}

func (p *process) getCompletions() (all []ib.WC) {
	for range p.get() {
		var wc ib.WC
		wc.ID = ib.WRID(p.get())
		wc.Status = ib.WCStatus(p.get())
		wc.Op = ib.WCOpcode(p.get())
		wc.Len = uint32(p.get())
		binary.NativeEndian.PutUint32(wc.Imm[:], uint32(p.get()))
		wc.QP = ib.QPN(p.get())
		wc.SrcQP = ib.QPN(p.get())
		wc.Flags = ib.WCFlags(p.get())
		wc.PKeyIndex = uint16(p.get())
		wc.SLID = ib.LID(p.get())
		wc.SL = ib.SL(p.get())
		wc.PathBits = uint8(p.get())
		all = append(all, wc)
	}
	return all
}

func (p *process) queryQP() qpStatus {
	defer p.begin(cmdQueryQP)()
	return qpStatus{State: ib.QPState(p.get()), SendPSN: ib.PSN(p.get()), RecvPSN: ib.PSN(p.get())}
}
