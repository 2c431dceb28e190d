//go:build linux

// Package sysfs is the tree of files that a host's programs see under /sys/class/infiniband*,
// /sys/class/net and /dev/infiniband. Names and formats are those of Linux's
// Documentation/ABI/stable/sysfs-class-infiniband.
//
// Nothing is stored: a directory is a function that returns its entries, so each look-up sees the
// fabric as it is then. Start reading at [Host.Lookup]. A look-up, and the use of the node that it
// returns, need the fabric's Loop held.
package sysfs

import (
	"fmt"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/linux/abi"
	"github.com/verbena-ib/verbena/internal/linux/netns"
)

// Node is a Dir, a File, a WritableFile or a *Device.
type Node interface{ isNode() }

// Dir is a directory. Calling it returns the entries.
type Dir func() map[string]Node

// File is a read-only attribute. Calling it returns its line, without the newline.
type File func() string

// WritableFile is an attribute that can be written. It is write-only if File is nil.
type WritableFile struct {
	File
	Set func(value string) error
}

// Host is a host whose files can be looked up.
type Host struct {
	*device.Host
	Space *netns.Space // nil unless it has a network namespace of its own
}

func (Dir) isNode()     {}
func (table) isNode()   {}
func (File) isNode()    {}
func (*Device) isNode() {}

// Served reports whether an absolute path is Verbena's to answer. That includes paths that it has
// nothing at, so real adapters stay out of sight. /sys/class/net is served only if the hosts have
// network namespaces.
func Served(path string, namespaces bool) bool {
	under := func(dir string) bool { return strings.HasPrefix(path+"/", dir+"/") }
	switch {
	case strings.HasPrefix(path, "/sys/class/infiniband"): // and infiniband_verbs, and so on
		return true
	case under("/dev/infiniband"), under("/sys/class/misc/rdma_cm"):
		return true
	case under("/sys/devices"): // what the class directories link to, below each PCI device
		return strings.Contains(path+"/", "/infiniband/") ||
			strings.Contains(path, "/infiniband_") ||
			strings.Contains(path, "/misc/rdma_cm")
	default:
		return namespaces && under("/sys/class/net")
	}
}

// Lookup returns what a host has at a clean, absolute path, or ENOENT or ENOTDIR.
func (h Host) Lookup(path string) (Node, error) {
	node := h.root()
	for name := range strings.SplitSeq(path[1:], "/") {
		switch dir := node.(type) {
		case Dir:
			node = dir()[name]
		case table:
			node = dir.file(name)
		default:
			return nil, unix.ENOTDIR
		}
		if node == nil {
			return nil, unix.ENOENT
		}
	}
	if t, ok := node.(table); ok {
		return Dir(t.files), nil
	}
	return node, nil
}

type entries = map[string]Node

func staticDir(e entries) Dir { return func() entries { return e } }

// text is a file with a formatted line. Only the formatting waits until it is read.
func text(format string, args ...any) File {
	return func() string { return fmt.Sprintf(format, args...) }
}

func (h Host) root() Node {
	adapters := h.Devices()
	adapterDirs := entries{}
	for _, d := range adapters {
		adapterDirs[d.Name] = h.adapterDir(d)
	}
	classes := entries{
		"infiniband":       staticDir(adapterDirs),
		"infiniband_verbs": classDir(adapters, entries{"abi_version": text("%d", abi.VerbsABI)}, Uverbs),
		"infiniband_mad":   classDir(adapters, entries{"abi_version": text("%d", abi.MADABI)}, Umad, ISSM),
		"misc":             Dir(func() entries { return entries{string(CM): CMDevice().sysfsDir()} }),
		"net":              h.netDir(nil),
	}
	return staticDir(entries{
		"sys": staticDir(entries{"class": staticDir(classes)}),
		"dev": staticDir(entries{"infiniband": devDir(adapters)}),
	})
}
