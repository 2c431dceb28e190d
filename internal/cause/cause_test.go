package cause

import (
	"errors"
	"fmt"
	"syscall"
	"testing"
)

func TestRefusalKeepsErrnoAndWords(t *testing.T) {
	err := fmt.Errorf("wrapped: %w", Refuse("free PD", syscall.EBUSY, "%s still uses it", "MR 0x1"))
	if Errno(err) != syscall.EBUSY || err.Error() != "wrapped: free PD: MR 0x1 still uses it" {
		t.Errorf("got %v with errno %d", err, Errno(err))
	}
	if got := Errno(errors.New("plain")); got != syscall.EIO {
		t.Errorf("a plain error has errno %d, want EIO", got)
	}
}

func TestLogFoldsAndIsBounded(t *testing.T) {
	var l Log
	for range 3 {
		l.Addf("a")
		l.Addf("b")
	}
	if e := l.Entries(); len(e) != 2 || e[0].Count != 3 || e[1].Text != "b" {
		t.Errorf("alternating causes gave %v", e)
	}
	l = Log{}
	for i := range 2 * logSize {
		l.Addf("%d", i)
	}
	if e := l.Entries(); len(e) != logSize || e[0].Text != fmt.Sprint(logSize) {
		t.Errorf("the log holds %d entries from %q on", len(e), e[0].Text)
	}
}

func TestFloodsDoNotPushOtherCausesOut(t *testing.T) {
	var l Log
	l.Addf("the first thing that went wrong")
	for i := range 5 * logSize {
		l.Addf("QP %#x retried", i%100)
		l.Addf("a packet with PSN %d was dropped", i)
	}
	entries := l.Entries()
	if len(entries) != logSize || entries[0].Text != "the first thing that went wrong" {
		t.Errorf("the log holds %d entries from %q on", len(entries), entries[0].Text)
	}
	got := fmt.Sprint(Varied(l.Entries(), 3))
	want := "[the first thing that went wrong QP 0x63 retried (50 times) a packet with PSN 4999 was dropped]"
	if got != want {
		t.Errorf("the last three are %s, want %s", got, want)
	}
}
