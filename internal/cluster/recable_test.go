package cluster_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/verbena-ib/verbena/internal/cluster"
	"github.com/verbena-ib/verbena/internal/config/fault"
	"github.com/verbena-ib/verbena/internal/config/render"
	"github.com/verbena-ib/verbena/internal/config/topology"
	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
	. "github.com/verbena-ib/verbena/internal/testing/fabrictest"
)

func changeOf(action cluster.Action, place string, to ...string) cluster.Change {
	return cluster.Change{Action: action, Place: place, To: to}
}

func tryRecable(c *Fabric, change cluster.Change) (err error) {
	c.Change(func() { _, err = c.Recable(change) })
	return err
}

func recable(c *Fabric, action cluster.Action, place string, to ...string) {
	c.T.Helper()
	if err := tryRecable(c, changeOf(action, place, to...)); err != nil {
		c.T.Fatalf("%s %s %v: %v", action, place, to, err)
	}
}

// asFile returns the fabric as `verbena topology` prints it.
func asFile(c *Fabric) (text string) {
	c.Net.Do(func() { text = string(Must(render.Fabric(c.Describe(), render.YAML))) })
	return text
}

// onRing runs a test in simulated time.
func onRing(t *testing.T, test func(*testing.T, *Fabric)) {
	synctest.Test(t, func(t *testing.T) { test(t, FromYAML(t, Ring)) })
}

func TestRoutesFollowTheCables(t *testing.T) {
	onRing(t, func(t *testing.T, c *Fabric) {
		lid := c.Settings("b").LID
		recable(c, cluster.MoveCable, "u/1", "s")
		wantPath(t, c, "a", "b", "[a/x/1 s/3]")
		if now := c.Settings("b").LID; now != lid {
			t.Errorf("the host that was moved has the LID %d, and had %d", now, lid)
		}
		recable(c, cluster.RemoveCable, "s/2")
		wantPath(t, c, "a", "c", "[a/x/1 s/4 u/3 t/1]")
		recable(c, cluster.AddCable, "s/6", "t")
		wantPath(t, c, "a", "c", "[a/x/1 s/6 t/1]")
	})
}

func TestANewHostTakesAfterAnother(t *testing.T) {
	onRing(t, func(t *testing.T, c *Fabric) {
		recable(c, cluster.AddHost, "d")
		wantPath(t, c, "a", "d/x", "[a/x/1 s/2 t/4]")
		if rate := c.Port("d").Rate().String(); rate != "4xFDR" {
			t.Errorf("it runs at %s", rate)
		}
		change := changeOf(cluster.AddHost, "e", "u")
		change.Like, change.Adapters, change.GUIDs = "a", 2, []ib.GUID{0xe0}
		if err := tryRecable(c, change); err != nil {
			t.Fatal(err)
		}
		wantPath(t, c, "0xe0", "e/hca1", "[e/hca0/1 u/5]")
	})
}

func TestAHostThatComesBackHasItsAddressAndNewGUIDs(t *testing.T) {
	onRing(t, func(t *testing.T, c *Fabric) {
		old := c.Port("c")
		address, _ := c.Addresses(old)
		recable(c, cluster.RemoveHost, "c")
		if names := c.HostNames(); !slices.Equal(names, []string{"a", "b"}) || strings.Contains(asFile(c), "c/x") {
			t.Errorf("the hosts are %v, and the fabric is\n%s", names, asFile(c))
		}
		if faults := c.Faults(); faults != nil {
			t.Errorf("the faults in force are %v", faults)
		}
		recable(c, cluster.AddHost, "d")
		recable(c, cluster.AddHost, "c", "t/1")
		wantPath(t, c, "a", "c", "[a/x/1 s/2 t/1]")
		again, _ := c.Addresses(c.Port("c"))
		other, _ := c.Addresses(c.Port("d"))
		if again != address || other == address || c.Port("c").GUID == old.GUID || c.Port("d").GUID == old.GUID {
			t.Errorf("c had %v and %v; it has %v and %v, and d %v and %v",
				address, old.GUID, again, c.Port("c").GUID, other, c.Port("d").GUID)
		}
	})
}

func TestSubnetsJoinAndSplit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := FromYAML(t, threeSubnets)
		recable(c, cluster.AddCable, "s/6", "u/6")
		wantManagers(t, c, "a/y/1 s/0")
		wantPath(t, c, "a/x/1", "a/x/2", "[a/x/1 s/6 u/2 t/1]")

		recable(c, cluster.RemoveCable, "t/2")
		wantManagers(t, c, "a/y/1 s/0 t/0")
		if settings := c.Settings("a/x/2"); settings.SMLID != c.Settings("t").LID {
			t.Errorf("the port that was split off has the settings %+v", settings)
		}
		recable(c, cluster.RemoveSwitch, "s")
		wantManagers(t, c, "a/y/1 t/0 u/0")
		recable(c, cluster.AddCable, "b/x/1", "u/5")
		wantPath(t, c, "b/x/1", "b/x/2", "[b/x/1 u/1]")

		recable(c, cluster.AddSwitch, "v")
		recable(c, cluster.MoveCable, "b/y", "v")
		recable(c, cluster.AddCable, "b/y", "v")
		wantManagers(t, c, "t/0 u/0 v/0")
		wantPath(t, c, "a/y", "b/y", "[a/y/1 v/2]")
	})
}

func TestAMovedCableKeepsItsFaultsAndARemovedOneTakesThemAlong(t *testing.T) {
	onRing(t, func(t *testing.T, c *Fabric) {
		impair := Must(fault.Parse(fault.Settings{"do": "link impair", "place": "b", "width": "1x"}))
		c.Change(func() { _ = c.Apply(impair) })
		inject(c, fault.LinkDown, "b")
		recable(c, cluster.MoveCable, "u/1", "u/6")
		if state := c.Settings("b").State; state != ib.PortDown || c.Port("u/1").Impaired() {
			t.Errorf("the cut cable is %v, and the port that it left has %+v", state, c.Port("u/1").Impairment())
		}
		inject(c, fault.LinkUp, "u/6")
		if rate := c.Port("b").Rate().String(); rate != "1xEDR" {
			t.Errorf("the moved cable runs at %s", rate)
		}
		inject(c, fault.LinkDown, "b")
		recable(c, cluster.RemoveCable, "b")
		recable(c, cluster.AddCable, "b", "u/6")
		if rate := c.Port("b").Rate().String(); rate != "4xEDR" || c.Path("a", "b") == nil {
			t.Errorf("the new cable runs at %s, and the path is %v", rate, c.Path("a", "b"))
		}
	})
}

func TestAFaultThatIsDueFindsItsPlaceAnew(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := FromYAML(t, Ring+`
faults: [{do: link down, place: u/1, after: 1s}, {do: link down, place: c, after: 1s}]`)
		recable(c, cluster.RemoveCable, "b")
		recable(c, cluster.MoveCable, "t/1", "u/2")
		time.Sleep(2 * time.Second)
		var causes string
		c.Net.Do(func() { causes = fmt.Sprint(c.Net.Causes.Entries()) })
		if !strings.Contains(causes, "did not happen: u/1 has no cable") || c.Settings("u/2").State != ib.PortDown {
			t.Errorf("the moved link is %v, and the causes are %s", c.Settings("u/2").State, causes)
		}
	})
}

func TestARefusedChangeChangesNothing(t *testing.T) {
	host := func(change cluster.Change) cluster.Change {
		change.Action, change.Place = cluster.AddHost, "new"
		return change
	}
	refusals := map[string]cluster.Change{
		"does not know the change":          changeOf("host paint", "a"),
		"an empty name":                     changeOf(cluster.RemoveCable, ""),
		"already a host called a":           changeOf(cluster.AddSwitch, "a"),
		"host names ignore case":            changeOf(cluster.AddHost, "A"),
		"cannot be called LocalHost":        changeOf(cluster.AddHost, "LocalHost"),
		"already a switch or a router":      changeOf(cluster.AddHost, "s"),
		"cannot be a name":                  changeOf(cluster.AddHost, "a b"),
		"s/1 already has a cable, to a/x/1": changeOf(cluster.MoveCable, "u/1", "s/1"),
		"s has 3 cables; say which":         changeOf(cluster.MoveCable, "s", "u"),
		"s/6 has no cable":                  changeOf(cluster.RemoveCable, "s/6"),
		"s/0 is inside its switch":          changeOf(cluster.AddCable, "s/0", "u"),
		"s/6 is named twice":                changeOf(cluster.AddCable, "s/6", "s/6"),
		"a cable has two ends":              changeOf(cluster.AddCable, "s/6"),
		"needs at least 1 host":             changeOf(cluster.RemoveHost, "a,b,c"),
		`no place "d"`:                      changeOf(cluster.RemoveHost, "a,d"),
		"s has no adapter":                  changeOf(cluster.RemoveHost, "a,s"),
		`no switch "s,a"`:                   changeOf(cluster.RemoveSwitch, "s,a"),
		"t has no free port":                host(cluster.Change{Adapters: 2, To: []string{"t"}}),
		"no switch with hosts":              host(cluster.Change{Adapters: 8}),
		"from 1 to 64 adapters":             host(cluster.Change{Adapters: 65}),
		"it has only 1 ports":               host(cluster.Change{To: []string{"s", "u"}}),
		"is that of b/x":                    host(cluster.Change{GUIDs: []ib.GUID{0xb0}}),
		"is given twice":                    host(cluster.Change{Adapters: 2, GUIDs: []ib.GUID{7, 7}}),
		`no host "z"`:                       host(cluster.Change{Like: "z"}),
		"rate":                              host(cluster.Change{Rate: ib.Rate{Width: 4, Speed: 99}}),
	}
	onRing(t, func(t *testing.T, c *Fabric) {
		before := asFile(c)
		for want, change := range refusals {
			if err := tryRecable(c, change); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%+v gives %v, want %q", change, err, want)
			}
			if after := asFile(c); after != before {
				t.Fatalf("after %+v, the fabric is\n%s", change, after)
			}
		}
	})
}

func TestAHostThatCannotStartLeavesNothing(t *testing.T) {
	description := Must(topology.FatTree(1, 2))
	_ = description.UseEthernet() // it has nothing that Ethernet lacks
	interfaces := 0
	newNetdev := func(_ *device.Device, p *fabric.Port, _ string, _ []netip.Prefix) (func(), error) {
		if p.Node.Name == "bad/hca1" {
			return nil, syscall.EMFILE
		}
		interfaces++
		return func() { interfaces-- }, nil
	}
	c := Start(t, description, cluster.Options{NewNetdev: newNetdev})
	before := asFile(c)
	err := tryRecable(c, changeOf(cluster.AddHost, "bad"))
	if !errors.Is(err, syscall.EMFILE) || interfaces != 2 || asFile(c) != before {
		t.Errorf("it gives %v, and leaves %d interfaces and\n%s", err, interfaces, asFile(c))
	}
	recable(c, cluster.AddHost, "good")
	address, _ := c.Addresses(c.Port("good"))
	if guid := c.Port("good").Node.GUID; address.String() != "127.1.2.1" || guid != topology.BaseGUID+0x40 {
		t.Errorf("the next host has %v and %v", address, guid)
	}
}

// randomChange returns a change of the few names that it uses, which the fabric may well refuse.
func randomChange(random *rand.Rand, ports []*fabric.Port) cluster.Change {
	port := func() string { return ports[random.IntN(len(ports))].String() }
	host, sw := string(rune('a'+random.IntN(6))), string(rune('s'+random.IntN(5)))
	changes := []cluster.Change{
		changeOf(cluster.AddHost, host), changeOf(cluster.AddHost, host, port()), changeOf(cluster.RemoveHost, host),
		changeOf(cluster.AddSwitch, sw), changeOf(cluster.AddSwitch, sw), changeOf(cluster.RemoveSwitch, sw),
		changeOf(cluster.AddCable, host, sw), changeOf(cluster.AddCable, port(), sw),
		changeOf(cluster.AddCable, port(), port()), changeOf(cluster.RemoveCable, port()),
		changeOf(cluster.MoveCable, port(), sw), changeOf(cluster.MoveCable, port(), port()),
	}
	return changes[random.IntN(len(changes))]
}

// cabledTo returns the adapters' ports that cables and switches connect to one.
func cabledTo(from *fabric.Port) (found []*fabric.Port) {
	seen := map[*fabric.Node]bool{}
	for queue := []*fabric.Port{from}; len(queue) > 0; queue = queue[1:] {
		switch far := queue[0].Peer(); {
		case far == nil || far == from:
		case far.Node.Switch == nil:
			found = append(found, far)
		case !seen[far.Node]:
			seen[far.Node] = true
			queue = append(queue, far.Node.Ports()...)
		}
	}
	return found
}

// checkReach checks that each adapter's port reaches all that its cable leads to. It needs the Loop held.
func checkReach(c *Fabric) error {
	for _, from := range Must(c.Ports("")) {
		for _, to := range cabledTo(from) {
			reaches := from.IsEthernet() && from.Reaches(to)
			if !from.IsEthernet() {
				_, reached := from.Trace(nil, to.LID(0), ib.MTU4096, ib.DefaultPKey)
				reaches = reached == to
			}
			if !reaches || to.Settings().State != ib.PortActive {
				return fmt.Errorf("%v does not reach %v, which is %v", from, to, to.Settings().State)
			}
		}
	}
	return nil
}

func TestAfterAnyChangeAllThatIsCabledIsConnected(t *testing.T) {
	for seed := range uint64(8) {
		synctest.Test(t, func(t *testing.T) {
			description := Must(topology.Parse("test", []byte("version: 1\n"+threeSubnets)))
			if seed%4 == 0 {
				_ = description.UseEthernet() // it has nothing that Ethernet lacks
			}
			c := Start(t, description, cluster.Options{})
			random := rand.New(rand.NewPCG(seed, 0))
			var done []cluster.Change
			for len(done) < 40 {
				change := randomChange(random, c.AllPorts())
				if tryRecable(c, change) != nil {
					continue
				}
				done = append(done, change)
				_, err := topology.Parse("again", []byte(asFile(c)))
				if err == nil {
					c.Net.Do(func() { err = checkReach(c) })
				}
				if err != nil {
					t.Fatalf("seed %d: %v, after %v, on\n%s", seed, err, done, asFile(c))
				}
			}
		})
	}
}

func TestATrapForAManagerThatHasYieldedHasItsCause(t *testing.T) {
	onRing(t, func(_ *testing.T, c *Fabric) {
		recable(c, cluster.AddSwitch, "v")
		recable(c, cluster.AddHost, "d", "v")
		recable(c, cluster.AddCable, "v", "s")
		c.WantCause("no manager runs there any more")
	})
}
