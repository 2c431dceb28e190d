//go:build linux && cgo && (amd64 || arm64)

// Package native is the back end of the machine's own RDMA libraries. It needs none of
// their headers: it loads them when it runs, and has their stable layouts in Go.
package native

/*
#cgo LDFLAGS: -ldl
#cgo noescape call_int
#cgo nocallback call_int
#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>

typedef uintptr_t word;

static int call_int(word f, word a, word b, word c, word d, word e, word g)
{
	return ((int (*)(word, word, word, word, word, word))f)(a, b, c, d, e, g);
}

static uint64_t call_word(word f, word a)
{
	return ((uint64_t (*)(word))f)(a);
}

static void *call_pointer(word f, word a, word b, word c, word d, word e, word g)
{
	return ((void *(*)(word, word, word, word, word, word))f)(a, b, c, d, e, g);
}
*/
import "C"

import (
	"runtime"
	"syscall"
	"unsafe"

	"github.com/verbena-ib/verbena/internal/cause"
)

// function is one in C, whose arguments are at most six integers or pointers. Its address
// is a number, which spares each call cgo's check of pointers.
type function struct{ address C.word }

// load finds some functions of a library, which stays loaded.
func load(library string, wanted map[string]*function) error {
	name := C.CString(library)
	defer C.free(unsafe.Pointer(name))
	handle := C.dlopen(name, C.RTLD_NOW)
	if handle == nil {
		return cause.Refuse("", syscall.ENOSYS, "%s cannot be loaded; install rdma-core", library)
	}
	for symbol, f := range wanted {
		name := C.CString(symbol)
		f.address = C.word(uintptr(C.dlsym(handle, name)))
		if C.free(unsafe.Pointer(name)); f.address == 0 {
			return cause.Refuse("", syscall.ENOSYS, "%s lacks %s; it must be of rdma-core 32 or newer", library, symbol)
		}
	}
	return nil
}

// arg is a pointer or a number.
type arg struct {
	pointer unsafe.Pointer
	number  uintptr
}

func ptr[T any](p *T) arg { return arg{pointer: unsafe.Pointer(p)} }

func num[T ~int | ~int32 | ~uint8 | ~uint32](n T) arg { return arg{number: uintptr(n)} }

func words(pinner *runtime.Pinner, args []arg) (w [6]C.word) {
	for i, a := range args {
		if a.pointer != nil {
			pinner.Pin(a.pointer)
		}
		w[i] = C.word(uintptr(a.pointer) + a.number)
	}
	return w
}

func (f function) number(args ...arg) (int, syscall.Errno) {
	var pinner runtime.Pinner
	defer pinner.Unpin()
	w := words(&pinner, args)
	result, err := C.call_int(f.address, w[0], w[1], w[2], w[3], w[4], w[5])
	errno, _ := err.(syscall.Errno) //nolint:errorlint // cgo gives a bare one
	return int(result), errno
}

// do calls a function that has no result, or none that anything could be done about.
func (f function) do(args ...arg) { _, _ = f.number(args...) }

// call calls a function that returns 0, or else an errno, its negative, or -1 with errno set.
func (f function) call(args ...arg) error {
	result, errno := f.number(args...)
	if result == -1 && errno != 0 {
		return errno
	}
	return errorOf(result)
}

func errorOf(result int) error {
	if result == 0 {
		return nil
	}
	return syscall.Errno(max(result, -result))
}

// object calls a function that returns a pointer, or else nil with errno set.
func object[T any](f function, args ...arg) (*T, error) {
	var pinner runtime.Pinner
	defer pinner.Unpin()
	w := words(&pinner, args)
	result, err := C.call_pointer(f.address, w[0], w[1], w[2], w[3], w[4], w[5])
	if result != nil {
		return (*T)(result), nil
	} else if err == nil {
		err = syscall.EINVAL
	}
	return nil, err
}

// fast is for the data path. Its arguments may point only to C's memory, or into objects
// that the caller holds on Go's heap, which does not move.
func (f function) fast(a, b, c uintptr) int {
	return int(C.call_int(f.address, C.word(a), C.word(b), C.word(c), 0, 0, 0))
}

// word calls a function that takes a pointer to C's memory, and returns 64 bits.
func (f function) word(a uintptr) uint64 { return uint64(C.call_word(f.address, C.word(a))) }

func addressOf[T any](p *T) uintptr { return uintptr(unsafe.Pointer(p)) }

func goString(s *byte) string { return C.GoString((*C.char)(unsafe.Pointer(s))) }
