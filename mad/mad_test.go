package mad

import (
	"testing"

	inner "github.com/verbena-ib/verbena/internal/core/mad"
	"github.com/verbena-ib/verbena/internal/wire"
)

func FuzzDatagram(f *testing.F) {
	f.Add([]byte{1, 4, 1, 0x81, 0, 4, 5, 6, 23: 7, 30: 8})
	f.Add([]byte{1, 0x81, 1, 0x81, 0xc5})
	f.Fuzz(func(t *testing.T, b []byte) {
		var m wire.MAD
		copy(m[:], b)
		d := decode(inner.Single(&m, inner.Peer{}))
		m.SetTID(0)
		m[0], m[2], m[18], m[19] = 1, max(1, m[2]), 0, 0
		if m.Class() == wire.ClassDirected {
			m[4] &^= 0x80 // the direction is no part of the status
		}
		if again, err := d.encode(); err != nil || *again != m {
			t.Errorf("%x came back as %x (%v)", m, again, err)
		}
	})
}
