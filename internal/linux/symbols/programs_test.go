//go:build linux

package symbols

import (
	"bufio"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/linux/procmem"
	"github.com/verbena-ib/verbena/internal/sanitizer"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func command(t testing.TB, name string, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return exec.CommandContext(ctx, name, args...)
}

func run(t testing.TB, name string, args ...string) string {
	t.Helper()
	output, err := command(t, name, args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s %v: %v\n%s", name, args, err, output)
	}
	return string(output)
}

// compile builds a file in testdata with a compiler, and returns the path of the result.
func compile(t testing.TB, compiler, source, name string, flags ...string) string {
	t.Helper()
	dir, err := filepath.EvalSymlinks(t.TempDir())
	check(t, err)
	path := filepath.Join(dir, name)
	args := []string{"-O2", "-o", path, filepath.Join("testdata", source)}
	run(t, compiler, append(args, flags...)...)
	return path
}

func compileCalls(t testing.TB, flags ...string) string {
	t.Helper()
	return compile(t, "cc", "calls.c", "calls", flags...)
}

func compileLibrary(t testing.TB, source, name string) string {
	t.Helper()
	return compile(t, "cc", source, name, "-g", "-shared", "-fPIC", "-DLIBRARY")
}

// program is a running program that uses testdata/record.h.
type program struct {
	t      *testing.T
	thread procmem.Thread
	input  io.Writer
	output *bufio.Reader
	waits  bool
	end    func()
}

func start(t *testing.T, path string, args ...string) *program {
	t.Helper()
	cmd := command(t, path, args...)
	input, inputErr := cmd.StdinPipe()
	output, outputErr := cmd.StdoutPipe()
	check(t, errors.Join(inputErr, outputErr, cmd.Start()))
	end := func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}
	t.Cleanup(end)
	thread := procmem.Thread(cmd.Process.Pid)
	return &program{t: t, thread: thread, input: input, output: bufio.NewReader(output), end: end}
}

// next lets the program run until it records a stack, and returns the addresses.
func (p *program) next() (addresses []ib.Addr) {
	p.t.Helper()
	if p.waits {
		_, err := p.input.Write([]byte{0})
		check(p.t, err)
	}
	p.waits = true
	line, err := p.output.ReadString('\n')
	check(p.t, err)
	for word := range strings.FieldsSeq(line) {
		address, err := strconv.ParseUint(word, 0, 64)
		check(p.t, err)
		addresses = append(addresses, ib.Addr(address))
	}
	return addresses
}

// firstStack runs a program up to its first stack, and ends it before any name is looked up.
func firstStack(t *testing.T, table *Table, path string) sanitizer.Stack {
	t.Helper()
	p := start(t, path)
	defer p.end()
	return table.NewProcess().Stack(p.thread, p.next())
}

// at returns the frame of a function at the line of a file in testdata that has a comment.
func at(t *testing.T, function, source, comment string) sanitizer.Frame {
	t.Helper()
	path, err := filepath.Abs(filepath.Join("testdata", source))
	check(t, err)
	text, err := os.ReadFile(path)
	check(t, err)
	before, _, found := strings.Cut(string(text), "/* "+comment+" */")
	if !found {
		t.Fatalf("%s has no comment %q", source, comment)
	}
	return sanitizer.Frame{Function: function, File: path, Line: strings.Count(before, "\n") + 1}
}

// callsWithLines returns the stack of calls.c as DWARF has it.
func callsWithLines(t *testing.T) (frames []sanitizer.Frame) {
	t.Helper()
	for _, function := range []string{"leaf", "inner", "outer", "entry", "main"} {
		frames = append(frames, at(t, function, "calls.c", "in "+function))
	}
	return frames
}

// named returns frames that have only functions.
func named(functions ...string) (frames []sanitizer.Frame) {
	for _, function := range functions {
		frames = append(frames, sanitizer.Frame{Function: function})
	}
	return frames
}

// expect compares functions, files and lines.
func expect(t *testing.T, got, want []sanitizer.Frame) {
	t.Helper()
	same := func(a, b sanitizer.Frame) bool {
		return a.Function == b.Function && a.File == b.File && a.Line == b.Line
	}
	if !slices.EqualFunc(got, want, same) {
		t.Errorf("the frames are\n%v, want\n%v", got, want)
	}
}
