package verbs_test

import (
	"fmt"
	"math"
	"testing"

	"github.com/verbena-ib/verbena/verbs"
)

func TestHowValuesPrint(t *testing.T) {
	for _, c := range []struct {
		value any
		want  string
	}{
		{verbs.OpSend, "Send"},
		{verbs.OpSendInvalidate, "SendInvalidate"},
		{verbs.OpSendInvalidate + 1, "operation 10"},
		{verbs.EventRemoved, "Removed"},
		{verbs.EventGIDChange, "GIDChange"},
		{verbs.EventType(math.MaxUint32), "event 4294967295"},
		{verbs.Rearm, "Rearm"},
		{verbs.Armed + 1, "state 3"},
		{verbs.Access(0), "0"},
		{verbs.RemoteRead | verbs.LocalWrite, "LocalWrite|RemoteRead"},
		{verbs.BindWindows | 0x80000100, "BindWindows|0x80000100"},
		{verbs.AttrPeerQP | verbs.AttrState | 2, "State|PeerQP|0x2"},
		{verbs.UD, "UD"},
		{verbs.UD + 1, "transport 3"},
		{verbs.StateRTS, "RTS"},
		{verbs.StateError + 1, "state 7"},
		{verbs.PortInit, "Initializing"},
		{verbs.PortState(0), "state 0"},
		{verbs.RetriesExceeded, "RETRY_EXC_ERR"},
		{verbs.Status(3), "status 3"},
		{verbs.Status(99), "status 99"},
		{verbs.GUID(0x2c90300a1b2c3), "0x0002c90300a1b2c3"},
		{sampleEndpoint().GID, "fe80::2:c903:a1:b2c3"},
		{verbs.PKey(1), "0x0001"},
		{verbs.MulticastQP, "0xffffff"},
	} {
		if got := fmt.Sprint(c.value); got != c.want {
			t.Errorf("a %T prints as %q, and not %q", c.value, got, c.want)
		}
	}
}

// Programs print these, and send them as text, with verbs such as %x that a String would change.
func TestPlainNumbersHaveNoNames(t *testing.T) {
	numbers := []any{
		verbs.LID(0), verbs.PSN(0), verbs.RKey(0), verbs.QKey(0), verbs.PortNum(0), verbs.MTU(0), verbs.SL(0),
	}
	for _, n := range numbers {
		if _, named := n.(fmt.Stringer); named {
			t.Errorf("%T has a String method", n)
		}
	}
}
