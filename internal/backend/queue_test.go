package backend

import (
	"errors"
	"slices"
	"testing"
)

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

func TestAnEndedQueueCanBeDrainedAndAClosedOneCannot(t *testing.T) {
	var q Queue[int]
	q.Put(1)
	q.Put(2)
	q.End(ErrRemoved)
	q.Put(3)
	if item, err := q.Get(t.Context()); item != 1 || err != nil {
		t.Errorf("after End, Get gives %d, %v", item, err)
	}
	if unread := q.Close(ErrClosed); !slices.Equal(unread, []int{2}) {
		t.Errorf("the unread items are %v", unread)
	}
	if _, err := q.Get(t.Context()); !errors.Is(err, ErrClosed) {
		t.Errorf("after Close, Get gives %v", err)
	}
}
