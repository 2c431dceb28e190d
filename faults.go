package verbena

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"syscall"
	"time"

	"github.com/verbena-ib/verbena/internal/config/fault"
	"github.com/verbena-ib/verbena/verbs"
)

// apply returns once the subnet manager has dealt with the fault.
func (f *Fabric) apply(action fault.Action, place string, settings fault.Settings) error {
	settings["do"], settings["place"] = string(action), place
	parsed, err := fault.Parse(settings)
	if err != nil {
		return err
	}
	return f.change(func() error { return f.back.Apply(parsed) })
}

// Disable pulls the adapters at a place out, without warning.
func (f *Fabric) Disable(place string) error { return f.apply(fault.Disable, place, fault.Settings{}) }

// Enable puts them back.
func (f *Fabric) Enable(place string) error { return f.apply(fault.Enable, place, fault.Settings{}) }

// LinkDown cuts the cables at a place.
func (f *Fabric) LinkDown(place string) error {
	return f.apply(fault.LinkDown, place, fault.Settings{})
}

// LinkUp mends them.
func (f *Fabric) LinkUp(place string) error { return f.apply(fault.LinkUp, place, fault.Settings{}) }

// SwitchDown switches a switch off. The subnet manager runs on the first one.
func (f *Fabric) SwitchDown(name string) error {
	return f.apply(fault.SwitchDown, name, fault.Settings{})
}

// SwitchUp switches it on.
func (f *Fabric) SwitchUp(name string) error { return f.apply(fault.SwitchUp, name, fault.Settings{}) }

// Impairment makes a cable faulty, in both directions. The zero value mends it.
type Impairment struct {
	// These are each packet's chances, from 0 to 1.
	Loss, Corrupt, Duplicate, Reorder float64
	Delay                             time.Duration
	BitsPerSecond                     float64
}

// Impair sets the faults of the cables at a place.
func (f *Fabric) Impair(place string, i Impairment) error {
	s := fault.Settings{"delay": i.Delay.String()}
	for key, chance := range map[string]float64{"loss": i.Loss, "corrupt": i.Corrupt, "duplicate": i.Duplicate, "reorder": i.Reorder} {
		s[key] = fmt.Sprint(100*chance, "%")
	}
	if i.BitsPerSecond != 0 {
		s["rate"] = fmt.Sprint(i.BitsPerSecond/1e3, "k")
	}
	return f.apply(fault.Impair, place, s)
}

// Failure is something that is to fail once.
type Failure struct {
	// What is a call, by its name in C without the prefix: "reg_mr", "create_qp", "connect".
	// Or it is "completion", for a send request; or "qp", "cq" or "srq", to give all of those
	// a fatal event now; or "nothing", to withdraw the failures that have yet to happen.
	What string
	// Nth counts calls or requests from now on. 0 is the next, and -1 is every one.
	Nth    int
	Errno  syscall.Errno // of a call; 0 is ENOMEM
	Status verbs.Status  // of a completion; 0 is RetriesExceeded
}

// Fail sets a failure at a place or, given none, anywhere.
func (f *Fabric) Fail(place string, failure Failure) error {
	s := fault.Settings{"what": failure.What}
	if failure.Nth != 0 {
		s["nth"] = cmp.Or(map[int]string{-1: "all"}[failure.Nth], strconv.Itoa(failure.Nth))
	}
	if failure.Status != verbs.Success {
		s["status"] = failure.Status.Error()
	}
	if failure.Errno != 0 {
		if s["errno"] = fault.NameOf(failure.Errno); s["errno"] == "" {
			return errors.New("no call fails with " + failure.Errno.Error())
		}
	}
	return f.apply(fault.Fail, place, s)
}
