//go:build linux && cgo && (amd64 || arm64)

// Package native is the Go library's back end for the machine's own adapters. It calls
// rdma-core's libibverbs, librdmacm and libibumad, but needs none of their headers: it loads
// them with dlopen, and declares their stable struct layouts in Go. Start reading at call.go,
// which calls a C function by its address, and then at host.go.
//
// A device has a reader/writer lock, which control calls hold for writing, and posts and polls
// for reading. One mutex covers all of a host's CM ids, and each MAD agent has its own.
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

// function is a C function whose arguments are at most six integers or pointers. Its address
// is kept as a number, which spares each call cgo's check of pointers.
type function struct{ address C.word }

// load finds functions in a shared library by their symbols. The library stays loaded.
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
		C.free(unsafe.Pointer(name))
		if f.address == 0 {
			return cause.Refuse("", syscall.ENOSYS,
				"%s lacks %s; it must be of rdma-core 32 or newer", library, symbol)
		}
	}
	return nil
}

// arg is an argument of a C function: either a pointer or a number.
type arg struct {
	pointer unsafe.Pointer
	number  uintptr
}

func ptr[T any](p *T) arg { return arg{pointer: unsafe.Pointer(p)} }

func num[T ~int | ~int32 | ~uint8 | ~uint16 | ~uint32](n T) arg { return arg{number: uintptr(n)} }

// null is a null pointer.
func null() arg { return arg{} }

// pinnedWords converts arguments to machine words, and pins the memory that they point to.
func pinnedWords(pinner *runtime.Pinner, args []arg) (w [6]C.word) {
	for i, a := range args {
		if a.pointer == nil {
			w[i] = C.word(a.number)
			continue
		}
		pinner.Pin(a.pointer)
		w[i] = C.word(uintptr(a.pointer))
	}
	return w
}

// callForInt calls a function that returns an int, and returns errno too.
func (f function) callForInt(args ...arg) (int, syscall.Errno) {
	var pinner runtime.Pinner
	defer pinner.Unpin()
	w := pinnedWords(&pinner, args)
	result, err := C.call_int(f.address, w[0], w[1], w[2], w[3], w[4], w[5])
	errno, _ := err.(syscall.Errno) //nolint:errorlint // cgo does not wrap it
	return int(result), errno
}

// callVoid calls a function that has no result, or none that anything could be done about.
func (f function) callVoid(args ...arg) { _, _ = f.callForInt(args...) }

// call calls a function that returns 0 for success. For a failure, rdma-core's functions
// variously return an errno, its negative, or -1 with errno set.
func (f function) call(args ...arg) error {
	result, errno := f.callForInt(args...)
	if result == -1 && errno != 0 {
		return errno
	}
	return errorOf(result)
}

// errorOf converts a result that is 0, an errno, or an errno's negative.
func errorOf(result int) error {
	if result == 0 {
		return nil
	}
	return syscall.Errno(max(result, -result))
}

// callForPointer calls a function that returns a pointer, or else null with errno set.
func callForPointer[T any](f function, args ...arg) (*T, error) {
	var pinner runtime.Pinner
	defer pinner.Unpin()
	w := pinnedWords(&pinner, args)
	result, err := C.call_pointer(f.address, w[0], w[1], w[2], w[3], w[4], w[5])
	switch {
	case result != nil:
		return (*T)(result), nil
	case err != nil:
		return nil, err
	default:
		return nil, syscall.EINVAL
	}
}

// callUnpinned is the call of the data path, which neither pins nor allocates. Its arguments
// may point only to C's memory, or into objects that the caller keeps alive on Go's heap,
// which does not move.
func (f function) callUnpinned(a, b, c uintptr) int {
	return int(C.call_int(f.address, C.word(a), C.word(b), C.word(c), 0, 0, 0))
}

// callForUint64 calls a function that takes a pointer to C's memory, and returns 64 bits.
func (f function) callForUint64(a uintptr) uint64 { return uint64(C.call_word(f.address, C.word(a))) }

func addressOf[T any](p *T) uintptr { return uintptr(unsafe.Pointer(p)) }

func goString(s *byte) string { return C.GoString((*C.char)(unsafe.Pointer(s))) }
