//go:build linux

package kernel

import (
	"path"
	"testing"

	"github.com/verbena-ib/verbena/internal/linux/sysfs"
)

func follow(name string, followLast bool) (string, bool) {
	links := map[string]string{
		"/home/card":      "/sys/class/infiniband/hca0",
		"/home/devices":   "../dev",
		"/home/loop":      "loop",
		"/dev/char/231:0": "../infiniband/umad0",
	}
	readLink := func(name string) (string, bool) {
		target, isLink := links[name]
		return target, isLink
	}
	served := sysfs.Reserved
	return followLinks(name, followLast, readLink, served)
}

func TestLinksAreFollowedIntoServedDirectories(t *testing.T) {
	for _, c := range []struct {
		name       string
		followLast bool
		want       string
	}{
		{"/home/card", true, "/sys/class/infiniband/hca0"},
		{"/home/card", false, ""},
		{"/home/card/", false, "/sys/class/infiniband/hca0"},
		{"/home/card/node_desc", false, "/sys/class/infiniband/hca0/node_desc"},
		{"/home//devices/./char/231:0", true, "/dev/infiniband/umad0"},
		{"/home/devices/../dev/infiniband", false, "/dev/infiniband"},
		{"/home/devices/null", true, ""},
		{"/home/loop/infiniband", true, ""},
	} {
		if got, served := follow(c.name, c.followLast); got != c.want || served != (c.want != "") {
			t.Errorf("%s leads to %q, want %q", c.name, got, c.want)
		}
	}
}

func FuzzFollowLinks(f *testing.F) {
	f.Add("/home/devices/char/231:0", true)
	f.Fuzz(func(t *testing.T, name string, followLast bool) {
		if got, served := follow(name, followLast); served && (!path.IsAbs(got) || got != path.Clean(got)) {
			t.Errorf("%q leads to %q", name, got)
		}
	})
}
