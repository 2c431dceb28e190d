// Package capture writes a fabric's packets as pcapng.
package capture

import (
	"cmp"
	"encoding/binary"
	"io"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/gopacket/gopacket/pcapgo"

	"github.com/verbena-ib/verbena/internal/fabric"
)

// Each packet is in an ERF record, as ibdump has it: Wireshark 4.0 does not know LINKTYPE_INFINIBAND.
const linkTypeERF layers.LinkType = 197

const (
	erfInfiniBand = 21
	erfAnyLength  = 4 // a flag
	erfHeaderSize = 16
)

// Capture is a tap and its file. Its methods need the fabric's Loop held.
type Capture struct {
	fabric.Tap
	writer *pcapgo.NgWriter
	record []byte
	err    error // the first
}

// New returns a capture of some ports or, given none, of a whole fabric.
func New(w io.Writer, ports []*fabric.Port) (*Capture, error) {
	writer, err := pcapgo.NewNgWriterInterface(w,
		pcapgo.NgInterface{Name: "fabric", LinkType: linkTypeERF, TimestampResolution: 9},
		pcapgo.NgWriterOptions{SectionInfo: pcapgo.NgSectionInfo{Application: "Verbena"}})
	if err != nil {
		return nil, err
	}
	c := &Capture{writer: writer}
	if c.Take = c.write; ports != nil {
		c.Ports = map[*fabric.Port]bool{}
	}
	for _, p := range ports {
		c.Ports[p] = true
	}
	return c, nil
}

func (c *Capture) write(frame []byte) {
	if c.err != nil {
		return
	}
	now, size := time.Now(), erfHeaderSize+len(frame)
	r := binary.LittleEndian.AppendUint64(c.record[:0], uint64(now.Unix())<<32|uint64(now.Nanosecond())<<32/uint64(time.Second))
	r = binary.BigEndian.AppendUint16(append(r, erfInfiniBand, erfAnyLength), uint16(size))
	r = binary.BigEndian.AppendUint32(r, uint32(len(frame))) // none lost, and the length on the wire
	r = append(r, frame...)
	c.record = r
	c.err = c.writer.WritePacket(gopacket.CaptureInfo{Timestamp: now, CaptureLength: size, Length: size}, c.record)
}

// Flush writes what is buffered, and returns the first error that there has been.
func (c *Capture) Flush() error { return cmp.Or(c.err, c.writer.Flush()) }
