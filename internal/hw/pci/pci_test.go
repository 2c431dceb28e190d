package pci

import (
	"encoding/hex"
	"testing"

	"github.com/verbena-ib/verbena/internal/ib"
)

func TestDefaultsFollowFromTheModelAndTheRate(t *testing.T) {
	for _, c := range []struct {
		model ib.Model
		speed ib.Speed
		want  Settings
	}{
		{ib.Model{Vendor: ib.VendorID, Device: ib.DeviceID}, ib.EDR, Settings{0x5642, "verbena", 0, "", Link{3, 16}}},
		{ib.Model{Vendor: 0x2c9, Device: 0x1003}, ib.FDR, Settings{0x15b3, "mlx4_core", 0, "", Link{3, 8}}},
		{ib.Model{Vendor: 0x2c9, Device: 0x101b}, ib.HDR, Settings{0x15b3, "mlx5_core", 0, "", Link{4, 16}}},
		{ib.Model{Vendor: 0x2c9, Device: 0x1021}, ib.NDR, Settings{0x15b3, "mlx5_core", 0, "", Link{5, 16}}},
		{ib.Model{Vendor: 0x1175, Device: 0x7322}, ib.XDR, Settings{0x1077, "verbena", 0, "", Link{6, 16}}},
	} {
		f := NewFunction(0, c.model, ib.Rate{Width: 4, Speed: c.speed}, Settings{})
		if f.Settings != c.want || f.Device != ID(c.model.Device) || f.Given != (Settings{}) {
			t.Errorf("%+v at %v has %+v, want %+v", c.model, c.speed, f, c.want)
		}
	}
}

func TestConfigurationSpace(t *testing.T) {
	given := Settings{Vendor: 0x15b3, Link: Link{Generation: 4, Lanes: 8}}
	f := NewFunction(16, ib.Model{Device: 0x101b}, ib.Rate{Width: 4, Speed: ib.EDR}, given)
	space := f.Config()
	if f.Address() != "001b:11:00.0" || len(space) != 256 {
		t.Errorf("%s has %d bytes", f.Address(), len(space))
	}
	if header := hex.EncodeToString(space[:12]); header != "b3151b100600100000000702" {
		t.Errorf("the header starts with %s", header)
	}
	if express := space[space[0x34]:]; express[0] != 0x10 || express[0x12] != 0x84 || express[0x2c] != 0x1e {
		t.Errorf("the capability is %x", express)
	}
}

func TestLinks(t *testing.T) {
	for text, want := range map[string]Generation{"2.5": 1, "16GT/s": 4, "32.0 GT/s PCIe": 5, "0": 0, "3": 0, "": 0} {
		if got, err := ParseSpeed(text); got != want || (err == nil) != (want != 0) {
			t.Errorf("the speed %q gives %d, %v", text, got, err)
		}
	}
	for text, want := range map[string]Lanes{"8": 8, "x16": 16, "3": 0, "272": 0, "": 0} {
		if got, err := ParseWidth(text); got != want || (err == nil) != (want != 0) {
			t.Errorf("the width %q gives %d, %v", text, got, err)
		}
	}
}

func TestCPULists(t *testing.T) {
	for text, want := range map[string][2]string{
		"0":           {"0", "1"},
		"3, 0-1,2":    {"0-3", "f"},
		"4-7,32,64\n": {"4-7,32,64", "1,00000001,000000f0"},
		"0-31":        {"0-31", "ffffffff"},
	} {
		list, err := ParseCPUList(text)
		if got := [2]string{string(list), list.Mask()}; err != nil || got != want {
			t.Errorf("%q gives %q, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "a", "3-1", "-1", "1,", "8192", "0-99999"} {
		if list, err := ParseCPUList(text); err == nil {
			t.Errorf("%q gives %q", text, list)
		}
	}
}

func FuzzParsers(f *testing.F) {
	f.Add("0-3,8")
	f.Add("16 GT/s")
	f.Fuzz(func(t *testing.T, text string) {
		if list, err := ParseCPUList(text); err == nil {
			if again, _ := ParseCPUList(string(list)); again != list || list.Mask() != CPUList(text).Mask() {
				t.Errorf("%q gives %q, and that %q", text, list, again)
			}
		}
		if generation, err := ParseSpeed(text); err == nil && generation.GTps() < 2.5 {
			t.Errorf("%q gives generation %d", text, generation)
		}
		if lanes, err := ParseWidth(text); err == nil && lanes == 0 {
			t.Errorf("%q gives no lanes", text)
		}
	})
}
