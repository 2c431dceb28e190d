package mem

import (
	"io"

	"github.com/verbena-ib/verbena/internal/ib"
)

// List is a scatter/gather list: spans that are laid end to end. It remembers a failure to read
// them, so that whoever hands out a View learns of it, wherever the View was read.
// The zero value is an empty list.
type List struct {
	spans    []Span
	size     int
	readErr  error
	writable []byte // all of the bytes, if the list is a Scratch's
}

// Reset empties the list for reuse, which invalidates its views.
func (l *List) Reset() {
	l.spans = l.spans[:0]
	l.size = 0
	l.readErr = nil
}

// Add appends a span.
func (l *List) Add(s Span) {
	l.spans = append(l.spans, s)
	l.size += s.Len
}

// View returns a view of the whole list.
func (l *List) View() View { return View{list: l, size: l.size} }

// Set makes one span the whole list, and returns a view of it.
func (l *List) Set(s Span) View {
	l.Reset()
	l.Add(s)
	return l.View()
}

// Bytes returns a view of b.
func Bytes(b []byte) View { return new(List).Set(Span{Space: &Buffer{B: b}, Len: len(b)}) }

// Scratch makes views of bytes that their owner has no further use for, so that a reader may
// change them in place and need not copy them. It never allocates. The zero value is ready.
type Scratch struct {
	list   List
	buffer Buffer
	span   [1]Span
}

// View returns a view of b for which Writable succeeds. It invalidates the last one.
func (s *Scratch) View(b []byte) View {
	s.buffer.B = b
	s.list = List{spans: s.span[:0], writable: b}
	return s.list.Set(Span{Space: &s.buffer, Len: len(b)})
}

// View is a range of a List's bytes. The zero View is empty.
type View struct {
	list  *List
	first int // the index of the span that skip counts from
	skip  int
	size  int
}

// Len returns the number of bytes in the view.
func (v View) Len() int { return v.size }

// Slice returns the n bytes of the view that start at off. They must lie within it.
func (v View) Slice(off, n int) View {
	return View{list: v.list, first: v.first, skip: v.skip + off, size: n}
}

// Writable returns the view's bytes themselves if they are a Scratch's, and otherwise nil.
func (v View) Writable() []byte {
	if v.list == nil || v.list.writable == nil {
		return nil
	}
	return v.list.writable[v.skip:][:v.size]
}

// ReadErr returns the error that a Read or a Copy from any view of the same List has met, or nil.
func (v View) ReadErr() error {
	if v.list == nil {
		return nil
	}
	return v.list.readErr
}

// Read fills p from the start of the view.
func (v View) Read(p []byte) error {
	err := v.Peek(p)
	if err != nil && v.list != nil {
		v.list.readErr = err
	}
	return err
}

// Peek is Read for an onlooker, such as a packet capture. Its failure does not show in ReadErr.
func (v View) Peek(p []byte) error { return v.transfer(p, Space.Read) }

// Write copies p to the start of the view.
func (v View) Write(p []byte) error { return v.transfer(p, Space.Write) }

// transfer calls move for each contiguous part of the view's first len(p) bytes.
func (v View) transfer(p []byte, move func(Space, []byte, ib.Addr) error) error {
	if len(p) > v.size {
		return io.ErrShortBuffer
	}
	for len(p) > 0 {
		s := v.head()
		n := min(s.Len, len(p))
		if err := move(s.Space, p[:n], s.Addr); err != nil {
			return err
		}
		p = p[n:]
		v.advance(n)
	}
	return nil
}

// head returns the first contiguous part of a view that is not empty.
func (v *View) head() Span {
	spans := v.list.spans
	for v.skip >= spans[v.first].Len {
		v.skip -= spans[v.first].Len
		v.first++
	}
	s := &spans[v.first]
	return Span{Space: s.Space, Addr: s.Addr + ib.Addr(v.skip), Len: min(s.Len-v.skip, v.size)}
}

// advance drops the view's first n bytes.
func (v *View) advance(n int) {
	v.skip += n
	v.size -= n
}
