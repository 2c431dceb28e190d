// Package capture writes a fabric's packets as pcapng, as ibdump does on real hardware, without the
// fabric ever waiting for the capture's reader.
//
// A packet is encoded into a queue in memory (queue.go), under the fabric's Loop. A goroutine
// writes the queue to a regular file. That is the capture's own file or, if the capture goes to a
// pipe or a socket, a temporary one (spool.go), from which a second goroutine feeds the reader at
// its own pace.
//
// Start reading at [New]. Only the tap runs under the Loop; the exported functions need no lock.
package capture

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/gopacket/gopacket/pcapgo"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
)

// linkTypeERF is LINKTYPE_ERF. Each packet is in an ERF (Extensible Record Format) record, as in
// ibdump's files, because Wireshark 4.0 does not know LINKTYPE_INFINIBAND.
const linkTypeERF layers.LinkType = 197

const (
	erfEthernet      = 2 // a type of record
	erfInfiniBand    = 21
	erfVaryingLength = 4 // a flag: records are not padded to one size
	erfHeaderSize    = 16
)

// ErrIncomplete is wrapped by every error that says that a capture's reader did not get all
// packets.
var ErrIncomplete = errors.New("the capture is incomplete")

// limits bound how far a capture's reader may fall behind, in bytes.
type limits struct {
	memory int   // in the queue
	spool  int64 // in the temporary file
}

// Capture writes the packets that its Tap sees to an Output. The caller adds the Tap to a fabric,
// and removes it again.
type Capture struct {
	fabric.Tap
	output *Output
	queue  *queue
	done   chan struct{} // closed when the output has been closed, after err is set
	err    error

	// These need the fabric's Loop held.
	writer *pcapgo.NgWriter
	record []byte
	lost   int
	gap    int // packets lost since the last that was kept
}

// New starts a capture of some ports or, if ports is nil, of a whole fabric. The capture closes the
// output when it ends.
func New(output *Output, ports []*fabric.Port) *Capture {
	return newWithLimits(limits{memory: 32 << 20, spool: 2 << 30}, output, ports)
}

func newWithLimits(limit limits, output *Output, ports []*fabric.Port) *Capture {
	c := &Capture{output: output, queue: newQueue(limit.memory), done: make(chan struct{})}
	c.Tap = fabric.Tap{Take: c.writeFrame, Waits: c.waits}
	if ports != nil {
		c.Ports = map[*fabric.Port]bool{}
	}
	for _, p := range ports {
		c.Ports[p] = true
	}
	const nanoseconds = 9 // as a negative power of ten
	// Writing to a queue cannot fail.
	c.writer, _ = pcapgo.NewNgWriterInterface(c.queue,
		pcapgo.NgInterface{Name: "fabric", LinkType: linkTypeERF, TimestampResolution: nanoseconds},
		pcapgo.NgWriterOptions{SectionInfo: pcapgo.NgSectionInfo{Application: "Verbena"}})
	_ = c.writer.Flush()

	var file io.WriteCloser = output
	if !output.regular {
		file = newSpool(output, limit.spool, c.queue.setReaderBehind)
	}
	go func() {
		defer close(c.done)
		writeErr := c.queue.drain(file)
		closeErr := file.Close()
		c.err = cmp.Or(writeErr, closeErr)
	}()
	return c
}

// writeFrame adds one packet to the capture, or counts it as lost. It runs under the Loop.
func (c *Capture) writeFrame(layer ib.LinkLayer, frame []byte) {
	if err := c.queue.admit(); err != nil {
		c.lost++
		c.gap++
		c.Net.Causes.Addf("a capture lost a packet: %v", err)
		return
	}
	now := time.Now()
	c.record = appendERF(c.record[:0], now, c.gap, layer, frame)
	c.gap = 0
	// The lengths agree, and writing to a queue cannot fail.
	info := gopacket.CaptureInfo{Timestamp: now, CaptureLength: len(c.record), Length: len(c.record)}
	_ = c.writer.WritePacket(info, c.record)
	_ = c.writer.Flush()
}

// appendERF appends a packet's ERF record to b. lost is the number of packets that were lost just
// before it.
func appendERF(b []byte, at time.Time, lost int, layer ib.LinkLayer, frame []byte) []byte {
	// The timestamp is in seconds, with a binary fraction of 32 bits.
	fraction := uint64(at.Nanosecond()) << 32 / uint64(time.Second)
	b = binary.LittleEndian.AppendUint64(b, uint64(at.Unix())<<32|fraction)
	typ, padding := byte(erfInfiniBand), 0
	if layer == ib.Ethernet {
		typ, padding = erfEthernet, 2
	}
	kept := frame[:min(len(frame), math.MaxUint16-erfHeaderSize-padding)]
	b = append(b, typ, erfVaryingLength)
	b = binary.BigEndian.AppendUint16(b, uint16(erfHeaderSize+padding+len(kept))) // the record's length
	b = binary.BigEndian.AppendUint16(b, uint16(min(lost, math.MaxUint16)))
	b = binary.BigEndian.AppendUint16(b, uint16(min(len(frame), math.MaxUint16))) // the length on the wire
	b = append(b, make([]byte, padding)...)
	return append(b, kept...)
}

// waits tells `verbena why` of a reader that has taken nothing for a second.
func (c *Capture) waits() []cause.Wait {
	since, waiting := c.output.waitingSince()
	if !waiting || time.Since(since) < time.Second {
		return nil
	}
	return []cause.Wait{{Who: "a capture", For: "its reader to read " + c.output.name, Since: since}}
}

// Finish is like Close, but waits for as long as the reader takes, and reports no errors.
func (c *Capture) Finish() {
	c.queue.end()
	<-c.done
}

// Close writes what is left and closes the output. The tap must have been removed, or its fabric
// closed. Close gives up when [Output.Await] does, and must not be called with the Loop held.
func (c *Capture) Close(interrupted <-chan struct{}) error {
	c.queue.end()
	if err := c.output.Await(c.done, interrupted); err != nil {
		return err
	}
	if c.err == nil && c.lost > 0 {
		return fmt.Errorf("%w: %d packets were lost, as %s did not take them",
			ErrIncomplete, c.lost, c.output.name)
	}
	return c.err
}
