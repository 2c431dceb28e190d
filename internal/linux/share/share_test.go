//go:build linux

package share

import (
	"fmt"
	"os"
	"testing"

	"github.com/verbena-ib/verbena/internal/linux/seccomp"
)

func meet(t *testing.T, key string) (*Owner, *Guest) {
	t.Helper()
	owner, guest, err := Meet(fmt.Sprint(os.Getpid(), t.Name(), key))
	if err != nil {
		t.Fatal(err)
	}
	return owner, guest
}

func TestTheFirstOwnsAndTheNextAreItsGuests(t *testing.T) {
	welcome := Welcome{Filter: seccomp.Options{WatchMemory: true}, Label: 7}
	owner, _ := meet(t, "")
	defer owner.Close()
	owner.Serve(welcome, nil)
	other, _ := meet(t, "other flags")
	defer other.Close()

	second, guest := meet(t, "")
	if second != nil || guest.Welcome != welcome || owner.Guests() != 1 {
		t.Fatalf("got %v and %+v, and the owner has %d guests", second, guest, owner.Guests())
	}
	guest.conn.Close()
	owner.Finish(nil)
	if owner.Guests() != 0 {
		t.Error("the owner has finished with a guest")
	}
}

func TestAnInterruptedOwnerSendsItsGuestsAway(t *testing.T) {
	owner, _ := meet(t, "")
	owner.Serve(Welcome{}, nil)
	_, guest := meet(t, "")
	interrupted := make(chan struct{})
	close(interrupted)
	owner.Finish(interrupted)
	awaitEnd(guest.conn)

	go owner.Close()
	next, _ := meet(t, "")
	if next == nil {
		t.Fatal("a process has become the guest of an owner that has finished")
	}
	next.Close()
}
