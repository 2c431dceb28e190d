package mad

import (
	"errors"
	"fmt"
	"syscall"
	"testing"

	coremad "github.com/verbena-ib/verbena/internal/core/mad"
	"github.com/verbena-ib/verbena/internal/ib"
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

func TestHowValuesPrint(t *testing.T) {
	for want, value := range map[string]fmt.Stringer{
		"Subn":        ClassSubnet,
		"SubnAdm":     ClassAdmin,
		"Perf":        ClassPerformance,
		"class 0x30":  Class(0x30),
		"Set":         Set,
		"ReportResp":  Method(0x86),
		"method 0x12": Method(0x12),
		"Switch":      Switch,
		"node type 0": NodeType(0),
	} {
		if got := value.String(); got != want {
			t.Errorf("a %T prints as %q, and not %q", value, got, want)
		}
	}
}

func TestAServiceTakesGetAndSetUnlessItNamesMethods(t *testing.T) {
	r, err := (&Service{Class: ClassSubnet}).registration()
	if err != nil || r.QP != ib.QP0 || r.Methods != coremad.MethodsOf(wire.MethodGet, wire.MethodSet) {
		t.Errorf("%+v, %v", r, err)
	}
	r, err = (&Service{Class: 0x30, Methods: []Method{0x10}}).registration()
	if err != nil || r.QP != ib.QP1 || r.Methods != coremad.MethodsOf(0x10) {
		t.Errorf("%+v, %v", r, err)
	}
	if _, err := (&Service{Methods: []Method{Get, 0x81}}).registration(); !errors.Is(err, syscall.EINVAL) {
		t.Errorf("a response's method gives %v", err)
	}
}
