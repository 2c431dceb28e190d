package verbena

// This file has the methods that only look at a fabric.

import (
	"errors"
	"io"
	"net/netip"
	"sync"
	"time"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/config/render"
	"github.com/verbena-ib/verbena/internal/service"
	"github.com/verbena-ib/verbena/verbs"
)

// Causes says why packets were dropped and requests failed, oldest first.
func (f *Fabric) Causes() []string {
	why, _ := f.running().Why(time.Time{}) // it fails only for a zero Fabric, which has none
	return causeTexts(why.Causes)
}

// Waits says what is waiting now, for what and for how long, the longest wait first.
func (f *Fabric) Waits() []string {
	why, _ := f.running().Why(time.Now()) // it fails only for a zero Fabric, which has none
	return waitTexts(why.Waits)
}

func causeTexts(causes []cause.Entry) (texts []string) {
	for _, e := range causes {
		texts = append(texts, e.String())
	}
	return texts
}

func waitTexts(waits []cause.Wait) (texts []string) {
	now := time.Now()
	for _, w := range waits {
		texts = append(texts, w.At(now))
	}
	return texts
}

// Port is the state of an adapter's or a switch's port, as `verbena stat` shows it.
type Port struct {
	// Place is HOST/ADAPTER/PORT or SWITCH/PORT.
	Place string
	// Peer is the place of the cable's other end, or empty without a cable.
	Peer string
	// NodeGUID, PortGUID and LID are the port's addresses. A switch's ports have those of its port 0.
	NodeGUID, PortGUID verbs.GUID
	LID                verbs.LID
	State              verbs.PortState
	// Gbps is the link's rate, or the port's best while the link is down.
	Gbps float64
	// Present is false for an adapter that is disabled, and for a switch that is down.
	Present bool
	// Impaired reports whether the link has an [Impairment].
	Impaired bool
	// Degraded reports whether the link is up at less than both of its ends support.
	Degraded bool
	// SentBytes and ReceivedBytes are the port's data counters, which include headers.
	SentBytes, ReceivedBytes uint64
	// IPv4 and IPv6 are the addresses that package cm knows an adapter's port by.
	IPv4, IPv6 netip.Addr
}

func portOf(p service.Port) Port {
	return Port{
		Place:         p.Place,
		Peer:          p.Peer,
		NodeGUID:      verbs.GUID(p.NodeGUID),
		PortGUID:      verbs.GUID(p.PortGUID),
		LID:           verbs.LID(p.LID),
		State:         verbs.PortState(p.State),
		Gbps:          p.Gbps,
		Present:       p.Present,
		Impaired:      p.Impaired,
		Degraded:      p.Degraded,
		SentBytes:     p.Sent,
		ReceivedBytes: p.Received,
		IPv4:          p.IPv4,
		IPv6:          p.IPv6,
	}
}

// Ports returns the ports at a place or, given no place, those of every adapter.
func (f *Fabric) Ports(place string) (all []Port, err error) {
	ports, err := f.running().Ports(place)
	for _, p := range ports {
		all = append(all, portOf(p))
	}
	return all, err
}

// Object is something that the program holds on an adapter, as `verbena objects` shows it.
type Object struct {
	// Adapter is the place of the object's adapter.
	Adapter string
	// Name is the object's kind and number, as in "QP 0x12" or "CQ 7".
	Name string
	// Detail describes the object for people, as in "RC, RTS, to QP 0x13 at LID 3".
	Detail string
	// Uses names the objects that cannot be closed before this one.
	Uses []string
}

// Objects returns what the program holds at a place or, given no place, anywhere.
func (f *Fabric) Objects(place string) (all []Object, err error) {
	resources, err := f.running().Resources(place)
	for _, held := range resources {
		for _, o := range held.Objects {
			all = append(all, Object{Adapter: held.Adapter, Name: o.Name, Detail: o.Detail, Uses: o.Uses})
		}
	}
	return all, err
}

// Format is a way to write a fabric out.
type Format string

// YAML, IBNetDiscover and Slurm (topology.conf) are fabric files, which [Config] loads again. JSON is
// for scripts. DOT and SVG are drawings.
const (
	YAML          = Format(render.YAML)
	IBNetDiscover = Format(render.IBNetDiscover)
	Slurm         = Format(render.Slurm)
	JSON          = Format(render.JSON)
	DOT           = Format(render.DOT)
	SVG           = Format(render.SVG)
)

// Topology returns the fabric as it is now: the adapters that are present, their LIDs, and the
// links that are up.
func (f *Fabric) Topology(format Format) ([]byte, error) {
	return f.running().Topology(render.Format(format))
}

// Capture writes the packets that pass the ports at a place or, given no place, all packets, as
// pcapng. Another goroutine writes to w, and the fabric never waits for it.
//
// The capture runs until stop is called or the fabric is closed. Stop returns when all of it has
// been written, with an error if a write has failed or a packet was lost. It may be called again.
func (f *Fabric) Capture(w io.Writer, place string) (stop func() error, err error) {
	if w == nil {
		return nil, errors.New("a capture needs a writer")
	}
	packets, err := f.running().Capture(place)
	if err != nil {
		return nil, err
	}
	copied := make(chan error, 1)
	go func() {
		_, err := io.Copy(w, packets)
		packets.Close()
		copied <- err
	}()
	return sync.OnceValue(func() error {
		packets.Stop()
		return <-copied
	}), nil
}
