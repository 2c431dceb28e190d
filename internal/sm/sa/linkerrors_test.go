package sa_test

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/verbena-ib/verbena/internal/core/mad"
	"github.com/verbena-ib/verbena/internal/ib"
	. "github.com/verbena-ib/verbena/internal/testing/fabrictest"
	"github.com/verbena-ib/verbena/internal/wire"
)

func TestTrapsOfLinkErrorsAreRepressedAndReportedOnceASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := FromYAML(t, Ring)
		type report struct {
			trap wire.Trap
			lid  ib.LID
			port ib.PortNum
		}
		var got, want []report
		var a *Agent
		a = client(f, "a", func(m *mad.Message) {
			n := wire.Unpack[wire.Report](m.Bytes[wire.SAHeaderSize:])
			got = append(got, report{n.Trap, n.LID, n.Port})
			a.Reply(m, wire.StatusOK)
		})
		ask(a, wire.MethodSet, wire.AttrInformInfo, wire.InformInfo{
			FirstLID: ib.PermissiveLID, Generic: 1, Subscribe: 1,
			Type: wire.NoticeUrgent, Trap: wire.AnyTrap, Producer: wire.AnyProducer,
		}, 0)

		lid := f.Settings("t").LID
		for _, trap := range []wire.Trap{wire.TrapLinkIntegrity, wire.TrapLinkIntegrity, wire.TrapFlowControl} {
			for _, place := range []string{"t/1", "t/3", "t/1"} {
				port := f.Port(place)
				f.Change(func() { port.Node.Endpoint.LinkFailing(port, trap) })
			}
			want = append(want, report{trap, lid, 1}, report{trap, lid, 3})
			time.Sleep(2 * time.Second)
		}
		f.WantQuiet()
		if !slices.Equal(got, want) {
			t.Errorf("the reports were %v, want %v", got, want)
		}
	})
}
