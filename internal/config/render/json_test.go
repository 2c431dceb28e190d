package render

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"github.com/verbena-ib/verbena/internal/config/topology"
)

func degradedFabric() *topology.Fabric {
	return must(topology.Parse("f", []byte(`version: 1
hosts: [{name: a, adapters: [{name: x, guid: 0x10, ports: [{guid: 0x11, lid: 4}]}]}]
switches: [{name: s, guid: 0x20, lid: 9, ports: 2}]
cables: [[a/x, s/2]]
faults: [{do: link impair, place: s/2, width: 1x}]`)))
}

func TestTheShapeOfJSON(t *testing.T) {
	const want = `{"version": 1,
		"hosts": [{"name": "a", "adapters": [{
			"name": "x", "place": "a/x", "guid": "0x0000000000000010", "system_guid": "0x0000000000000010",
			"vendor_id": 153154, "device_id": 1, "description": "a x", "link_layer": "infiniband",
			"ports": [{"number": 1, "place": "a/x/1", "guid": "0x0000000000000011", "lid": 4, "lmc": 0,
				"rate": "4xEDR", "mtu": 4096, "peer": "s/2"}]}]}],
		"switches": [{
			"name": "s", "place": "s", "guid": "0x0000000000000020", "system_guid": "0x0000000000000020",
			"vendor_id": 153154, "device_id": 1, "description": "s", "link_layer": "infiniband",
			"ports": [
				{"number": 1, "place": "s/1", "guid": "0x0000000000000020", "lid": 9, "lmc": 0,
					"rate": "4xEDR", "mtu": 4096, "peer": null},
				{"number": 2, "place": "s/2", "guid": "0x0000000000000020", "lid": 9, "lmc": 0,
					"rate": "4xEDR", "mtu": 4096, "peer": "a/x/1"}]}],
		"routers": [],
		"links": [{"ends": ["a/x/1", "s/2"], "rate": "1xEDR", "supported_rate": "4xEDR"}]}`
	compact := func(text []byte) string {
		var b bytes.Buffer
		must(0, json.Compact(&b, text))
		return b.String()
	}
	if got := compact(must(Fabric(degradedFabric(), JSON))); got != compact([]byte(want)) {
		t.Errorf("got %s", got)
	}
}

func TestADegradedLinkIsPrintedAtItsActiveRate(t *testing.T) {
	for _, format := range []Format{IBNetDiscover, DOT} {
		text := string(must(Fabric(degradedFabric(), format)))
		if !strings.Contains(text, "1xEDR") || strings.Contains(text, "4xEDR") {
			t.Errorf("got:\n%s", text)
		}
	}
}
