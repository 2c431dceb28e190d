package hca_test

import (
	"slices"
	"testing"
	"time"

	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
)

func TestConnectionsShareASlowLinkByItsArbitrationTable(t *testing.T) {
	simulate(t, "one to three", func(_ *testing.T, r *rig) {
		const (
			size      = 1024            // of a message, which is one packet
			frameBits = 8 * (size + 42) // with LRH, BTH, RETH and CRCs
			slot      = time.Millisecond
			onePacket = size / 64 // as a weight
			messages  = 200
		)
		onSL := func(sl ib.SL) tweak { return func(a, _ *ib.QPAttr) { a.Path.SL = sl } }
		light, lightPeer := r.pair(ib.RC, onSL(1))
		heavy, heavyPeer := r.pair(ib.RC, onSL(2))
		r.Net.Do(func() {
			out := heavyPeer.port.Peer()
			out.SetArbitration(fabric.Arbitration{
				Low: fabric.ArbitrationTable{{VL: 1, Weight: onePacket}, {VL: 2, Weight: 3 * onePacket}},
			})
			out.Impair(fabric.Impairment{BitsPerSecond: frameBits / slot.Seconds()})
		})
		for from, to := range map[*end]*end{light: lightPeer, heavy: heavyPeer} {
			from.post(slices.Repeat([]ib.SendWR{from.request(ib.OpWrite, to, size)}, messages)...)
		}
		succeeded := func(n int) []ib.WCStatus { return slices.Repeat([]ib.WCStatus{ib.WCSuccess}, n) }

		elapse(messages * slot)
		light.want(succeeded(messages / 4)...)
		heavy.want(succeeded(messages / 4 * 3)...)

		// The link never idles: one lane gets what the other no longer needs.
		elapse(messages * slot)
		light.want(succeeded(messages / 4 * 3)...)
		heavy.want(succeeded(messages / 4)...)
	})
}
