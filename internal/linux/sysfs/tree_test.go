//go:build linux

package sysfs

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/testing/fabrictest"
)

// twoHosts gives the host a an adapter with one port, and one with two, of which one has no cable.
const twoHosts = `
hosts:
  - name: a
    adapters:
      - {name: x, guid: 0x0002c90300a1b2c0, rate: 4xFDR, vendor_id: 0x2c9, device_id: 0x1003}
      - {name: y, ports: 2, pci: {driver: other, numa_node: 1, local_cpus: 8-11, link_speed: 16}}
  - {name: b, adapters: [{name: z}]}
switches: [{name: s, ports: 4}]
cables: [[b/z, s/1], [a/x, s/2], [a/y/1, s/3]]`

// tree shows a host's files as text.
type tree struct {
	*fabrictest.Fabric
	t    *testing.T
	host Host
}

func start(t *testing.T) tree {
	f := fabrictest.FromYAML(t, twoHosts)
	return tree{Fabric: f, t: t, host: Host{Host: f.Hosts[0]}}
}

// describe returns a file's line, a directory's names or a device's number.
func describe(node Node) string {
	switch node := node.(type) {
	case Dir:
		return strings.Join(slices.Sorted(maps.Keys(node())), " ")
	case SharedDir:
		return "shared: " + describe(Dir(node))
	case Link:
		return "-> " + string(node)
	case Bytes:
		return fmt.Sprintf("%d bytes", len(node()))
	case nil:
		return "the machine's"
	case File:
		return node()
	case WritableFile:
		if node.File == nil {
			return "write-only"
		}
		return "writable: " + node.File()
	case *Device:
		return fmt.Sprintf("device %d:%d", node.Number.Major, node.Number.Minor)
	}
	return fmt.Sprintf("unknown: %T", node)
}

func (r tree) show(path string) (shown string) {
	r.Net.Do(func() {
		found, err := r.host.Lookup(path, true)
		if errno, failed := errors.AsType[unix.Errno](err); failed {
			shown = unix.ErrnoName(errno)
		} else {
			shown = describe(found.Node)
		}
	})
	return shown
}

// want checks the paths below a directory.
func (r tree) want(dir string, files map[string]string) {
	r.t.Helper()
	for name, want := range files {
		if got := r.show(dir + name); got != want {
			r.t.Errorf("%s%s is %q, want %q", dir, name, got, want)
		}
	}
}

func TestAdapters(t *testing.T) {
	start(t).want("/sys/class/infiniband", map[string]string{
		"": "x y",
		"/x": "board_id device fw_ver hca_type hw_rev " +
			"node_desc node_guid node_type ports subsystem sys_image_guid uevent",
		"/x/node_type":               "1: CA",
		"/x/node_guid":               "0002:c903:00a1:b2c0",
		"/x/node_desc":               "writable: a x",
		"/y/ports":                   "1 2",
		"/y/device/infiniband":       "y",
		"/y/device/infiniband_verbs": "uverbs1",
		"/y/device/infiniband_mad":   "issm1 issm2 umad1 umad2",
		"/y/device/net":              "lo",
		"/z":                         "ENOENT", // it is another host's
		"/x/ports/0":                 "ENOENT",
		"/x/node_type/more":          "ENOTDIR",
	})
}

func TestPorts(t *testing.T) {
	r := start(t)
	s := r.Settings("a/x")
	r.want("/sys/class/infiniband/x/ports/1/", map[string]string{
		"state":                 "4: ACTIVE",
		"phys_state":            "5: LinkUp",
		"rate":                  "56 Gb/sec (4X FDR)",
		"link_layer":            "InfiniBand",
		"lid":                   fmt.Sprintf("0x%x", uint16(s.LID)),
		"sm_lid":                fmt.Sprintf("0x%x", uint16(s.SMLID)),
		"lid_mask_count":        "0",
		"gids/0":                "fe80:0000:0000:0000:" + r.Port("a/x").GUID.Colons(),
		"gids/1":                "0000:0000:0000:0000:0000:0000:0000:0000",
		"pkeys/0":               "0xffff",
		"pkeys/1":               "0x0000",
		"counters/link_downed":  "0",
		"counters/symbol_error": "0",
	})
	r.want("/sys/class/infiniband/y/ports/2/", map[string]string{
		"state":      "1: DOWN",
		"phys_state": "2: Polling",
		"lid":        "0x0",
	})
}

func TestATableHasJustTheFilesThatItLists(t *testing.T) {
	r := start(t)
	for _, dir := range []string{"/sys/class/infiniband/x/ports/1/gids", "/sys/class/infiniband/x/ports/1/pkeys"} {
		size := len(strings.Fields(r.show(dir)))
		if size == 0 || r.show(fmt.Sprint(dir, "/", size-1)) == "ENOENT" {
			t.Errorf("%s lacks the last of its %d files", dir, size)
		}
		for _, name := range []string{fmt.Sprint(size), "00", "+1", "-1", "65536", "x"} {
			r.want(dir+"/", map[string]string{name: "ENOENT"})
		}
	}
}

// The numbers are those that Linux's drivers register.
func TestCharacterDevices(t *testing.T) {
	r := start(t)
	r.want("/dev/infiniband", map[string]string{
		"":         "issm0 issm1 issm2 rdma_cm umad0 umad1 umad2 uverbs0 uverbs1",
		"/uverbs1": "device 231:193",
		"/umad2":   "device 231:2",
		"/issm2":   "device 231:66",
		"/rdma_cm": "device " + r.show("/sys/class/misc/rdma_cm/dev"),
	})
	r.want("/sys/class/", map[string]string{
		"infiniband_verbs":               "abi_version uverbs0 uverbs1",
		"infiniband_verbs/abi_version":   "6",
		"infiniband_verbs/uverbs1":       "abi_version dev device ibdev subsystem uevent",
		"infiniband_verbs/uverbs1/dev":   "231:193",
		"infiniband_verbs/uverbs1/ibdev": "y",
		"infiniband_mad/abi_version":     "5",
		"infiniband_mad/umad2":           "dev device ibdev port subsystem uevent",
		"infiniband_mad/umad2/ibdev":     "y",
		"infiniband_mad/umad2/port":      "2",
		"infiniband_mad/issm2/dev":       "231:66",
		"misc/rdma_cm":                   "abi_version dev subsystem uevent",
		"misc/rdma_cm/abi_version":       "4",
	})
}

func TestFilesFollowTheFabric(t *testing.T) {
	r := start(t)
	port := r.Port("a/x")
	r.Change(func() { port.SetCut(true) })
	r.want("/sys/class/infiniband/x/ports/1/", map[string]string{
		"state":                "1: DOWN",
		"counters/link_downed": "1",
	})
}

func TestARemovedAdapterLeavesTheOthersTheirNumbers(t *testing.T) {
	r := start(t)
	r.Change(r.Device("a/x").Remove)
	r.want("", map[string]string{
		"/sys/class/infiniband":             "y",
		"/sys/class/infiniband/x/node_guid": "ENOENT",
		"/sys/class/infiniband_verbs":       "abi_version uverbs1",
		"/sys/class/infiniband_mad":         "abi_version issm1 issm2 umad1 umad2",
		"/sys/bus/pci/devices":              "shared: 001b:02:00.0",
		"/sys/devices/pci001b:01":           "the machine's",
		"/dev/infiniband":                   "issm1 issm2 rdma_cm umad1 umad2 uverbs1",
	})
}

func TestEveryListedFileIsThereAndEveryLinkLeadsToADirectory(t *testing.T) {
	r := start(t)
	files := 0
	var walk func(name string)
	walk = func(name string) {
		found, err := r.host.Lookup(name, false)
		var listing entries
		switch node := found.Node.(type) {
		case Dir:
			listing = node()
		case SharedDir:
			listing = node()
		case Link:
			end, err := r.host.Lookup(path.Dir(name)+"/"+node.From(path.Dir(name))+"/", true)
			if err != nil || end.Node == nil || end.Path != string(node) {
				t.Errorf("%s leads to %+v, %v", name, end, err)
			}
		case File:
			files++
			if text := node(); text == "" || strings.HasSuffix(text, "\n") || strings.Contains(text, "%") {
				t.Errorf("%s is %q", name, text)
			}
		case WritableFile, Bytes, *Device:
		default:
			t.Errorf("%s is listed, and gives %T, %v", name, node, err)
		}
		for entry := range listing {
			walk(path.Join(name, entry))
		}
	}
	r.Net.Do(func() { walk("/") })
	if files < 100 {
		t.Errorf("there are only %d files", files)
	}
}

func TestThePCIFunction(t *testing.T) {
	r := start(t)
	r.want("/sys/class/infiniband/", map[string]string{
		"x/hca_type":                  "MT4099",
		"x/device/vendor":             "0x15b3",
		"x/device/device":             "0x1003",
		"x/device/class":              "0x020700",
		"x/device/config":             "256 bytes",
		"x/device/numa_node":          "0",
		"x/device/current_link_speed": "8.0 GT/s PCIe",
		"x/device/current_link_width": "8",
		"x/device/driver":             "001b:01:00.0 module",
		"x/device/modalias":           "ENOENT",
		"x/device/uevent": "DRIVER=mlx4_core\nPCI_CLASS=20700\nPCI_ID=15B3:1003\nPCI_SUBSYS_ID=15B3:1003\n" +
			"PCI_SLOT_NAME=001b:01:00.0\nMODALIAS=pci:v000015B3d00001003sv000015B3sd00001003bc02sc07i00",
		"y/hca_type":                       "Verbena",
		"y/device/numa_node":               "1",
		"y/device/local_cpulist":           "8-11",
		"y/device/local_cpus":              "f00",
		"y/device/max_link_speed":          "16.0 GT/s PCIe",
		"y/device/driver/module/initstate": "live",
	})
	r.want("/sys/", map[string]string{
		"bus/pci/drivers":        "shared: mlx4_core other",
		"module/ib_cm/holders":   "rdma_cm",
		"dev/char/231:193/ibdev": "y",
	})
}

func TestProcModulesListsEachModuleOnce(t *testing.T) {
	r := start(t)
	const own, ext4 = "ib_core 1 0 - Live 0x0\n", "ext4 2 0 - Live 0x0\n"
	var text string
	r.Net.Do(func() { text = r.host.ProcModules(own + ext4) })
	const cm = "\nrdma_cm 65536 1 rdma_ucm, Live 0x0000000000000000\n"
	if !strings.Contains(text, cm) || !strings.HasSuffix(text, ext4) || strings.Count(text, "\nib_core ") != 1 {
		t.Errorf("it is:\n%s", text)
	}
}

func TestWherePathsLead(t *testing.T) {
	r := start(t)
	const function = "/sys/devices/pci001b:01/001b:01:00.0"
	for name, want := range map[string]Found{
		"/sys/class/infiniband/x":                        {Path: "/sys/class/infiniband/x", Entered: true},
		"/sys/class/infiniband/x/":                       {Path: function + "/infiniband/x", Entered: true},
		"/sys/class/infiniband/x/../..":                  {Path: function, Entered: true},
		"/sys/class/infiniband/x/device/subsystem/slots": {Path: "/sys/bus/pci/slots", Entered: true},
		"/sys/class/tty/../infiniband":                   {Path: "/sys/class/infiniband", Entered: true},
		"/sys/class/tty/tty0":                            {Path: "/sys/class/tty/tty0"},
		"/../sys/./class//":                              {Path: "/sys/class"},
	} {
		r.Net.Do(func() {
			got, err := r.host.Lookup(name, false)
			if err != nil || got.Path != want.Path || got.Entered != want.Entered {
				t.Errorf("%s leads to %+v, %v", name, got, err)
			}
		})
	}
	r.want("/sys/", map[string]string{
		"devices/pci0000:00/0000:00:01.0/infiniband/mlx5_0": "ENOENT",
		"class/infiniband/x/node_guid/":                     "ENOTDIR",
		"class/infiniband/x/node_guid/..":                   "ENOTDIR",
	})
	if got := Link(function).From(function + "/infiniband/x"); got != "../../../001b:01:00.0" {
		t.Errorf("the link to the function reads as %s", got)
	}
}

func FuzzLookup(f *testing.F) {
	f.Add("sys/class/infiniband/x/device/../../virtual/tty/../misc/rdma_cm/dev")
	f.Fuzz(func(t *testing.T, name string) {
		r := start(t)
		r.Net.Do(func() {
			found, err := r.host.Lookup("/"+name, true)
			if err == nil && (found.Path != path.Clean(found.Path) || found.Node == nil && Reserved(found.Path)) {
				t.Errorf("%q leads to %+v", name, found)
			}
		})
	})
}

func TestWritingTheDescription(t *testing.T) {
	r := start(t)
	r.Change(func() {
		found := fabrictest.Must(r.host.Lookup("/sys/class/infiniband/x/node_desc", true))
		if err := found.Node.(WritableFile).Set("rack\x1b7" + strings.Repeat("x", 100) + "\n"); err != nil {
			t.Error(err)
		}
	})
	r.want("/sys/class/infiniband/x/", map[string]string{"node_desc": "writable: rack 7" + strings.Repeat("x", 58)})
}

func TestWhichPathsAreReserved(t *testing.T) {
	for path, want := range map[string]bool{
		"/sys/class/infiniband":                        true,
		"/sys/class/infiniband_cm/ucm0":                true,
		"/sys/class/misc/rdma_cm":                      true,
		"/dev/infiniband/anything":                     true,
		"/sys/devices/pci0/0:1/infiniband":             true,
		"/sys/devices/pci0/0:1/infiniband_verbs/u/dev": true,
		"/sys/devices/virtual/misc/rdma_cm":            true,
		"/sys/devices/pci0/0:1/net":                    false,
		"/sys/class":                                   false,
		"/sys/class/misc/rdma_cm2":                     false,
		"/sys/class/network":                           false,
		"/dev/infiniband2":                             false,
		"/usr/include/infiniband/verbs.h":              false,
	} {
		if Reserved(path) != want {
			t.Errorf("%s is reserved: %v", path, !want)
		}
	}
}
