//go:build linux

package symbols

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/linux/procmem"
)

// mappedFile is a program or a library as a process has mapped it. The zero value stands for code
// without a file.
type mappedFile struct {
	path    string
	version version // zero if the path already led elsewhere
}

// version tells a file's contents from those that its path has later. An inode's number is not enough,
// since a file can be overwritten, and a new file can get the number of a deleted one.
type version struct {
	device, inode uint64
	size          int64
	changed       unix.Timespec
}

func versionOf(st *unix.Stat_t) version {
	return version{device: st.Dev, inode: st.Ino, size: st.Size, changed: st.Ctim}
}

// identify records the version of a file that is still mapped. It does not compare devices, since on
// btrfs and overlayfs a mapping's device is not the one that stat reports.
func identify(m procmem.Mapping) mappedFile {
	path, deleted := strings.CutSuffix(m.Path, " (deleted)")
	var st unix.Stat_t
	if deleted || unix.Stat(path, &st) != nil || st.Ino != m.Inode {
		return mappedFile{path: path}
	}
	return mappedFile{path: path, version: versionOf(&st)}
}

// hidden reports whether the file is the preloaded library or the rxe provider, whose frames say
// nothing about a program.
func (f mappedFile) hidden() bool {
	name := filepath.Base(f.path)
	ours := strings.HasPrefix(name, "libverbena-") || strings.HasPrefix(name, "librxe-rdmav")
	return ours && strings.HasSuffix(name, ".so")
}

// is reports whether an open file has the contents that were mapped.
func (f mappedFile) is(open *os.File) bool {
	var st unix.Stat_t
	err := unix.Fstat(int(open.Fd()), &st)
	return err == nil && versionOf(&st) == f.version
}

// openRegular opens a regular file. It does not wait if the path leads to a FIFO.
func openRegular(path string) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		file.Close()
		return nil, errors.New(path + " is not a regular file")
	}
	return file, nil
}
