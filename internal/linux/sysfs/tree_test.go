//go:build linux

package sysfs

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/testing/fabrictest"
)

// twoHosts gives the host a an adapter with one port, and one with two, of which one has no cable.
const twoHosts = `
hosts:
  - {name: a, adapters: [{name: x, guid: 0x0002c90300a1b2c0, rate: 4xFDR}, {name: y, ports: 2}]}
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
		node, err := r.host.Lookup(path)
		if errno, failed := errors.AsType[unix.Errno](err); failed {
			shown = unix.ErrnoName(errno)
		} else {
			shown = describe(node)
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
			"node_desc node_guid node_type ports sys_image_guid",
		"/x/node_type":               "1: CA",
		"/x/node_guid":               "0002:c903:00a1:b2c0",
		"/x/node_desc":               "a x",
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
		"infiniband_verbs/uverbs1":       "abi_version dev ibdev",
		"infiniband_verbs/uverbs1/dev":   "231:193",
		"infiniband_verbs/uverbs1/ibdev": "y",
		"infiniband_mad/abi_version":     "5",
		"infiniband_mad/umad2":           "dev ibdev port",
		"infiniband_mad/umad2/ibdev":     "y",
		"infiniband_mad/umad2/port":      "2",
		"infiniband_mad/issm2/dev":       "231:66",
		"misc/rdma_cm":                   "abi_version dev",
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
		"/dev/infiniband":                   "issm1 issm2 rdma_cm umad1 umad2 uverbs1",
	})
}

func TestEveryFileOfAnAdapterIsOneReadOnlyLine(t *testing.T) {
	r := start(t)
	files := 0
	var walk func(path string)
	walk = func(path string) {
		node, err := r.host.Lookup(path)
		switch node := node.(type) {
		case Dir:
			for name := range node() {
				walk(path + "/" + name)
			}
		case File:
			files++
			if line := node(); line == "" || strings.ContainsAny(line, "\n%") {
				t.Errorf("%s is %q", path, line)
			}
		default:
			t.Errorf("%s is listed, and gives %T, %v", path, node, err)
		}
	}
	r.Net.Do(func() { walk("/sys/class") })
	if files < 100 {
		t.Errorf("there are only %d files", files)
	}
}

func TestWhichPathsAreServed(t *testing.T) {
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
		if Served(path, false) != want || Served(path, true) != want {
			t.Errorf("%s is served: %v", path, !want)
		}
	}
	if Served("/sys/class/net/ib0", false) || !Served("/sys/class/net/ib0", true) {
		t.Error("/sys/class/net must be served only with namespaces")
	}
}
