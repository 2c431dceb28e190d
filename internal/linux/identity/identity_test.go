package identity

import (
	"net/netip"
	"regexp"
	"strings"
	"testing"
)

func TestIDsHaveLinuxsFormsAndTellHostsApart(t *testing.T) {
	firstBootID := func(machine, host string) string { return BootID(machine, host, 0) }
	for form, id := range map[string]func(machine, host string) string{
		`^[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}\n$`: firstBootID,
		`^[0-9a-f]{32}\n$`: MachineID,
	} {
		first := id("m", "a")
		if !regexp.MustCompile(form).MatchString(first) {
			t.Errorf("%q does not match %s", first, form)
		}
		if first != id("m", "a") || first == id("m", "b") || first == id("other", "a") {
			t.Errorf("%q does not follow from just the machine and the host", first)
		}
	}
}

func TestEachCrashChangesTheBootID(t *testing.T) {
	seen := map[string]bool{}
	for crashes := range 3 {
		seen[BootID("m", "a", crashes)] = true
	}
	if len(seen) != 3 {
		t.Errorf("three boots have the ids %v", seen)
	}
}

func host(name string, addresses ...string) Host {
	h := Host{Name: name}
	for _, text := range addresses {
		address, _ := netip.ParseAddr(text) // "" stands for none
		h.Ports = append(h.Ports, address)
	}
	return h
}

func TestHostsFile(t *testing.T) {
	a := host("a", "127.1.1.1", "127.1.1.2")
	const linesOfA = "127.1.1.1\ta a-ib0 # verbena\n127.1.1.2\ta-ib1 # verbena\n"
	for name, c := range map[string]struct {
		hosts         []Host
		machine, want string
	}{
		"the machine's lines stay": {
			[]Host{a}, "# mine\n\n127.0.0.1  localhost box # both",
			"# mine\n\n127.0.0.1  localhost box # both\n" + linesOfA,
		},
		"the machine's name is added": {[]Host{a}, "", "127.0.0.1\tbox # verbena\n" + linesOfA},
		"the fabric's names win": {
			[]Host{a}, "10.0.0.1 A\r\n10.0.0.2 a-ib1 BOX\n", "10.0.0.2\tBOX\n" + linesOfA,
		},
		"another fabric's saved lines go": {
			[]Host{a}, "::1 box\n127.1.9.1\tz # verbena\n", "::1 box\n" + linesOfA,
		},
		"a port without an address": {
			[]Host{host("box", "", "fd00::1")}, "", "fd00::1\tbox box-ib1 # verbena\n",
		},
		"a host with an alias's name": {
			[]Host{host("box", "127.1.1.1"), host("box-ib0", "127.1.2.1")}, "",
			"127.1.1.1\tbox # verbena\n127.1.2.1\tbox-ib0 box-ib0-ib0 # verbena\n",
		},
		"a host called localhost": {
			[]Host{host("localhost", "127.1.1.1")}, "127.0.0.1 localhost box\n",
			"127.0.0.1 localhost box\n127.1.1.1\tlocalhost-ib0 # verbena\n",
		},
	} {
		if got := NewNames(c.hosts).HostsFile(c.machine, "box"); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func FuzzHostsFile(f *testing.F) {
	f.Add("127.0.0.1 localhost\n10.0.0.1 a b # c\n")
	names := NewNames([]Host{host("a", "127.1.1.1")})
	f.Fuzz(func(t *testing.T, machine string) {
		once := names.HostsFile(machine, "box")
		if !strings.HasSuffix(once, "\n127.1.1.1\ta a-ib0"+mark) {
			t.Errorf("the fabric's line is not a line of %q", once)
		}
		if twice := names.HostsFile(once, "box"); twice != once {
			t.Errorf("saved and read again, %q becomes %q", once, twice)
		}
	})
}
