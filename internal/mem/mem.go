// Package mem refers to bytes in any address space, so that a payload can cross the fabric by
// reference and be copied once, where it lands. It does the job of an adapter's DMA engine, and a
// List is like Linux's scatterlist.
//
// Start with Space and View. Nothing here locks; the fabric uses it under its Loop.
package mem

import (
	"errors"
	"fmt"

	"github.com/verbena-ib/verbena/internal/ib"
)

// ErrGone is the error of a Space whose process has exited or called exec.
var ErrGone = errors.New("the process is gone")

// Space is an address space. A call moves all the bytes or fails.
type Space interface {
	Read(p []byte, from ib.Addr) error
	Write(p []byte, to ib.Addr) error
}

// Buffer is a Space in this process, whose addresses are offsets into B.
type Buffer struct{ B []byte }

func (b *Buffer) at(addr ib.Addr, n int) ([]byte, error) {
	size := ib.Addr(len(b.B))
	if addr > size || ib.Addr(n) > size-addr {
		return nil, fmt.Errorf("%d bytes at %v lie outside a buffer of %d", n, addr, len(b.B))
	}
	return b.B[addr:][:n], nil
}

// Read implements Space.
func (b *Buffer) Read(p []byte, from ib.Addr) error {
	src, err := b.at(from, len(p))
	copy(p, src)
	return err
}

// Write implements Space.
func (b *Buffer) Write(p []byte, to ib.Addr) error {
	dst, err := b.at(to, len(p))
	copy(dst, p)
	return err
}

// Span is a run of bytes in a Space.
type Span struct {
	Space Space
	Addr  ib.Addr
	Len   int
}

// Bytes returns the span's bytes themselves, if they lie in a Buffer. An empty span needs no Space.
func (s Span) Bytes() (b []byte, ok bool) {
	buffer, ok := s.Space.(*Buffer)
	if !ok {
		return nil, s.Len == 0
	}
	b, err := buffer.at(s.Addr, s.Len)
	return b, err == nil
}
