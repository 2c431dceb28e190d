//go:build linux

package procmem

import (
	"slices"
	"testing"
)

func TestTheFieldsOfMappings(t *testing.T) {
	got := parseMaps("1000-2000 r-xp 0001a000 08:01 42      /usr/bin/a b\n" +
		"2000-3000 rw-s 00000000 00:01 7       /dev/zero (deleted)\n" +
		"3000-4000 rw\n" +
		"4000-5000 ---p 00000000 00:00 0 \n" +
		"5000-6000 r-xp 00000000 00:00 0       [vdso]\n")
	want := []Mapping{
		{
			Start: 0x1000, End: 0x2000, Read: true, Execute: true,
			Path: "/usr/bin/a b", Device: 0x801, Inode: 42, Offset: 0x1a000,
		},
		{
			Start: 0x2000, End: 0x3000, Read: true, Write: true, Shared: true,
			Path: "/dev/zero (deleted)", Device: 1, Inode: 7,
		},
		{Start: 0x4000, End: 0x5000},
		{Start: 0x5000, End: 0x6000, Read: true, Execute: true},
	}
	if !slices.Equal(got, want) {
		t.Errorf("read %+v, want %+v", got, want)
	}
}
