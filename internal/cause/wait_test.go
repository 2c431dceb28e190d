package cause

import (
	"slices"
	"testing"
	"time"
)

func TestWaitsComeFromTheSourcesThatRemain(t *testing.T) {
	var l Log
	now := time.Now()
	add := func(who string, age time.Duration) (remove func()) {
		return l.AddSource(func() []Wait { return []Wait{{Who: who, For: "a receive", Since: now.Add(-age)}} })
	}
	add("QP 0x1", 20*time.Millisecond)
	remove := add("QP 0x2", time.Hour)
	add("QP 0x3", 3400*time.Millisecond)
	remove()
	remove()
	var got []string
	for _, w := range l.Waits() {
		got = append(got, w.At(now))
	}
	want := []string{"QP 0x3 has waited 3 s for a receive", "QP 0x1 has waited 20 ms for a receive"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
