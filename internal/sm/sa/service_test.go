package sa_test

import (
	"testing"

	"github.com/verbena-ib/verbena/internal/ib"
	. "github.com/verbena-ib/verbena/internal/testing/fabrictest"
	"github.com/verbena-ib/verbena/internal/wire"
)

func TestDeletingAServiceReturnsItsRecord(t *testing.T) {
	const mask = wire.ServiceID | wire.ServiceGID
	f := FromYAML(t, Ring)
	a := client(f, "a", nil)
	gid := f.Port("a").GID()
	ids := []ib.ServiceID{1, 2}
	for _, id := range ids {
		service := wire.ServiceRecord{ID: id, GID: gid, Name: wire.Block{byte(id)}}
		ask(a, wire.MethodSet, wire.AttrServiceRecord, service, mask)
	}
	for _, id := range ids {
		template := wire.ServiceRecord{ID: id, GID: gid}
		got, status := ask(a, wire.MethodDelete, wire.AttrServiceRecord, template, mask)
		if len(got) != 1 {
			t.Fatalf("deleting service %d has status %#x", id, status)
		}
		if got[0].ID != id || got[0].Name != (wire.Block{byte(id)}) {
			t.Errorf("deleting service %d returned the record of service %d", id, got[0].ID)
		}
	}
}
