package ipoib

// Segment returns the segments that SendLarge would send, or nil if it would drop the packet.
func Segment(packet []byte, sum Checksum, size int) (segments [][]byte) {
	p, ok := parseTCP(packet, sum)
	if !ok {
		return nil
	}
	for index := range p.segments(size) {
		room := make([]byte, p.tcpLimit+size)
		segments = append(segments, room[:p.putSegment(room, index, size)])
	}
	return segments
}

// Coalesce passes packets to a link, as an interface does that receives them in one turn.
func Coalesce(link LargeLink, packets [][]byte, sum Checksum) {
	c := coalescer{link: link}
	for _, packet := range packets {
		c.add(packet, sum)
	}
	c.flush()
}

// Complete computes a checksum that is marked as partial.
func (c Checksum) Complete(packet []byte) { c.complete(packet) }
