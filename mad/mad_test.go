package mad

import (
	"testing"

	coremad "github.com/verbena-ib/verbena/internal/core/mad"
	"github.com/verbena-ib/verbena/internal/wire"
)

// Decoding a MAD and encoding it again loses only the fields that a Datagram does not have.
func FuzzDatagram(f *testing.F) {
	f.Add([]byte{1, 4, 1, 0x81, 0, 4, 5, 6, 23: 7, 30: 8})
	f.Add([]byte{1, 0x81, 1, 0x81, 0xc5})
	f.Fuzz(func(t *testing.T, b []byte) {
		var m wire.MAD
		copy(m[:], b)
		d := decode(coremad.Single(&m, coremad.Peer{}))
		m.SetTID(0)
		m[0] = 1 // the base version
		m[classVersionOffset] = max(1, m[classVersionOffset])
		clear(m[18:20]) // reserved
		if m.Class() == wire.ClassDirected {
			m[statusOffset] &^= 0x80 // the direction is no part of the status
		}
		if again, err := d.encode(); err != nil || *again != m {
			t.Errorf("%x came back as %x (%v)", m, again, err)
		}
	})
}
