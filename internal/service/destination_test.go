package service

import "testing"

func TestHostAt(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		for destination, want := range map[string]string{
			"node2": "node2", "Node1": "node1", "node2-ib0": "node2", "NODE2-IB1": "node2",
			"127.1.2.2": "node2", "::ffff:127.1.1.1": "node1", "fd56:4200::2:1": "node2",
			"": "", "node3": "", "node2-ib2": "", "node2-ib01": "", "node2-1": "", "ib0": "",
			"switch1": "", "localhost": "", "127.0.0.1": "", "127.1.3.1": "",
		} {
			if got, err := HostAt(r, destination); got != want || err != nil {
				t.Errorf("%q: got %q and %v, want %q", destination, got, err, want)
			}
		}
	})
}
