// Package capture writes a fabric's packets as pcapng, without the fabric waiting for its reader.
//
// A packet is encoded into a queue in memory, under the fabric's Loop. A goroutine writes the queue
// to a regular file: the capture's own or, if the capture goes to a pipe or a socket, a temporary
// one, from which a second goroutine feeds the reader at its own pace.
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
)

// Each packet is in an ERF record, as ibdump has it: Wireshark 4.0 does not know LINKTYPE_INFINIBAND.
const linkTypeERF layers.LinkType = 197

const (
	erfInfiniBand = 21
	erfAnyLength  = 4 // a flag
	erfHeaderSize = 16
)

// ErrIncomplete is wrapped by the errors which say that a capture's reader did not get all of it.
var ErrIncomplete = errors.New("the capture is incomplete")

// limits bound how far a capture's reader may fall behind, in bytes.
type limits struct {
	memory int
	spool  int64
}

// Capture is a tap, and the way from it to an Output.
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

// New starts a capture of some ports or, given none, of a whole fabric. It takes the output over.
func New(output *Output, ports []*fabric.Port) *Capture {
	return newWithLimits(limits{memory: 32 << 20, spool: 2 << 30}, output, ports)
}

func newWithLimits(most limits, output *Output, ports []*fabric.Port) *Capture {
	c := &Capture{output: output, queue: newQueue(most.memory), done: make(chan struct{})}
	c.Tap = fabric.Tap{Take: c.writeFrame, Waits: c.waits}
	if ports != nil {
		c.Ports = map[*fabric.Port]bool{}
	}
	for _, p := range ports {
		c.Ports[p] = true
	}
	// Writing to a queue cannot fail.
	c.writer, _ = pcapgo.NewNgWriterInterface(c.queue,
		pcapgo.NgInterface{Name: "fabric", LinkType: linkTypeERF, TimestampResolution: 9},
		pcapgo.NgWriterOptions{SectionInfo: pcapgo.NgSectionInfo{Application: "Verbena"}})
	_ = c.writer.Flush()

	var file io.WriteCloser = output
	if !output.regular {
		file = newSpool(output, most.spool, c.queue.setReaderBehind)
	}
	go func() {
		defer close(c.done)
		c.err = cmp.Or(c.queue.drain(file), file.Close())
	}()
	return c
}

func (c *Capture) writeFrame(frame []byte) {
	if err := c.queue.admit(); err != nil {
		c.lost++
		c.gap++
		c.Net.Causes.Addf("a capture lost a packet: %v", err)
		return
	}
	now := time.Now()
	size := erfHeaderSize + len(frame)
	fraction := uint64(now.Nanosecond()) << 32 / uint64(time.Second)
	r := binary.LittleEndian.AppendUint64(c.record[:0], uint64(now.Unix())<<32|fraction)
	r = append(r, erfInfiniBand, erfAnyLength)
	r = binary.BigEndian.AppendUint16(r, uint16(size))
	r = binary.BigEndian.AppendUint16(r, uint16(min(c.gap, math.MaxUint16)))
	r = binary.BigEndian.AppendUint16(r, uint16(len(frame))) // the length on the wire
	r = append(r, frame...)
	c.record = r
	c.gap = 0
	// The lengths agree, and writing to a queue cannot fail.
	_ = c.writer.WritePacket(gopacket.CaptureInfo{Timestamp: now, CaptureLength: size, Length: size}, c.record)
	_ = c.writer.Flush()
}

func (c *Capture) waits() []cause.Wait {
	since, waiting := c.output.waitingSince()
	if !waiting || time.Since(since) < time.Second {
		return nil
	}
	return []cause.Wait{{Who: "a capture", For: "its reader to read " + c.output.name, Since: since}}
}

// Finish is Close for a caller who waits as long as the reader likes, and has nobody to report to.
func (c *Capture) Finish() {
	c.queue.end()
	<-c.done
}

// Close writes what is left and closes the output. The tap must have been removed, or its fabric
// closed. It gives up as Output.Await does, and must not be called with the Loop held.
func (c *Capture) Close(interrupted <-chan struct{}) error {
	c.queue.end()
	if err := c.output.Await(c.done, interrupted); err != nil {
		return err
	}
	if c.err == nil && c.lost > 0 {
		return fmt.Errorf("%w: %d packets were lost, as %s did not take them", ErrIncomplete, c.lost, c.output.name)
	}
	return c.err
}
