//go:build linux

// Package sysfs is the tree of files that a host's programs see of its adapters, in /sys and in
// /dev/infiniband. Each adapter is a PCI function below /sys/devices, and the directories of its classes
// have symbolic links to it. Names and formats are those of Linux's Documentation/ABI.
//
// Nothing is stored: a directory is a function that returns its entries, so each look-up sees the
// fabric as it is then. Start reading at [Host.root], and then [Host.Lookup]. A look-up, and the use of
// the node that it returns, need the fabric's Loop held.
package sysfs

import (
	"fmt"
	"strings"

	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/linux/abi"
	"github.com/verbena-ib/verbena/internal/linux/netns"
)

// Node is a Dir, a SharedDir, a Link, a File, a WritableFile, Bytes or a *Device.
type Node interface{ isNode() }

// Dir is a directory. Calling it returns the entries.
type Dir func() map[string]Node

// SharedDir is a directory of the machine's, such as /sys/class. Calling it returns the entries that the
// host has there beside the machine's own.
type SharedDir func() map[string]Node

// Link is a symbolic link to an absolute path. Programs see a relative one; see [Link.From].
type Link string

// File is a read-only attribute. Calling it returns its text, without the last newline.
type File func() string

// WritableFile is an attribute that can be written. It is write-only if File is nil.
type WritableFile struct {
	File
	Set      func(value string) error
	NetAdmin bool // writing needs CAP_NET_ADMIN
}

// Bytes is a read-only binary attribute.
type Bytes func() []byte

// Host is a host whose files can be looked up.
type Host struct {
	*device.Host
	Space *netns.Space // nil unless it has a network namespace of its own
}

func (Dir) isNode()       {}
func (SharedDir) isNode() {}
func (table) isNode()     {}
func (Link) isNode()      {}
func (File) isNode()      {}
func (Bytes) isNode()     {}
func (*Device) isNode()   {}

// From returns what readlink gives for the link, if it is in a directory. As in Linux, that leads up to
// the nearest directory that is above both ends, and down from there.
func (l Link) From(dir string) string {
	from := strings.Split(dir, "/")
	to := strings.Split(string(l), "/")
	for len(from) > 0 && len(to) > 1 && from[0] == to[0] {
		from = from[1:]
		to = to[1:]
	}
	return strings.Repeat("../", len(from)) + strings.Join(to, "/")
}

type entries = map[string]Node

func staticDir(e entries) Dir { return func() entries { return e } }

func sharedDir(e entries) SharedDir { return func() entries { return e } }

// text is a file with a formatted line. Only the formatting waits until it is read.
func text(format string, args ...any) File {
	return func() string { return fmt.Sprintf(format, args...) }
}

func (h Host) root() Node {
	return sharedDir(entries{
		"dev": sharedDir(entries{"infiniband": Dir(h.deviceFiles)}),
		"sys": sharedDir(entries{
			"bus":     SharedDir(h.buses),
			"class":   SharedDir(h.classes),
			"dev":     sharedDir(entries{"char": SharedDir(h.devicesByNumber)}),
			"devices": SharedDir(h.hierarchy),
			"module":  SharedDir(h.moduleDirs),
		}),
	})
}

// classes is /sys/class.
func (h Host) classes() entries {
	classes := entries{
		"infiniband":       Dir(h.adapterLinks),
		"infiniband_verbs": h.classDir(abi.VerbsABI, Uverbs),
		"infiniband_mad":   h.classDir(abi.MADABI, Umad, ISSM),
		"misc":             sharedDir(entries{string(CM): Link(CMDevice().sysfsPath())}),
		"pci_bus":          SharedDir(h.busLinks),
	}
	if h.Space != nil {
		classes["net"] = Dir(h.interfaceLinks)
	}
	return classes
}

// hierarchy is /sys/devices.
func (h Host) hierarchy() entries {
	virtual := entries{"misc": sharedDir(entries{string(CM): CMDevice().sysfsDir()})}
	if h.Space != nil {
		virtual["net"] = h.netDir(nil)
	}
	dirs := entries{"virtual": sharedDir(virtual)}
	for _, d := range h.Devices() {
		dirs[rootBusName(d)] = h.rootBusDir(d)
	}
	return dirs
}
