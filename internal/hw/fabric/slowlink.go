package fabric

// This file is a link with a limited rate. Packets queue on their lanes, and leave one at a time.

import (
	"math"
	"time"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/loop"
	"github.com/verbena-ib/verbena/internal/wire"
)

// longestQueue is how much of a slow link's time the packets that wait on one lane may need.
const longestQueue = time.Second

// queuedPacket is a packet that a slow link has yet to finish.
type queuedPacket struct {
	size int    // in bytes, with its CRCs
	sent func() // is called when its last byte has left
}

// laneQueue is the packets that wait on one lane, oldest first.
type laneQueue struct {
	packets []queuedPacket
	bytes   int
}

// slowLink is one direction of a link with a limited rate.
type slowLink struct {
	from          *Port
	bitsPerSecond float64
	arbiter       arbiter

	lanes        [wire.ManagementVL + 1]laneQueue
	ready        laneSet   // the lanes on which packets wait
	waitingSince time.Time // when ready was last empty

	// While the timer runs, a packet is on the wire from start to end. The next starts at that end,
	// so a timer that fires late does not lower the rate.
	timer      *loop.Timer
	sending    queuedPacket
	start, end time.Time
}

// newSlowLink returns nil for a rate of 0, which is no limit.
func newSlowLink(from *Port, bitsPerSecond float64) *slowLink {
	if bitsPerSecond == 0 {
		return nil
	}
	l := &slowLink{from: from, bitsPerSecond: bitsPerSecond}
	l.timer = from.Node.Net.NewTimer(l.finish)
	return l
}

// timeToSend returns how long some bytes take at a rate.
func timeToSend(bytes int, bitsPerSecond float64) time.Duration {
	return time.Duration(math.Round(float64(8*bytes) / bitsPerSecond * float64(time.Second)))
}

// isFull reports whether a lane has no room for another packet. Other lanes may still have.
func (l *slowLink) isFull(vl wire.VL) bool {
	return timeToSend(l.lanes[vl].bytes, l.bitsPerSecond) > longestQueue
}

// enqueue adds a packet to a lane, and calls sent when it has left.
func (l *slowLink) enqueue(vl wire.VL, size int, sent func()) {
	if l.ready == 0 {
		l.waitingSince = time.Now()
	}
	lane := &l.lanes[vl]
	lane.packets = append(lane.packets, queuedPacket{size: size, sent: sent})
	lane.bytes += size
	l.ready.add(vl)
	if !l.timer.Running() {
		l.startNext()
	}
}

// startNext puts the packet that the arbiter chooses on the wire.
func (l *slowLink) startNext() {
	vl := l.arbiter.choose(l.from, l.ready, func(vl wire.VL) int { return l.lanes[vl].packets[0].size })
	lane := &l.lanes[vl]
	l.sending = lane.packets[0]
	lane.packets[0] = queuedPacket{}
	lane.packets = lane.packets[1:]
	lane.bytes -= l.sending.size
	if len(lane.packets) == 0 {
		l.ready.remove(vl)
	}

	l.start = l.end
	if l.waitingSince.After(l.start) {
		l.start = l.waitingSince
	}
	l.end = l.start.Add(timeToSend(l.sending.size, l.bitsPerSecond))
	l.timer.Start(time.Until(l.end))
}

// finish ends the packet that is on the wire. It starts the next first, since delivering a packet
// can bring more to this link.
func (l *slowLink) finish() {
	sent := l.sending.sent
	l.sending.sent = nil
	if l.ready != 0 {
		l.countWait()
		l.startNext()
	}
	sent()
}

// countWait adds to PortXmitWait for the packet that has just ended. A slow link is taken for one
// that sends at its full rate and then lacks credits, so this is the rest of the packet's time, as
// far as another was waiting.
func (l *slowLink) countWait() {
	const bitsPerGigabit = 1e9
	rate := l.from.Rate()
	stalled := l.end.Sub(l.start) - timeToSend(l.sending.size, rate.Gbps()*bitsPerGigabit)
	waited := min(stalled, l.end.Sub(l.waitingSince))
	if waited > 0 {
		l.from.counters[ib.SendWaits] += uint64(math.Round(rate.Speed.Ticks(waited)))
	}
}
