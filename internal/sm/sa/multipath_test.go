package sa_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/verbena-ib/verbena/internal/ib"
	. "github.com/verbena-ib/verbena/internal/testing/fabrictest"
	"github.com/verbena-ib/verbena/internal/wire"
)

func TestMultiPathsBeginWithThoseThatShareNoPort(t *testing.T) {
	const numbPath = 1 << 6
	f := FromYAML(t, TwoPorts)
	a := client(f, "a/x/1", nil)
	places := []string{"a/x/1", "a/x/2", "b/x/1", "b/x/2"}
	names := map[ib.GID]string{}
	template := wire.MultiPathRecord{Path: wire.PathRecord{Paths: 3}, Sources: 2, Destinations: 2}
	request := wire.NewQuery(wire.MethodGetMulti, wire.AttrMultiPathRecord, &template, wire.MultiPathCounts|numbPath)
	for i, place := range places {
		gid := f.Port(place).GID()
		names[gid] = place
		copy(request[wire.SAHeaderSize+wire.Size(&template)+i*len(gid):], gid[:])
	}
	var got []string
	for record := range slices.Chunk(Must(a.Ask("s", request)).Bytes[wire.SAHeaderSize:], 64) {
		path := wire.Unpack[wire.PathRecord](record)
		got = append(got, names[path.SGID]+">"+names[path.DGID])
	}
	if want := "[a/x/1>b/x/1 a/x/2>b/x/2 a/x/2>b/x/1]"; fmt.Sprint(got) != want {
		t.Errorf("the paths are %v, want %s", got, want)
	}

	template.Destinations = 200
	_, status := ask(a, wire.MethodGetMulti, wire.AttrMultiPathRecord, template, wire.MultiPathCounts)
	if status != wire.StatusInvalidRequest {
		t.Errorf("a query with too few GIDs has status %#x", status)
	}
}
