package topology

import (
	"testing"

	"github.com/verbena-ib/verbena/internal/hw/pci"
)

func hostWithPCI(settings string) string {
	return "hosts: [{name: a, adapters: [{name: x, pci: {" + settings + "}}]}]"
}

func TestEachPCISettingHasItsKey(t *testing.T) {
	for settings, want := range map[string]pci.Settings{
		"":                                  {},
		"vendor_id: 0x15b3, driver: my_hca": {Vendor: 0x15b3, Driver: "my_hca"},
		"numa_node: -1":                     {NUMANode: pci.NoNode},
		`numa_node: 3, local_cpus: "8,0-3"`: {NUMANode: 3, LocalCPUs: "0-3,8"},
		"link_speed: 16, link_width: x8":    {Link: pci.Link{Generation: 4, Lanes: 8}},
	} {
		f := must(Parse("f", []byte("version: 1\n"+hostWithPCI(settings))))
		if got := f.Adapters()[0].PCI; got != want {
			t.Errorf("{%s} gives %+v, want %+v", settings, got, want)
		}
	}
}

func TestBadPCISettingsAreRefused(t *testing.T) {
	for settings, words := range map[string]string{
		"vendor_id: 0xffff": "vendor_id",
		"driver: ../x":      "cannot be a driver",
		"numa_node: -2":     "numa_node",
		"numa_node: 1024":   "numa_node",
		"local_cpus: 3-1":   "no list of CPUs",
		"link_speed: 7":     "a link's speed",
		"link_width: 3":     "a link's width",
		"slot: 1":           "slot",
	} {
		wantRefused(t, hostWithPCI(settings), words)
	}
	wantRefused(t, hostWithPCI("")+"\nswitches: [{name: s, pci: {}}]", "pci")
}
