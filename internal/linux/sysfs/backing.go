//go:build linux

package sysfs

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// Backing keeps real directories that stand for served ones, so that the kernel
// can list them and hold them as working directories. Their files are empty:
// opening one is caught, and served afresh. The zero value is ready, and makes
// nothing until it is asked for a directory.
type Backing struct {
	// Parent, if set, is the directory to make them in.
	Parent string

	root string // holds a directory for each host
	file string // any empty file that has been made
}

// The preloaded library knows a backing directory by its mode, and its path by the start of the root's name.
const (
	backingMode = fs.ModeSticky | 0o755
	rootPrefix  = "verbena-backing."
)

// Dir brings a host's served directory up to date, and returns its real path.
func (b *Backing) Dir(host, path string, dir map[string]Node) (string, error) {
	if err := b.start(); err != nil {
		return "", err
	}
	backed := filepath.Join(b.root, host, path)
	if err := os.MkdirAll(backed, backingMode); err != nil {
		return "", err
	}
	present, err := os.ReadDir(backed)
	if err != nil {
		return "", err
	}
	have := map[string]bool{}
	for _, entry := range present {
		have[entry.Name()] = standsFor(filepath.Join(backed, entry.Name()), path, dir[entry.Name()])
		if !have[entry.Name()] {
			err = errors.Join(err, os.RemoveAll(filepath.Join(backed, entry.Name())))
		}
	}
	for name, node := range dir {
		if !have[name] {
			err = errors.Join(err, b.add(filepath.Join(backed, name), path, node))
		}
	}
	return backed, err
}

// standsFor reports whether a real file can stay, for a node of a served directory.
func standsFor(file, dir string, node Node) bool {
	if link, isLink := node.(Link); isLink {
		target, _ := os.Readlink(file)
		return target == link.From(dir)
	}
	return node != nil
}

// add makes the real file for a node of a served directory.
func (b *Backing) add(file, dir string, node Node) error {
	switch node := node.(type) {
	case Dir, SharedDir, table:
		return os.Mkdir(file, backingMode)
	case Link:
		return os.Symlink(node.From(dir), file)
	case *Device:
		// Listings are to show a character device. Anyone may make the one numbered 0, except on overlayfs.
		if unix.Mknod(file, unix.S_IFCHR|0o444, 0) == nil {
			return nil
		}
		return b.addFile(file)
	default:
		return b.addFile(file)
	}
}

// addFile makes a hard link where it can, which is several times faster than making a file.
func (b *Backing) addFile(path string) error {
	if b.file != "" && os.Link(b.file, path) == nil {
		return nil
	}
	b.file = path
	return os.WriteFile(path, nil, 0o444)
}

// start makes the root, unless it has been made.
func (b *Backing) start() error {
	if b.InUse() {
		return nil
	}
	root, err := makeRoot(cmp.Or(b.Parent, os.TempDir()))
	if err != nil {
		root, err = makeRoot("/dev/shm")
	}
	if err != nil {
		return fmt.Errorf("make a directory to list devices in (set TMPDIR): %w", err)
	}
	b.root = root
	return nil
}

// makeRoot makes a new directory, and returns its path as /proc would show it.
func makeRoot(parent string) (string, error) {
	path, err := os.MkdirTemp(parent, rootPrefix)
	if err != nil {
		return "", err
	}
	path, err = filepath.Abs(path)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(path)
}

// InUse reports whether any directory has been made.
func (b *Backing) InUse() bool { return b.root != "" }

// Translate returns the served path that a real one stands for. It returns any other path as it
// is, and false.
func (b *Backing) Translate(path string) (string, bool) {
	rest, ok := strings.CutPrefix(path, b.root+"/")
	if !ok || !b.InUse() {
		return path, false
	}
	_, rest, _ = strings.Cut(rest, "/") // the host
	return "/" + rest, true
}

// Close removes the directories.
func (b *Backing) Close() error {
	if err := os.RemoveAll(b.root); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
