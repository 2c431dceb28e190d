package backend

import "testing"

func TestAFullQueueDropsItsOldestAndSaysSo(t *testing.T) {
	var q Queue[int]
	for i := range maxQueued + 1 {
		if dropped := q.Put(i); dropped != (i == maxQueued) {
			t.Fatalf("item %d: dropped is %v", i, dropped)
		}
	}
	if oldest, err := q.Get(t.Context()); oldest != 1 || err != nil {
		t.Errorf("the oldest is %d, %v", oldest, err)
	}
}
