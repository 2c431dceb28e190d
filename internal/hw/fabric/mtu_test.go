package fabric

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/verbena-ib/verbena/internal/ib"
)

func TestALoopbackIsBoundByThePortsMTUAndNotTheLinks(t *testing.T) {
	r := newRig(t)
	configure(r.a, func(s *Settings) { s.MTU = ib.MTU256 })
	r.send(newPacket(lidA, 1024))
	r.wantDelivered(1, 0, 0)
	if _, reached := r.a.Trace(nil, lidA, ib.MTU1024, ib.DefaultPKey); reached != r.a {
		t.Errorf("the trace of a loopback reaches %v", reached)
	}

	r.a.mtuCap = ib.MTU512
	r.wantDropped(r.send(newPacket(lidA, 2048)), r.a, "1024 bytes exceed the port's MTU of 512")
	r.wantCount(r.a, ib.SendDiscards, 2)
	if _, reached := r.a.Trace(nil, lidA, ib.MTU1024, ib.DefaultPKey); reached != nil {
		t.Errorf("the trace of packets that are too large reaches %v", reached)
	}
}

func TestTheSendersMTUIsKnownBehindAFaultyLink(t *testing.T) {
	r := newRig(t)
	faults := Impairment{Duplicate: 1, Rand: rand.New(rand.NewPCG(1, 1))}
	r.net.Do(func() { r.a.Impair(faults) })
	configure(r.s.Port(3), func(s *Settings) { s.MTU = ib.MTU512 })
	r.send(newPacket(lidB, 600))
	r.wantDelivered(0, 0, 0)
	const want = "600 bytes exceed the MTU of 512 on the link to t/3; the sender uses an MTU of 1024"
	if causes := fmt.Sprint(r.net.Causes.Entries()); !strings.Contains(causes, want) {
		t.Errorf("no cause says %q: %s", want, causes)
	}
}
