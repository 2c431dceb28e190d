//go:build linux

package sysfs

import (
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// Reserved reports whether a clean, absolute path is one where Linux has only the files of RDMA adapters.
// If a host has nothing there, then nothing is there, so real adapters stay out of sight.
func Reserved(name string) bool {
	switch name += "/"; {
	case strings.HasPrefix(name, "/sys/"):
		return strings.Contains(name, "/infiniband/") ||
			strings.Contains(name, "/infiniband_") ||
			strings.Contains(name, "/misc/rdma_cm/")
	default:
		return strings.HasPrefix(name, "/dev/infiniband/")
	}
}

// MayConcern reports whether an absolute path may lead to a host's file or to a SharedDir. It needs no Loop.
func MayConcern(name string) bool {
	if strings.Contains(name, "infiniband") {
		return true
	}
	name = path.Clean(name)
	return name == "/dev" || strings.HasPrefix(name+"/", "/sys/") || strings.Contains(name, "/sys/")
}

// Found is where a path has led.
type Found struct {
	Path string // without links, . or ..
	Node Node   // nil if the path is the machine's
	// Entered says that the way has led through one of the host's own files, which the kernel cannot follow.
	Entered bool
}

// walk is a look-up in progress.
type walk struct {
	root    Node
	names   []string // of the directories that it has descended into
	nodes   []Node
	rest    string // what is left of the path
	entered bool
}

// Lookup follows an absolute path as the kernel would. A link at its end is followed only if followLast is
// set. It fails with ENOENT or ENOTDIR.
func (h Host) Lookup(name string, followLast bool) (Found, error) {
	w := walk{root: h.root(), rest: name}
	for w.rest != "" {
		part, after, more := strings.Cut(w.rest, "/")
		w.rest = after
		switch part {
		case "", ".":
			continue
		case "..":
			w.keep(max(0, len(w.nodes)-1))
			continue
		}
		node, isShared := entryOf(w.current(), part)
		if node == nil && !isShared {
			return Found{}, unix.ENOENT
		}
		if node == nil {
			if left, err := w.leave(part); left.Path != "" || err != nil {
				return left, err
			}
			continue
		}
		if err := w.enter(part, node, more, followLast); err != nil {
			return Found{}, err
		}
	}
	found := Found{Path: w.path(), Node: w.current(), Entered: w.entered}
	if t, ok := found.Node.(table); ok {
		found.Node = Dir(t.files)
	}
	return found, nil
}

// entryOf returns a directory's entry or nil, and whether the machine may have one of that name.
func entryOf(dir Node, name string) (node Node, isShared bool) {
	switch dir := dir.(type) {
	case SharedDir:
		return dir()[name], true
	case table:
		return dir.file(name), false
	default:
		return dir.(Dir)()[name], false
	}
}

func (w *walk) path() string { return "/" + strings.Join(w.names, "/") }

func (w *walk) current() Node {
	if len(w.nodes) == 0 {
		return w.root
	}
	return w.nodes[len(w.nodes)-1]
}

// keep goes back up to a depth.
func (w *walk) keep(depth int) {
	w.names = w.names[:depth]
	w.nodes = w.nodes[:depth]
}

// enter goes on to an entry of the current directory. more says that a slash follows its name.
func (w *walk) enter(name string, node Node, more, followLast bool) error {
	_, isShared := node.(SharedDir)
	w.entered = w.entered || !isShared
	switch node := node.(type) {
	case Link:
		if more || followLast { // it leads to a directory, and through no other link
			w.keep(0)
			w.rest = string(node) + "/" + w.rest
			return nil
		}
	case Dir, SharedDir, table:
	default:
		if more {
			return unix.ENOTDIR
		}
	}
	w.names = append(w.names, name)
	w.nodes = append(w.nodes, node)
	return nil
}

// leave goes on to an entry that only the machine can have. It returns the zero Found if the rest of
// the path may lead back.
func (w *walk) leave(name string) (Found, error) {
	full := path.Join(w.path(), name, w.rest)
	if slices.Contains(strings.Split(w.rest, "/"), "..") {
		w.keep(0)
		w.rest = full
		return Found{}, nil
	}
	if Reserved(full) {
		return Found{}, unix.ENOENT
	}
	return Found{Path: full, Entered: w.entered}, nil
}
