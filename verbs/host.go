package verbs

import (
	"context"
	"iter"
	"slices"

	"github.com/verbena-ib/verbena/internal/backend"
)

// Host is a machine with adapters.
type Host backend.Ref

func (h *Host) back() backend.Host { return (*backend.Ref)(h).Host() }

// Adapter is one that a host has.
type Adapter struct {
	Name string
	GUID GUID
}

func adapterOf(a backend.Adapter) Adapter { return Adapter{a.Name, GUID(a.GUID)} }

// Adapters lists those that are present now.
func (h *Host) Adapters() (all []Adapter, err error) {
	present, _, err := h.back().Adapters()
	for _, a := range present {
		all = append(all, adapterOf(a))
	}
	return all, failed("list adapters", err)
}

// Change is an adapter's arrival or departure.
type Change struct {
	Adapter
	Present bool
}

// Watch yields the adapters that are present, and then each change. It ends with an
// error, the context's if no other. On a real machine it looks five times a second.
func (h *Host) Watch(ctx context.Context) iter.Seq2[Change, error] {
	return func(yield func(Change, error) bool) {
		report := func(these, but []backend.Adapter, present bool) bool {
			return !slices.ContainsFunc(these, func(a backend.Adapter) bool {
				return !slices.Contains(but, a) && !yield(Change{adapterOf(a), present}, nil)
			})
		}
		for known := []backend.Adapter(nil); ; {
			now, changed, err := h.back().Adapters()
			if err == nil {
				if !report(known, now, false) || !report(now, known, true) {
					return
				}
				select {
				case <-changed:
					known = now
					continue
				case <-ctx.Done():
					err = ctx.Err()
				}
			}
			yield(Change{}, failed("watch adapters", err))
			return
		}
	}
}
