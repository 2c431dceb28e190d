//go:build linux

package kernel

import (
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/linux/seccomp/seccomptest"
	"github.com/verbena-ib/verbena/internal/testing/fabrictest"
)

const cwd = unix.AT_FDCWD

func TestEverySpellingOfAPathIsServed(t *testing.T) {
	r := start(t)
	for _, path := range []string{
		portState,
		"//sys/./class//infiniband/x/ports/1/state",
		adapters + "/x/ports/../ports/1/state",
		"/dev/infiniband/../../sys/class/infiniband/x/ports/1/state",
	} {
		r.wantFile(path, "4: ACTIVE\n")
	}
	for dir, rest := range map[string]string{
		"/sys":                "class/infiniband/x/ports/1/state",
		adapters + "/x/ports": "1/state",
		"/dev/infiniband":     "../.." + portState,
	} {
		fd := r.Must(unix.SYS_OPENAT, r.MustOpen(dir, unix.O_DIRECTORY), r.String(rest), unix.O_RDONLY)
		if got := r.Read(fd); got != "4: ACTIVE\n" {
			t.Errorf("%s in %s has %q", rest, dir, got)
		}
	}
	_, how := seccomptest.Share(r.Process, unix.OpenHow{Flags: unix.O_CLOEXEC})
	fd := r.Must(unix.SYS_OPENAT2, cwd, r.String(portState), how, unix.SizeofOpenHow)
	if got := r.Read(fd); got != "4: ACTIVE\n" || !r.CloseOnExec(fd) {
		t.Errorf("openat2 gave %q, or lost its flag", got)
	}
}

func TestOtherPathsAreLeftToLinux(t *testing.T) {
	r := start(t)
	r.wantListing(adapters, "x") // from now on, relative paths are resolved too
	dir := t.TempDir()
	if err := os.WriteFile(dir+"/infiniband", []byte("ordinary"), 0o644); err != nil {
		t.Fatal(err)
	}
	r.wantFile(dir+"/infiniband", "ordinary")
	r.Must(unix.SYS_CHDIR, r.String(dir))
	r.wantFile("infiniband", "ordinary")
	r.MustFail(unix.EFAULT, unix.SYS_OPENAT, cwd, 0, unix.O_RDONLY)
	r.MustFail(unix.ENOENT, unix.SYS_OPENAT, cwd, r.String(""), unix.O_RDONLY)
}

func TestRefusedOpens(t *testing.T) {
	r := start(t)
	for _, c := range []struct {
		path  string
		flags int
		want  unix.Errno
	}{
		{adapters + "/y", unix.O_RDONLY, unix.ENOENT}, // it is another host's
		{"/dev/infiniband/umad1", unix.O_RDWR, unix.ENOENT},
		{portState + "/", unix.O_RDONLY, unix.ENOTDIR},
		{portState, unix.O_DIRECTORY, unix.ENOTDIR},
		{umad0, unix.O_DIRECTORY, unix.ENOTDIR},
		{adapters, unix.O_RDWR, unix.EISDIR},
		{adapters + "/x", unix.O_NOFOLLOW, unix.ELOOP},
		{adapters + "/../../../etc/passwd", unix.O_RDONLY, unix.ENOENT}, // Verbena may have more privilege
		{portState, unix.O_WRONLY, unix.EACCES},
		{portState, unix.O_RDWR, unix.EACCES},
	} {
		if _, err := r.Open(c.path, c.flags); !errors.Is(err, c.want) {
			t.Errorf("opening %s with %#o gave %v, want %v", c.path, c.flags, err, c.want)
		}
	}
	r.fabric.WantCause("could not write " + portState + ": open: it is read-only (EACCES)")

	_, how := seccomptest.Share(r.Process, unix.OpenHow{Flags: unix.O_CREAT | unix.O_EXCL})
	r.MustFail(unix.EEXIST, unix.SYS_OPENAT2, cwd, r.String(portState), how, unix.SizeofOpenHow)
	r.MustFail(unix.EFAULT, unix.SYS_OPENAT2, cwd, r.String(portState), 0, unix.SizeofOpenHow)
}

func TestAnOpenAttributeIsASnapshot(t *testing.T) {
	r := start(t)
	var before []int
	for range 3 { // these come to share a file, but not its offset
		before = append(before, r.MustOpen(portState, unix.O_RDONLY))
	}
	r.cutFirstLink()
	r.wantFile(portState, "1: DOWN\n")
	for _, fd := range before {
		if _, err := r.Call(unix.SYS_WRITE, fd, r.String("x"), 1); err == nil {
			t.Error("it can be written")
		}
		if got := r.Read(fd); got != "4: ACTIVE\n" {
			t.Errorf("an earlier open has %q", got)
		}
	}
}

func TestListingsFollowTheRemovalOfAnAdapter(t *testing.T) {
	r := start(t)
	r.wantListing(adapters, "x")
	r.fabric.Change(r.fabric.Device("a/x").Remove)
	r.wantListing(adapters)
	r.wantListing("/dev/infiniband", "rdma_cm")
}

func TestStatAndStatx(t *testing.T) {
	r := start(t)
	for path, want := range map[string]unix.Stat_t{
		portState: {Mode: unix.S_IFREG | 0o444},
		umad0:     {Mode: unix.S_IFCHR | 0o666, Rdev: unix.Mkdev(231, 0)},
		uverbs0:   {Mode: unix.S_IFCHR | 0o666, Rdev: unix.Mkdev(231, 192)},
	} {
		st := r.stat(path)
		if st.Mode != want.Mode || st.Rdev != want.Rdev {
			t.Errorf("%s has the status %+v", path, st)
		}
		x, addr := seccomptest.Share(r.Process, unix.Statx_t{})
		r.Must(unix.SYS_STATX, cwd, r.String(path), 0, unix.STATX_BASIC_STATS, addr)
		if uint32(x.Mode) != st.Mode || x.Ino != st.Ino || unix.Mkdev(x.Rdev_major, x.Rdev_minor) != st.Rdev {
			t.Errorf("statx of %s gives %+v, and stat %+v", path, x, st)
		}
	}
	if mode := r.stat(adapters).Mode; mode&unix.S_IFMT != unix.S_IFDIR {
		t.Errorf("a directory has the mode %#o", mode)
	}
	r.MustFail(unix.EFAULT, unix.SYS_NEWFSTATAT, cwd, r.String(portState), 0, 0)
}

func TestStatAgreesWithTheNextOpen(t *testing.T) {
	r := start(t)
	for _, want := range []string{"4: ACTIVE\n", "1: DOWN\n"} {
		st := r.stat(portState)
		other := r.stat(adapters + "/x/node_desc")
		fd := r.MustOpen(portState, unix.O_RDONLY)
		opened := r.fstat(fd)
		if opened.Ino != st.Ino || opened.Dev != st.Dev || opened.Mode != st.Mode || other.Ino == st.Ino {
			t.Errorf("stat gave %+v, fstat %+v, and another file has the inode %d", st, opened, other.Ino)
		}
		if got := r.Read(fd); got != want {
			t.Errorf("read %q, want %q", got, want)
		}
		r.cutFirstLink()
	}
}

func TestOtherCallsOnServedPaths(t *testing.T) {
	r := start(t)
	file := r.String(portState)
	missing := r.String(adapters + "/y")
	b, addr := r.Buffer(64)
	r.Must(unix.SYS_FACCESSAT, cwd, file, unix.R_OK)
	r.Must(unix.SYS_FACCESSAT2, cwd, r.String(umad0), unix.R_OK|unix.W_OK, 0)
	r.MustFail(unix.EACCES, unix.SYS_FACCESSAT, cwd, file, unix.W_OK)
	r.MustFail(unix.EACCES, unix.SYS_FACCESSAT, cwd, r.String(umad0), unix.X_OK)
	r.MustFail(unix.ENOENT, unix.SYS_FACCESSAT, cwd, missing, unix.F_OK)
	r.MustFail(unix.EINVAL, unix.SYS_READLINKAT, cwd, file, addr, len(b))
	length := r.Must(unix.SYS_READLINKAT, cwd, r.String(adapters+"/x"), addr, 20)
	if got := string(b[:length]); got != "../../devices/pci001" {
		t.Errorf("with little room, a link reads as %q", got)
	}
	r.MustFail(unix.ENOENT, unix.SYS_READLINKAT, cwd, missing, addr, len(b))
	r.MustFail(unix.ENODATA, unix.SYS_GETXATTR, file, r.String("user.any"), addr, len(b))
	if n := r.Must(unix.SYS_LISTXATTR, file, addr, len(b)); n != 0 {
		t.Errorf("it has the extended attributes %q", b[:n])
	}
}

func TestChdirIntoServedDirectories(t *testing.T) {
	r := start(t)
	r.MustFail(unix.ENOTDIR, unix.SYS_CHDIR, r.String(portState))
	r.Must(unix.SYS_CHDIR, r.String(adapters))
	free := r.LowestFreeFD()

	const ports = adapters + "/x/ports"
	argument, addr := r.Buffer(len(ports) + 1)
	copy(argument, ports)
	r.Must(unix.SYS_CHDIR, addr)
	r.wantListing(".", "1")
	if got := unix.ByteSliceToString(argument); got != ports {
		t.Errorf("the argument is left as %q", got)
	}

	r.Must(unix.SYS_CHDIR, r.String("1"))
	r.wantFile("state", "4: ACTIVE\n")
	r.wantFile("../../node_type", "1: CA\n")
	if now := r.LowestFreeFD(); now != free {
		t.Errorf("the lowest free descriptor has gone from %d to %d", free, now)
	}
}

func TestTheDATRegistryListsTheHostsPorts(t *testing.T) {
	r := start(t)
	got := r.Read(r.MustOpen(RegistryPath, unix.O_RDONLY))
	const first = `x-1-scm u2.0 nonthreadsafe default libdaploscm.so.2 dapl.2.0 "x 1" ""` + "\n"
	if !strings.HasPrefix(got, first) || strings.Count(got, "\n") != 3 {
		t.Errorf("the registry is:\n%s", got)
	}
}

func TestWritesToAnAttributeAreAppliedOneByOne(t *testing.T) {
	r := start(t)
	var values []string
	fd := fabrictest.Must(r.kernel.openWritableAttribute("old\n", func(value string) error {
		values = append(values, value)
		if value == "wrong" {
			return unix.EINVAL
		}
		return nil
	}))
	file := os.NewFile(uintptr(fd), "attribute")
	if text := fabrictest.Must(io.ReadAll(file)); string(text) != "old\n" {
		t.Errorf("it reads as %q", text)
	}
	for _, value := range []string{"new", "wrong"} {
		fabrictest.Must(file.WriteString(value))
		r.fabric.Net.Do(r.kernel.CloseWatcher.Reap)
	}
	r.fabric.WantCause("a write to sysfs was refused")
	_ = file.Close()
	r.fabric.Net.Do(func() {
		r.kernel.CloseWatcher.Reap()
		if !slices.Equal(values, []string{"new", "wrong"}) || len(r.kernel.attributes.byFile) != 0 {
			t.Errorf("it was set to %q, and %d are open", values, len(r.kernel.attributes.byFile))
		}
	})
}
