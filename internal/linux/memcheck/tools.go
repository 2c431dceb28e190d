//go:build linux

package memcheck

// This file asks AddressSanitizer about a buffer, and keeps what Valgrind has to be told.

import (
	"fmt"

	"github.com/verbena-ib/verbena/internal/ib"
)

// maxShadow is how much shadow memory is read for one buffer. It covers 64 MiB.
const maxShadow = 8 << 20

// shadowByte describes one granule of memory. It is 0 if all of that may be used, a positive count if
// only so many of its first bytes may, and otherwise a kind of poison.
type shadowByte = byte

// poisonName describes a kind of poison, or returns "" for one that proves nothing. That is so for what
// a program poisons itself, as libraries do with the receive buffers in their pools.
func poisonName(b shadowByte) string {
	switch b {
	case 0xfd:
		return "has been freed"
	case 0xfa:
		return "lies outside its block of the heap"
	case 0xf1, 0xf2, 0xf3, 0xca, 0xcb:
		return "lies outside its variable on the stack"
	case 0xf5:
		return "is on the stack of a function that has returned"
	case 0xf8:
		return "is in a variable that has gone out of scope"
	case 0xf9:
		return "lies outside its global variable"
	}
	return ""
}

// findPoison describes the first byte of a buffer that AddressSanitizer forbids, or returns "".
func (p *Process) findPoison(buffer Range) string {
	scale := p.Tools.ShadowScale
	if scale == 0 || scale > 7 || buffer.isEmpty() {
		return ""
	}
	first, last := buffer.Start>>scale, (buffer.End-1)>>scale
	// The granule after one that may be used in part has the kind of poison, so one more is read.
	shadow := make([]shadowByte, min(last-first+1, maxShadow)+1)
	if p.memory.Read(shadow, first+p.Tools.ShadowOffset) != nil {
		return ""
	}
	for i, b := range shadow[:len(shadow)-1] {
		if b == 0 {
			continue
		}
		bad := (first + ib.Addr(i)) << scale
		if int(b) < 1<<scale && b < 0x80 {
			bad += ib.Addr(b)
			b = shadow[i+1]
		}
		if name := poisonName(b); name != "" && bad < buffer.End {
			return fmt.Sprintf("%d bytes at %v, and AddressSanitizer says that the one at offset %d %s",
				buffer.Len(), buffer.Start, max(bad, buffer.Start)-buffer.Start, name)
		}
	}
	return ""
}

// maxWritten bounds the ranges that wait for a process which does not poll.
const maxWritten = 1 << 16

// NoteWritten records that the fabric has stored some bytes, which Valgrind cannot see.
func (p *Process) NoteWritten(r Range) {
	if !p.Tools.Valgrind {
		return
	}
	last := len(p.written) - 1
	switch {
	case last >= 0 && p.written[last].Start <= r.Start && r.Start <= p.written[last].End:
		p.written[last].End = max(p.written[last].End, r.End)
	case len(p.written) < maxWritten:
		p.written = append(p.written, r)
	default: // count all registered memory as written
		p.written = append(p.written[:0], r)
		for region := range p.regions {
			p.written = append(p.written, region.Range)
		}
	}
}

// TakeWritten removes at most n of the ranges that have been written, and returns them.
func (p *Process) TakeWritten(n int) []Range {
	n = min(n, len(p.written))
	taken := p.written[:n:n]
	p.written = p.written[n:]
	return taken
}
