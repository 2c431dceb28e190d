//go:build linux

package symbols

import (
	"slices"
	"testing"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/sanitizer"
)

func TestNoAddressesAreNoStack(t *testing.T) {
	if stack := new(Table).NewProcess().Stack(0, nil); stack != nil {
		t.Errorf("the stack is %#v", stack)
	}
}

func TestAKnownStackNeedsNeitherMemoryNorTheProcess(t *testing.T) {
	p := start(t, compileCalls(t))
	addresses := p.next()
	process := new(Table).NewProcess()
	first := process.Stack(p.thread, addresses)
	p.end()
	process.Forget(0x1000, 0x2000)
	var again sanitizer.Stack
	allocations := testing.AllocsPerRun(100, func() { again = process.Stack(p.thread, addresses) })
	if allocations != 0 || again != first {
		t.Errorf("%v allocations, and the same stack: %v", allocations, again == first)
	}
	// A new stack in known mappings does without the process too.
	expect(t, process.Stack(p.thread, addresses[1:]).Frames(), named("entry", "main"))
}

func TestKeysAreTheSameInEveryProcess(t *testing.T) {
	path := compileCalls(t, "-fPIE", "-pie")
	p := start(t, path)
	addresses := p.next()
	process := new(Table).NewProcess()
	key := process.Stack(p.thread, addresses).Key()
	if other := firstStack(t, new(Table), path).Key(); other != key {
		t.Errorf("the same calls have the keys\n%s and\n%s", key, other)
	}
	addresses[0]++
	if process.Stack(p.thread, addresses).Key() == key {
		t.Errorf("different calls have the key\n%s", key)
	}
}

func TestALibraryInThePlaceOfAnother(t *testing.T) {
	libraries := []string{compileLibrary(t, "calls.c", "liba.so"), compileLibrary(t, "calls.c", "libb.so")}
	p := start(t, compile(t, "cc", "loader.c", "loader", "-g", "-ldl"), libraries...)
	process := new(Table).NewProcess()
	var stacks []sanitizer.Stack
	for range libraries {
		addresses := p.next()
		stacks = append(stacks, process.Stack(p.thread, addresses))
		process.Forget(addresses[0], addresses[0]+1)
	}
	want := callsWithLines(t)
	want[len(want)-1] = at(t, "main", "loader.c", "in main")
	for i, stack := range stacks {
		frames := stack.Frames()
		expect(t, frames, want)
		if frames[0].Module != libraries[i] {
			t.Errorf("stack %d starts in %s, want %s", i, frames[0].Module, libraries[i])
		}
	}
}

func TestAnEndedThreadSpoilsNoStack(t *testing.T) {
	path := compileCalls(t)
	ended := start(t, path)
	p := start(t, path)
	ended.end()
	addresses := p.next()
	process := new(Table).NewProcess()
	expect(t, process.Stack(ended.thread, addresses).Frames(), make([]sanitizer.Frame, len(addresses)))
	expect(t, process.Stack(p.thread, addresses).Frames(), named("leaf", "entry", "main"))
}

func TestAddressesOutsideAnyCode(t *testing.T) {
	p := start(t, compileCalls(t))
	addresses := slices.Concat([]ib.Addr{0, 0x1800}, p.next())
	process := new(Table).NewProcess()
	stack := process.Stack(p.thread, addresses)
	expect(t, stack.Frames(), named("", "", "leaf", "entry", "main"))
	if process.Stack(p.thread, addresses) != stack {
		t.Error("the stack is not interned")
	}
	process.Forget(0x1000, 0x2000)
	if process.Stack(p.thread, addresses) == stack {
		t.Error("the stack is not forgotten")
	}
}

func TestInternedStacksAreBounded(t *testing.T) {
	p := start(t, compileCalls(t))
	leaf := p.next()[0]
	process := new(Table).NewProcess()
	for i := range ib.Addr(maxStacks + 1) {
		process.Stack(p.thread, []ib.Addr{leaf + i%16, leaf + i/16%16, leaf + i/256})
	}
	if n := len(process.stacks); n == 0 || n > maxStacks {
		t.Errorf("%d stacks are interned, want 1 to %d", n, maxStacks)
	}
}
