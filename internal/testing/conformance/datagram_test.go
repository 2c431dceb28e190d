package conformance

import (
	"syscall"
	"testing"

	. "github.com/verbena-ib/verbena/internal/testing/fabrictest"
	"github.com/verbena-ib/verbena/verbs"
)

// An end receives datagrams at the start of its memory, and sends them from just after that.
const datagramBufferSize = 100

func (e *end) postDatagramRecv() {
	e.Helper()
	e.ok(e.PostRecv(verbs.Recv{Spans: e.span(0, datagramBufferSize)}))
}

// sendText sends a datagram, and does not wait for its completion.
func (e *end) sendText(to verbs.Destination, text string) {
	e.Helper()
	n := copy(e.memory[datagramBufferSize:], text)
	e.ok(e.PostSend(verbs.Send{Spans: e.span(datagramBufferSize, n), To: to, Inline: true}))
}

// wantText checks the next datagram, and returns its completion. It skips those of sends.
func (e *end) wantText(text string) verbs.Completion {
	e.Helper()
	c := e.next()
	for !c.Received {
		c = e.next()
	}
	if got := string(e.memory[verbs.GRHSize:c.Len]); got != text {
		e.Errorf("the datagram is %q, and not %q", got, text)
	}
	return c
}

func TestRepliesReachTheSender(t *testing.T) {
	for name, global := range map[string]bool{"without a GRH": false, "with a GRH": true} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			client, server := r.pair(verbs.UD)
			serverEnd := Must(server.Endpoint())
			out := Must(client.PathTo(serverEnd))
			onInfiniBand := !out.Global
			if onInfiniBand {
				out.SL = 3
			}
			if global {
				out.Global = true
				out.GID = serverEnd.GID
				out.HopLimit = 9
				out.TrafficClass = 0x20
			}
			server.postDatagramRecv()
			client.postDatagramRecv()
			client.sendText(verbs.Destination{AH: Must(client.pd.NewAH(out)), QP: server.Num(), QKey: qkey}, "ping")
			c := server.wantText("ping")

			clientEnd := Must(client.Endpoint())
			want := Must(server.PathTo(clientEnd))
			want.SL = out.SL
			if out.Global {
				want.Global = true
				want.GID = clientEnd.GID
				want.HopLimit = 0xff
				want.TrafficClass = out.TrafficClass
			}
			if back := Must(server.PathBack(c, server.memory)); back != want {
				t.Errorf("the path back is %+v, and not %+v", back, want)
			}
			to := Must(server.ReplyTo(c, server.memory))
			server.sendText(to, "pong")
			client.wantText("pong")
			r.ok(to.AH.Close())
		})
	}
}

func TestAReplyToAMulticastIsAUnicast(t *testing.T) {
	r := newRig(t)
	asker := r.joinGroup("", "239.1.3.1")
	answerer := r.joinGroup(r.address, "239.1.3.1")
	r.ok(asker.Detach(asker.group.GID))
	asker.postDatagramRecv()
	answerer.postDatagramRecv()
	asker.sendText(asker.toGroup, "who is there?")
	c := answerer.wantText("who is there?")
	answerer.sendText(Must(answerer.ReplyTo(c, answerer.memory)), "I am")
	asker.wantText("I am")
}

func TestOnlyADatagramCanBeRepliedTo(t *testing.T) {
	r := newRig(t)
	a, b := r.pair(verbs.UD)
	b.postDatagramRecv()
	ah := Must(a.pd.NewAH(Must(a.PathTo(Must(b.Endpoint())))))
	a.sendText(verbs.Destination{AH: ah, QP: b.Num(), QKey: qkey}, "ping")
	sent := a.next()
	received := b.next()
	otherUD := Must(b.pd.NewQP(verbs.QPConfig{Transport: verbs.UD, CQ: b.cq}))
	rc := Must(b.pd.NewQP(verbs.QPConfig{CQ: b.cq}))

	r.want(second(a.ReplyTo(sent, a.memory)), syscall.EINVAL, "successful receive")
	r.want(second(b.ReplyTo(received, b.memory[:verbs.GRHSize-1])), syscall.EINVAL, "has 39 bytes")
	r.want(second(otherUD.ReplyTo(received, b.memory)), syscall.EINVAL, "is from QP "+b.Num().String())
	r.want(second(rc.PathBack(received, b.memory)), syscall.EINVAL, "only a UD QP")
	r.ok(b.Close())
	r.want(second(b.ReplyTo(received, b.memory)), verbs.ErrClosed, "")
}
