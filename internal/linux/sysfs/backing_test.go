//go:build linux

package sysfs

import (
	"io/fs"
	"os"
	"slices"
	"testing"

	"github.com/verbena-ib/verbena/internal/testing/fabrictest"
)

func wantListing(t *testing.T, dir string, want ...string) {
	t.Helper()
	var got []string
	for _, entry := range fabrictest.Must(os.ReadDir(dir)) {
		got = append(got, fs.FormatDirEntry(entry))
	}
	if !slices.Equal(got, want) {
		t.Errorf("%s has %q, want %q", dir, got, want)
	}
}

func TestBackingDirectoriesFollowTheServedOnes(t *testing.T) {
	const served = "/sys/class/infiniband"
	b := Backing{Parent: t.TempDir()}
	if _, backed := b.Translate(served); backed || b.InUse() {
		t.Error("an unused Backing has directories")
	}

	dir := fabrictest.Must(b.Dir("a", served, entries{"x": staticDir(nil), "gids": table{}, "lid": text("1")}))
	wantListing(t, dir, "d gids/", "- lid", "d x/")
	wantListing(t, fabrictest.Must(b.Dir("b", served, entries{"z": staticDir(nil)})), "d z/")
	// This removes the file that new ones have been links to.
	fabrictest.Must(b.Dir("a", served, entries{"gids": table{}, "state": text("up")}))
	wantListing(t, dir, "d gids/", "- state")

	for _, to := range []Link{"/sys/devices/one", "/sys/devices/two"} {
		links := fabrictest.Must(b.Dir("b", served, entries{"x": to}))
		if got, want := fabrictest.Must(os.Readlink(links+"/x")), to.From(served); got != want {
			t.Errorf("a link leads to %s, want %s", got, want)
		}
	}

	if got, backed := b.Translate(dir + "/gids/0"); !backed || got != served+"/gids/0" {
		t.Errorf("a backing file stands for %q, %v", got, backed)
	}
	if got, backed := b.Translate(b.Parent); backed || got != b.Parent {
		t.Errorf("an ordinary directory stands for %q, %v", got, backed)
	}

	if err := b.Close(); err != nil {
		t.Fatal(err)
	}
	wantListing(t, b.Parent)
}
