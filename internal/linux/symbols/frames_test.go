//go:build linux

package symbols

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/sanitizer"
)

// forCompilers runs a test with cc, and with clang where that is installed.
func forCompilers(t *testing.T, test func(t *testing.T, compiler string)) {
	for _, compiler := range []string{"cc", "clang"} {
		t.Run(compiler, func(t *testing.T) {
			if _, err := exec.LookPath(compiler); err != nil && compiler != "cc" {
				t.Skip(err)
			}
			test(t, compiler)
		})
	}
}

func TestFunctionsAndLinesFromDWARF(t *testing.T) {
	forCompilers(t, func(t *testing.T, compiler string) {
		for _, flags := range []string{
			"-gdwarf-4 -fPIE -pie",
			"-gdwarf-5 -fPIE -pie",
			"-gdwarf-4 -no-pie -O0",
			"-gdwarf-5 -no-pie",
			"-g -gz",
			"-gdwarf-5 -gdwarf64",
			"-gdwarf-4 -DUNUSED -ffunction-sections -Wl,--gc-sections",
			"-gdwarf-5 -DUNUSED -ffunction-sections -Wl,--gc-sections",
		} {
			t.Run(flags, func(t *testing.T) {
				path := compile(t, compiler, "calls.c", "calls", strings.Fields(flags)...)
				expect(t, firstStack(t, new(Table), path).Frames(), callsWithLines(t))
			})
		}
	})
}

func TestOffsetsAreThoseOfAddr2line(t *testing.T) {
	for _, flag := range []string{"-pie", "-no-pie"} {
		path := compileCalls(t, "-g", "-fPIE", flag)
		for _, f := range firstStack(t, new(Table), path).Frames() {
			output := run(t, "addr2line", "-i", "-e", f.Module, fmt.Sprintf("%#x", f.Offset))
			if f.Module != path || !strings.Contains(output, fmt.Sprintf("calls.c:%d", f.Line)) {
				t.Errorf("%s: for %#v addr2line says %s", flag, f, output)
			}
		}
	}
}

func TestNamesOfCPlusPlus(t *testing.T) {
	if _, err := exec.LookPath("c++"); err != nil {
		t.Skip(err)
	}
	forCompilers(t, func(t *testing.T, compiler string) {
		path := compile(t, compiler, "methods.cc", "methods", "-g", "-fno-exceptions")
		expect(t, firstStack(t, new(Table), path).Frames(), []sanitizer.Frame{
			at(t, "net::Queue<int>::post", "methods.cc", "in post"),
			at(t, "net::Queue<int>::send", "methods.cc", "in send"),
			at(t, "net::run", "methods.cc", "in run"),
			at(t, "main", "methods.cc", "in main"),
		})
	})
}

func TestAThreadEndsAtItsStartFunction(t *testing.T) {
	path := compile(t, "cc", "threads.c", "threads", "-g", "-pthread")
	withoutDebugFiles := &Table{debugRoot: t.TempDir()}
	for _, table := range []*Table{withoutDebugFiles, new(Table)} {
		expect(t, firstStack(t, table, path).Frames(), []sanitizer.Frame{
			at(t, "work", "threads.c", "in work"),
			at(t, "worker", "threads.c", "in worker"),
		})
	}
}

func TestTheRuntimeOfRustIsLeftOut(t *testing.T) {
	program := named("demo::post", "demo::main")
	marker := readable("_ZN3std3sys9backtrace28__rust_begin_short_backtrace17h0123456789abcdefE")
	below := named(marker, "std::rt::lang_start", "main")
	expect(t, trimStartup(slices.Concat(program, below)), program)
}

func TestDemangling(t *testing.T) {
	for name, want := range map[string]string{
		"_ZN3net4postEPvi.cold":                   "net::post",
		"_ZN4demo5Queue4post17h0123456789abcdefE": "demo::Queue::post",
		"_RNvCs1234_4demo4post":                   "demo::post",
		"_Zebra":                                  "_Zebra",
		"post":                                    "post",
	} {
		if got := readable(name); got != want {
			t.Errorf("%s reads %s, want %s", name, got, want)
		}
	}
}

func TestFunctionsFromSymbols(t *testing.T) {
	for _, c := range []struct {
		flags string
		want  []sanitizer.Frame
	}{
		{flags: "-g0", want: named("leaf", "entry", "main")},
		{flags: "-s -rdynamic", want: named("", "entry", "main")}, // leaf lies beyond another symbol
		{flags: "-s", want: named("", "", "")},
	} {
		t.Run(c.flags, func(t *testing.T) {
			path := compileCalls(t, strings.Fields(c.flags)...)
			withoutDebugFiles := &Table{debugRoot: t.TempDir()}
			expect(t, firstStack(t, withoutDebugFiles, path).Frames(), c.want)
			expect(t, firstStack(t, new(Table), path).Frames(), c.want)
		})
	}
}

func TestSeparateDebugFiles(t *testing.T) {
	const id = "0123456789abcdef"
	path := compileCalls(t, "-g", "-Wl,--build-id=0x"+id)
	stale := compileCalls(t, "-g", "-O0")
	debug := filepath.Join(t.TempDir(), "calls.debug")
	run(t, "objcopy", "--only-keep-debug", "--compress-debug-sections", path, debug)
	run(t, "objcopy", "--strip-all", "--add-gnu-debuglink="+debug, path)
	root := t.TempDir()
	beside := filepath.Dir(path)
	for _, place := range []string{
		filepath.Join(root, ".build-id", id[:2], id[2:]+".debug"),
		filepath.Join(beside, "calls.debug"),
		filepath.Join(beside, ".debug", "calls.debug"),
		filepath.Join(root, beside, "calls.debug"),
	} {
		check(t, os.MkdirAll(filepath.Dir(place), 0o700))
		check(t, os.Link(debug, place))
		expect(t, firstStack(t, &Table{debugRoot: root}, path).Frames(), callsWithLines(t))
		check(t, os.Remove(place))
		check(t, os.Link(stale, place))
		expect(t, firstStack(t, &Table{debugRoot: root}, path).Frames(), named("", "", ""))
	}
}

func TestAFileThatHasChangedGivesNoNames(t *testing.T) {
	other, err := os.ReadFile(compileCalls(t, "-g", "-Dleaf=fael"))
	check(t, err)
	overwrite := func(path string) error { return os.WriteFile(path, other, 0o700) }
	replace := func(path string) error { return errors.Join(os.Remove(path), overwrite(path)) }
	makeFIFO := func(path string) error { return errors.Join(os.Remove(path), unix.Mkfifo(path, 0o600)) }
	for name, c := range map[string]struct{ beforeStack, afterExit func(path string) error }{
		"deleted early":  {beforeStack: os.Remove},
		"replaced early": {beforeStack: replace},
		"deleted":        {afterExit: os.Remove},
		"replaced":       {afterExit: replace},
		"overwritten":    {afterExit: overwrite},
		"a FIFO":         {afterExit: makeFIFO},
	} {
		t.Run(name, func(t *testing.T) {
			path := compileCalls(t, "-g")
			p := start(t, path)
			addresses := p.next()
			if c.beforeStack != nil {
				check(t, c.beforeStack(path))
			}
			stack := new(Table).NewProcess().Stack(p.thread, addresses)
			p.end()
			if c.afterExit != nil {
				check(t, c.afterExit(path))
			}
			frames := stack.Frames()
			expect(t, frames, named("", "", ""))
			if frames[0].Module != path || frames[0].Offset == 0 {
				t.Errorf("the first frame is %v, want a place in %s", frames[0], path)
			}
		})
	}
}

func TestARebuiltProgramGetsItsOwnNames(t *testing.T) {
	table := new(Table)
	path := compileCalls(t)
	expect(t, firstStack(t, table, path).Frames(), named("leaf", "entry", "main"))
	check(t, os.Rename(compileCalls(t, "-Dleaf=fael"), path))
	expect(t, firstStack(t, table, path).Frames(), named("fael", "entry", "main"))
}

func TestDamagedDWARFLeavesTheSymbols(t *testing.T) {
	path := compileCalls(t, "-g")
	file, err := elf.Open(path)
	check(t, err)
	defer file.Close()
	for _, name := range []string{".debug_info", ".debug_abbrev", ".debug_line"} {
		image, err := os.ReadFile(path)
		check(t, err)
		section := file.Section(name)
		for i := section.Size / 4; i < section.Size; i++ {
			image[section.Offset+i] = 0xff
		}
		check(t, os.WriteFile(path+name, image, 0o700))
		expect(t, firstStack(t, new(Table), path+name).Frames(), named("leaf", "entry", "main"))
	}
}

func TestHugeCountsInALineTableLeaveTheSymbols(t *testing.T) {
	path := compileCalls(t, "-gdwarf-5")
	file, err := elf.Open(path)
	check(t, err)
	defer file.Close()
	// Each table's count follows its entry format, whose last form depends on the assembler.
	for table, format := range map[string]string{
		"directories": "\x01\x01",         // DW_LNCT_path
		"files":       "\x02\x01\x1f\x02", // and DW_LNCT_directory_index
	} {
		image, err := os.ReadFile(path)
		check(t, err)
		const tablesStart = 30 // in the header of the line program
		tables := image[file.Section(".debug_line").Offset+tablesStart:]
		_, lastForm, found := bytes.Cut(tables, []byte(format))
		if !found {
			t.Fatalf("the line program has no table of %s", table)
		}
		binary.PutUvarint(lastForm[1:], 1<<42)
		check(t, os.WriteFile(path+table, image, 0o700))
		expect(t, firstStack(t, new(Table), path+table).Frames(), named("leaf", "entry", "main"))
	}
}

func TestAFileIsReadOnce(t *testing.T) {
	table := new(Table)
	path := compileCalls(t, "-g")
	var stacks []sanitizer.Stack
	for range 3 {
		stacks = append(stacks, firstStack(t, table, path))
	}
	want := callsWithLines(t)
	var readers sync.WaitGroup
	for i := range 4 {
		readers.Go(func() { expect(t, stacks[i%2].Frames(), want) })
	}
	readers.Wait()
	check(t, os.Remove(path))
	expect(t, stacks[2].Frames(), want)
}

func TestTheTableKeepsTheLatestFiles(t *testing.T) {
	table := new(Table)
	busy := table.entry(mappedFile{path: "busy"})
	for i := range 2 * maxModules {
		table.entry(mappedFile{path: fmt.Sprint(i)})
		if table.entry(busy.file) != busy || len(table.recent) > maxModules {
			t.Fatalf("after %d files it has %d, or has lost the one in use", i, len(table.recent))
		}
	}
}

func TestFramesOfVerbenaAreLeftOut(t *testing.T) {
	for _, name := range []string{"libverbena-amd64-0a1b.so", "librxe-rdmav34.so"} {
		t.Run(name, func(t *testing.T) {
			library := compileLibrary(t, "hidden.c", name)
			p := start(t, compile(t, "cc", "signals.c", "signals", "-g", library))
			process := new(Table).NewProcess()
			expect(t, process.Stack(p.thread, p.next()).Frames(), []sanitizer.Frame{
				at(t, "callback", "signals.c", "in callback"),
				at(t, "main", "signals.c", "calls back"),
			})

			frames := process.Stack(p.thread, p.next()).Frames()
			frames[0] = sanitizer.Frame{Function: frames[0].Function} // libc may have lines
			expect(t, frames, append(named("kill"), at(t, "main", "signals.c", "sends a signal")))

			expect(t, process.Stack(p.thread, p.next()).Frames(), []sanitizer.Frame{
				at(t, "store", "signals.c", "in store"),
				at(t, "main", "signals.c", "faults"),
			})
		})
	}
}
