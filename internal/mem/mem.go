// Package mem refers to bytes in any address space, so that a payload can cross
// the fabric by reference and be copied once, where it lands.
package mem

import (
	"errors"
	"fmt"
	"io"

	"github.com/verbena-ib/verbena/internal/ib"
)

// ErrGone says that an address space has ended: its process exited or called exec.
var ErrGone = errors.New("the process is gone")

// Space is an address space. A call moves all the bytes or fails.
type Space interface {
	Read(p []byte, from ib.Addr) error
	Write(p []byte, to ib.Addr) error
}

// Buffer is a Space in this process, whose addresses are offsets into B.
type Buffer struct{ B []byte }

func (b *Buffer) at(addr ib.Addr, n int) ([]byte, error) {
	if size := ib.Addr(len(b.B)); addr > size || ib.Addr(n) > size-addr {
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

// View is a stretch of the bytes that some spans hold when laid end to end.
// The zero View is empty.
type View struct {
	spans      []Span
	skip, size int // the stretch is [skip, skip+size)
}

// Of returns a view of whole spans. It aliases the slice.
func Of(spans []Span) View {
	v := View{spans: spans}
	for _, s := range spans {
		v.size += s.Len
	}
	return v
}

// Bytes returns a view of b.
func Bytes(b []byte) View { return Of([]Span{{Space: &Buffer{b}, Len: len(b)}}) }

// Len returns the number of bytes in view.
func (v View) Len() int { return v.size }

// Slice returns n bytes of the view from off on. They must lie within it.
func (v View) Slice(off, n int) View { return View{v.spans, v.skip + off, n} }

// head returns the first contiguous run of a view that is not empty.
func (v *View) head() Span {
	for v.skip >= v.spans[0].Len {
		v.skip -= v.spans[0].Len
		v.spans = v.spans[1:]
	}
	s := v.spans[0]
	return Span{s.Space, s.Addr + ib.Addr(v.skip), min(s.Len-v.skip, v.size)}
}

// Read fills p from the start of the view.
func (v View) Read(p []byte) error { return v.each(p, Space.Read) }

// Write copies p to the start of the view.
func (v View) Write(p []byte) error { return v.each(p, Space.Write) }

func (v View) each(p []byte, move func(Space, []byte, ib.Addr) error) error {
	if len(p) > v.size {
		return io.ErrShortBuffer
	}
	for len(p) > 0 {
		s := v.head()
		n := min(s.Len, len(p))
		if err := move(s.Space, p[:n], s.Addr); err != nil {
			return err
		}
		p, v = p[n:], v.Slice(n, v.size-n)
	}
	return nil
}

// bounceSize is large enough to hide the cost of a system call and small enough
// to stay in the cache between the two that it serves.
const bounceSize = 256 << 10

// Copier copies between views. The zero value is ready.
type Copier struct {
	bounce []byte // for bytes that go from one foreign space to another
}

// Copy copies src to the start of dst, and says which side failed.
func (c *Copier) Copy(dst, src View) (srcErr, dstErr error) {
	if src.size > dst.size {
		return nil, io.ErrShortBuffer
	}
	for src.size > 0 {
		var chunk []byte
		s := src.head()
		if local, ok := s.Space.(*Buffer); ok {
			chunk, srcErr = local.at(s.Addr, s.Len)
		} else {
			if c.bounce == nil {
				c.bounce = make([]byte, bounceSize)
			}
			chunk = c.bounce[:min(src.size, bounceSize)]
			srcErr = src.Read(chunk)
		}
		if srcErr != nil {
			return srcErr, nil
		}
		if dstErr = dst.Write(chunk); dstErr != nil {
			return nil, dstErr
		}
		n := len(chunk)
		src, dst = src.Slice(n, src.size-n), dst.Slice(n, dst.size-n)
	}
	return nil, nil
}
