package fabric

import (
	"container/list"
	"fmt"
	"time"

	"github.com/verbena-ib/verbena/internal/cause"
)

// These are the most that an impaired link holds back in one direction. It discards the rest.
const (
	MaxHeldBytes   = 128 << 20
	MaxHeldPackets = 1 << 16
)

// backlog is the packets that have left a port, and that its impaired link is delaying. Like them,
// it outlasts a change of the link's impairment.
type backlog struct {
	from       *Port
	packets    list.List // of time.Time: when each left, oldest first
	bytes      int
	removeWait func() // takes it out of the fabric's waits
}

// whyFull says why there is no room for a packet of a size, or returns "" if there is.
func (b *backlog) whyFull(size int) string {
	switch {
	case b.packets.Len() == MaxHeldPackets:
		return fmt.Sprintf("a delayed link holds at most %d packets", MaxHeldPackets)
	case b.bytes+size > MaxHeldBytes:
		return fmt.Sprintf("a delayed link holds at most %d MiB", MaxHeldBytes>>20)
	}
	return ""
}

// hold counts a packet as held until it is released.
func (b *backlog) hold(size int) (release func()) {
	net := b.from.Node.Net
	if b.packets.Len() == 0 {
		b.removeWait = net.Causes.AddSource(b.waits)
	}
	element := b.packets.PushBack(time.Now())
	b.bytes += size
	return func() {
		b.packets.Remove(element)
		b.bytes -= size
		if b.packets.Len() == 0 {
			b.removeWait()
		}
	}
}

func (b *backlog) waits() []cause.Wait {
	if b.from.peer == nil { // they are lost with the cable
		return nil
	}
	return []cause.Wait{{
		Who:   fmt.Sprintf("the oldest packet from %v", b.from),
		For:   fmt.Sprintf("the delay of the impaired link to %v", b.from.peer),
		Since: b.packets.Front().Value.(time.Time),
	}}
}
