package ib

import (
	"fmt"
	"math"
	"slices"
	"testing"
	"time"
)

func TestNames(t *testing.T) {
	for value, want := range map[fmt.Stringer]string{
		WCRetryExceededErr:                  "RETRY_EXC_ERR",
		WCGeneralErr:                        "GENERAL_ERR",
		OpWriteImm:                          "RDMA write with immediate",
		StateSQD:                            "SQD",
		PortInit:                            "Initializing",
		SendWaits:                           "port_xmit_wait",
		AccessLocalWrite | AccessWindowBind: "IBV_ACCESS_LOCAL_WRITE|IBV_ACCESS_MW_BIND",
		AttrState | AttrDestQP:              "IBV_QP_STATE|IBV_QP_DEST_QPN",
		Access(0):                           "0x0",

		// Values that have no name.
		WCStatus(3):              "",
		WCGeneralErr + 1:         "",
		WCStatus(math.MaxUint32): "",
		WROpcode(99):             "opcode 99",
		StateError + 1:           "state 7",
		PortState(0):             "state 0",
		PhysState(9):             "state 9",
		Counter(200):             "counter 200",
		XDR + 1:                  "speed 9",
		AccessRemoteRead | 1<<20: "IBV_ACCESS_REMOTE_READ|0x100000",
	} {
		if got := value.String(); got != want {
			t.Errorf("%T %#v is named %q, want %q", value, value, got, want)
		}
	}
}

// Programs pass these numbers through unchanged, so they must be those of <infiniband/verbs.h>.
// The last of each run of iota stands for the run.
func TestValuesAreThoseOfLibibverbs(t *testing.T) {
	for name, c := range map[string]struct{ got, want uint32 }{
		"IBV_WR_SEND_WITH_INV":  {uint32(OpSendInvalidate), 9},
		"IBV_SEND_INLINE":       {uint32(SendInline), 1 << 3},
		"IBV_WC_LOCAL_INV":      {uint32(WCLocalInvalidate), 6},
		"IBV_QPT_UD":            {uint32(UD), 4},
		"IBV_QPS_ERR":           {uint32(StateError), 6},
		"IBV_MIG_ARMED":         {uint32(Armed), 2},
		"IBV_QP_DEST_QPN":       {uint32(AttrDestQP), 1 << 20},
		"IBV_ACCESS_ZERO_BASED": {uint32(AccessZeroBased), 1 << 5},
		"IBV_EVENT_GID_CHANGE":  {uint32(EventGIDChange), 18},
		"IBV_MTU_4096":          {uint32(MTU4096), 5},
	} {
		if c.got != c.want {
			t.Errorf("%s is %d, want %d", name, c.got, c.want)
		}
	}
}

func TestErrorStatusesLeaveOutSuccessAndGaps(t *testing.T) {
	all := ErrorStatuses()
	if len(all) != 15 {
		t.Errorf("there are %d error statuses, want 15: %v", len(all), all)
	}
	for name, status := range all {
		if name == "" || status == WCSuccess || status.String() != name {
			t.Errorf("%q stands for status %d", name, status)
		}
	}
}

func TestRequestLengthPassesFourGiB(t *testing.T) {
	wr := SendWR{SGEs: []SGE{{Len: math.MaxUint32}, {Len: 2}}, Inline: []byte("abc")}
	if got := wr.Len(); got != 1<<32+4 {
		t.Errorf("the length is %d, want 2^32 + 4", got)
	}
}

func TestOnlyRemoteChangesNeedLocalWrite(t *testing.T) {
	for access, want := range map[Access]bool{
		AccessRemoteWrite: true, AccessRemoteAtomic: true,
		AccessRemoteRead: false, AccessWindowBind: false,
	} {
		if got := access.NeedsLocalWrite(); got != want {
			t.Errorf("%v needs local write: %t, want %t", access, got, want)
		}
	}
}

func TestAckTimeoutOfZeroIsInfinite(t *testing.T) {
	for code, want := range map[AckTimeout]time.Duration{0: 0, 1: 8192, 14: 67108864} {
		if got := code.Duration(); got != want {
			t.Errorf("timeout %d lasts %v, want %v", code, got, want)
		}
	}
}

func TestRaiseNeedsNoHandler(t *testing.T) {
	var handler EventHandler
	handler.Raise(EventQPFatal)

	var got []EventType
	handler = func(e EventType) { got = append(got, e) }
	handler.Raise(EventSQDrained)
	if !slices.Equal(got, []EventType{EventSQDrained}) {
		t.Errorf("the handler got %v, want only EventSQDrained", got)
	}
}
