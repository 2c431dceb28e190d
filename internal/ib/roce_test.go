package ib

import (
	"net/netip"
	"testing"
)

func TestLinkLayersAreParsedInEitherCase(t *testing.T) {
	for text, want := range map[string]LinkLayer{
		"ethernet": Ethernet, "Ethernet": Ethernet, "infiniband": InfiniBand, "INFINIBAND": InfiniBand,
	} {
		if got, err := ParseLinkLayer(text); got != want || err != nil {
			t.Errorf("%s is %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "roce"} {
		if got, err := ParseLinkLayer(text); err == nil {
			t.Errorf("%q is %v", text, got)
		}
	}
}

func TestGIDsStandForIPAddresses(t *testing.T) {
	for _, c := range []struct {
		address  string
		isIPv4   bool
		groupMAC string // if it is a group's
	}{
		{address: "10.1.2.3", isIPv4: true},
		{address: "fd00::1"},
		{address: "239.129.2.3", isIPv4: true, groupMAC: "01:00:5e:01:02:03"},
		{address: "ff0e::1:8102:304", groupMAC: "33:33:81:02:03:04"},
	} {
		gid := GIDOf(netip.MustParseAddr(c.address))
		if gid.Addr().String() != c.address || gid.IsIPv4() != c.isIPv4 || gid.IsIPGroup() != (c.groupMAC != "") {
			t.Errorf("%s gives %v; IPv4: %v, a group: %v", c.address, gid.Addr(), gid.IsIPv4(), gid.IsIPGroup())
		}
		if mac := GroupMAC(gid); c.groupMAC != "" && (mac.String() != c.groupMAC || !mac.IsGroup()) {
			t.Errorf("the MAC of %s is %v, want %s", c.address, mac, c.groupMAC)
		}
	}
}

func TestALinkLocalGIDIsTheModifiedEUI64(t *testing.T) {
	mac := MAC{0x34, 0x56, 0x78, 0x9a, 0xbc, 0xde}
	if got := mac.LinkLocal().Addr().String(); got != "fe80::3656:78ff:fe9a:bcde" || mac.IsGroup() {
		t.Errorf("%v gives %s; a group: %v", mac, got, mac.IsGroup())
	}
}
