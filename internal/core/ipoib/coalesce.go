package ipoib

// This file is generic receive offload (GRO): it joins consecutive TCP segments, so that the stack
// takes them in one call.

import (
	"bytes"
	"math"
)

// maxCoalesced is the length of the longest packet that segments are joined into.
const maxCoalesced = math.MaxUint16

// coalescer passes packets to a link in the order in which they come. It joins a segment to those
// before it only if segmentation would give exactly the same packets back, so it hides no loss,
// reordering, duplicate or congestion mark. It leaves packets with complete checksums alone, for
// the stack to verify.
type coalescer struct {
	link LargeLink

	first  tcpPacket // the first segment that is held, at the start of joined
	joined []byte    // that segment, and the payloads of the others
	count  int       // how many segments are held
}

// add takes a packet. If it holds any afterwards, the caller must see to a flush.
func (c *coalescer) add(packet []byte, sum Checksum) {
	p, ok := parseTCP(packet, sum)
	ok = ok && mayCoalesce(p)
	if ok && c.isNext(p) {
		c.join(p)
		return
	}
	c.flush()
	if !ok || p.flags()&lastSegmentFlags != 0 {
		c.link.Deliver(packet, sum)
		return
	}
	if c.joined == nil {
		c.joined = make([]byte, 0, maxCoalesced)
	}
	c.joined = append(c.joined[:0], packet...)
	c.first = p
	c.first.bytes = c.joined
	c.count = 1
}

// mayCoalesce reports whether a segment is plain data, with no IPv6 extension headers.
func mayCoalesce(p tcpPacket) bool {
	return len(p.payload()) > 0 &&
		p.flags()&^(lastSegmentFlags|tcpECE) == tcpACK &&
		(p.isIPv4() || p.tcpStart == ipv6Size)
}

func (c *coalescer) segmentSize() int { return len(c.first.payload()) }
func (c *coalescer) heldBytes() int   { return len(c.joined) - c.first.tcpLimit }

// isNext reports whether a segment continues those that are held, and fits behind them.
func (c *coalescer) isNext(p tcpPacket) bool {
	length := len(p.payload())
	if c.count == 0 || length > c.segmentSize() || len(c.joined)+length > maxCoalesced {
		return false
	}
	var want [maxHeaders]byte
	next := span{index: c.count, offset: c.heldBytes(), length: length}
	c.first.putHeaders(want[:], next, c.first.flags()|p.flags()&lastSegmentFlags)
	return bytes.Equal(p.headers(), want[:c.first.tcpLimit])
}

// join adds the next segment, and delivers them all if no other can follow it.
func (c *coalescer) join(p tcpPacket) {
	c.joined = append(c.joined, p.payload()...)
	c.count++
	if p.flags()&lastSegmentFlags != 0 || len(p.payload()) < c.segmentSize() {
		c.deliverJoined(p.flags())
	}
}

// flush delivers what is held, if anything.
func (c *coalescer) flush() {
	switch {
	case c.count == 1:
		c.count = 0
		c.link.Deliver(c.joined, c.first.sum())
	case c.count > 1:
		c.deliverJoined(c.first.flags())
	}
}

func (c *coalescer) deliverJoined(flags byte) {
	c.count = 0
	c.first.putHeaders(c.joined, span{length: c.heldBytes()}, flags)
	c.link.DeliverLarge(c.joined, c.first.sum(), c.segmentSize())
}
