// Package capture writes a fabric's packets as pcapng.
package capture

import (
	"cmp"
	"io"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/gopacket/gopacket/pcapgo"

	"github.com/verbena-ib/verbena/internal/fabric"
)

// infiniBand is LINKTYPE_INFINIBAND: packets from their LRH on.
const infiniBand layers.LinkType = 247

// Capture is a tap and its file. Its methods need the fabric's Loop held.
type Capture struct {
	fabric.Tap
	writer *pcapgo.NgWriter
	err    error // the first
}

// New returns a capture of some ports or, given none, of a whole fabric.
func New(w io.Writer, ports []*fabric.Port) (*Capture, error) {
	writer, err := pcapgo.NewNgWriterInterface(w,
		pcapgo.NgInterface{Name: "fabric", LinkType: infiniBand, TimestampResolution: 9},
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
	if c.err == nil {
		c.err = c.writer.WritePacket(gopacket.CaptureInfo{Timestamp: time.Now(), CaptureLength: len(frame), Length: len(frame)}, frame)
	}
}

// Flush writes what is buffered, and returns the first error that there has been.
func (c *Capture) Flush() error { return cmp.Or(c.err, c.writer.Flush()) }
