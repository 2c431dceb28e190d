package verbs

import (
	"context"
	"iter"
	"slices"

	"github.com/verbena-ib/verbena/internal/backend"
)

// Host is a machine with adapters. It comes from an embedded fabric's Host method, or from
// system.Host.
type Host backend.Ref

func (h *Host) back() backend.Host { return (*backend.Ref)(h).Host() }

// Adapter identifies one of a host's channel adapters.
type Adapter struct {
	Name string // such as "mlx5_0"
	GUID GUID   // the node GUID
}

func adapterOf(a backend.Adapter) Adapter { return Adapter{Name: a.Name, GUID: GUID(a.GUID)} }

// Adapters lists the adapters that are present now, as ibv_get_device_list does.
func (h *Host) Adapters() (all []Adapter, err error) {
	present, _, err := h.back().Adapters()
	for _, a := range present {
		all = append(all, adapterOf(a))
	}
	return all, failed("list adapters", err)
}

// Change reports that an adapter has been added or removed.
type Change struct {
	Adapter
	Present bool // false if it has been removed
}

// Watch yields a Change for each adapter that is present, and then one for each that is added
// or removed. It ends by yielding an error, which is the context's unless the adapters could
// not be listed. On a real machine it lists them five times a second.
func (h *Host) Watch(ctx context.Context) iter.Seq2[Change, error] {
	const op = "watch adapters"
	return func(yield func(Change, error) bool) {
		var known []backend.Adapter
		for {
			present, changed, err := h.back().Adapters()
			if err != nil {
				yield(Change{}, failed(op, err))
				return
			}
			for _, change := range changesBetween(known, present) {
				if !yield(change, nil) {
					return
				}
			}
			known = present
			select {
			case <-changed:
			case <-ctx.Done():
				yield(Change{}, failed(op, ctx.Err()))
				return
			}
		}
	}
}

// changesBetween compares two lists of adapters. It gives the removals first.
func changesBetween(before, after []backend.Adapter) []Change {
	var changes []Change
	for _, a := range before {
		if !slices.Contains(after, a) {
			changes = append(changes, Change{Adapter: adapterOf(a), Present: false})
		}
	}
	for _, a := range after {
		if !slices.Contains(before, a) {
			changes = append(changes, Change{Adapter: adapterOf(a), Present: true})
		}
	}
	return changes
}
