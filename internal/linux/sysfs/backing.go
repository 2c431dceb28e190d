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
)

// Backing keeps real directories that stand for served ones, so that the kernel
// can list them and hold them as working directories. Their files are empty:
// opening one is caught, and served afresh. The zero value is ready, and makes
// nothing until it is asked for a directory.
type Backing struct {
	// Parent, if set, is where they go.
	Parent string

	root string
	file string // any that has been made
}

// Dir brings a host's served directory up to date, and returns its real path.
func (b *Backing) Dir(host, path string, dir map[string]Node) (string, error) {
	if err := b.start(); err != nil {
		return "", err
	}
	backed := filepath.Join(b.root, host, path)
	if err := os.MkdirAll(backed, 0o755); err != nil {
		return "", err
	}
	present, err := os.ReadDir(backed)
	if err != nil {
		return "", err
	}
	have := map[string]bool{}
	for _, entry := range present {
		if have[entry.Name()] = true; dir[entry.Name()] == nil {
			err = errors.Join(err, os.RemoveAll(filepath.Join(backed, entry.Name())))
		}
	}
	for name, node := range dir {
		if have[name] {
			continue
		}
		switch node.(type) {
		case Dir, table:
			err = errors.Join(err, os.Mkdir(filepath.Join(backed, name), 0o755))
		default:
			err = errors.Join(err, b.addFile(filepath.Join(backed, name)))
		}
	}
	return backed, err
}

// addFile links where it can, which is several times faster than making a file.
func (b *Backing) addFile(path string) error {
	if b.file != "" && os.Link(b.file, path) == nil {
		return nil
	}
	b.file = path
	return os.WriteFile(path, nil, 0o444)
}

func (b *Backing) start() (err error) {
	for _, parent := range []string{cmp.Or(b.Parent, os.TempDir()), "/dev/shm"} {
		if b.root != "" {
			return nil
		}
		if b.root, err = os.MkdirTemp(parent, "verbena-"); err == nil {
			b.root, err = absolute(b.root)
		}
	}
	if err != nil {
		return fmt.Errorf("make a directory to list devices in (set TMPDIR): %w", err)
	}
	return nil
}

// absolute spells a path as /proc does.
func absolute(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(path)
}

// InUse reports whether any directory has been made.
func (b *Backing) InUse() bool { return b.root != "" }

// Translate returns the path that a real one stands for, if it stands for any.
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
