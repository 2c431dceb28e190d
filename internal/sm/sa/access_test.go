package sa_test

import (
	"testing"
	"testing/synctest"

	"github.com/verbena-ib/verbena/internal/ib"
	. "github.com/verbena-ib/verbena/internal/testing/fabrictest"
	"github.com/verbena-ib/verbena/internal/wire"
)

func TestPKeyRecordsNeedTheSMKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := FromYAML(t, Ring)
		a := client(f, "a", nil)
		askWith := func(key ib.MKey) (wire.Status, error) {
			template := wire.TableRecord{LID: f.Settings("b").LID}
			request := wire.NewQuery(wire.MethodGet, wire.AttrPKeyRecord, &template, wire.ByLID)
			wire.Pack(request[wire.RMPPEnd:], &wire.SAHeader{Key: key, Components: wire.ByLID})
			response, err := a.Ask("s", request)
			if err != nil {
				return 0, err
			}
			return response.MAD().Status(), nil
		}
		for key, want := range []wire.Status{wire.StatusInvalidRequest, wire.StatusOK} {
			if status := Must(askWith(ib.MKey(key))); status != want {
				t.Errorf("with the SM_Key %d, the status is %#x, want %#x", key, status, want)
			}
		}
		if status, err := askWith(2); err == nil {
			t.Errorf("a wrong SM_Key was answered, with status %#x", status)
		}
		f.WantCause("its SM_Key must be 0 or the manager's")
	})
}

func TestAProxyChangesOnlyMembershipsThatAProxyMade(t *testing.T) {
	const mask = wire.MemberMGID | wire.MemberPortGID | wire.MemberState
	f := FromYAML(t, Ring)
	clients := map[string]*Agent{"a": client(f, "a", nil), "b": client(f, "b", nil)}
	member := wire.MCMemberRecord{
		MGID: ib.BroadcastGID(ib.DefaultPKey), PortGID: f.Port("b").GID(), State: wire.FullMember,
	}
	for _, step := range []struct {
		asker  string
		method wire.Method
		status wire.Status
		proxy  bool
	}{
		{"a", wire.MethodSet, wire.StatusOK, true},
		{"a", wire.MethodDelete, wire.StatusOK, false},
		{"b", wire.MethodSet, wire.StatusOK, false},
		{"a", wire.MethodDelete, wire.StatusInvalidRequest, false},
	} {
		got, status := ask(clients[step.asker], step.method, wire.AttrMCMemberRecord, member, mask)
		if status != step.status || got != nil && got[0].Proxy != step.proxy {
			t.Fatalf("%+v gave status %#x and %+v", step, status, got)
		}
	}
}

func TestAServiceKeyIsNotSentBack(t *testing.T) {
	f := FromYAML(t, Ring)
	service := wire.ServiceRecord{ID: 7, GID: f.Port("a").GID(), Key: [16]byte{1}}
	got, _ := ask(client(f, "a", nil), wire.MethodSet, wire.AttrServiceRecord, service, wire.ServiceID|wire.ServiceGID)
	if len(got) != 1 || got[0].Key != [16]byte{} {
		t.Errorf("got %+v", got)
	}
}
