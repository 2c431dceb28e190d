package fault

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/verbena-ib/verbena/internal/ib"
)

// Keys returns all the names that settings can have.
func Keys() []string {
	return slices.Concat(commonKeys(), ImpairmentKeys(), counterKeys(),
		[]string{"what", "nth", "errno", "status", "number", "orderly"})
}

func commonKeys() []string { return []string{"do", "place", "after"} }

// ImpairmentKeys returns the names of the settings that are particular to Impair.
func ImpairmentKeys() []string {
	return []string{
		"loss", "corrupt", "duplicate", "reorder", "delay", "rate", "width", "speed", "ber", "overrun", "flap",
	}
}

// Choices returns the values of a setting that takes one of a few, and nil for any other.
func Choices(key string) (values []string) {
	switch key {
	case "width":
		values = []string{"1x", "2x", "4x", "8x", "12x"}
	case "speed":
		for s := ib.SDR; s <= ib.XDR; s++ {
			values = append(values, s.String())
		}
	case "errno":
		values = slices.Sorted(maps.Keys(errnos()))
	case "status":
		values = slices.Sorted(maps.Keys(ib.ErrorStatuses()))
	}
	return values
}

// Parse checks a fault's settings, and returns the fault. Names may be in either case.
func Parse(s Settings) (Fault, error) {
	f := Fault{Place: s["place"], Settings: s}
	keys, err := f.setAction(s["do"])
	if err != nil {
		return f, err
	}
	if f.Action == Fail {
		keys, err = f.setWhat(s["what"])
		if err != nil {
			return f, err
		}
	} else if f.Place == "" {
		return f, fmt.Errorf("%s needs a place", f.Action)
	}
	keys = append(keys, commonKeys()...)
	for _, key := range slices.Sorted(maps.Keys(s)) {
		if !slices.Contains(keys, key) {
			return f, fmt.Errorf("%s does not go with %s", key, strings.TrimSpace(string(f.Action)+" "+f.What))
		}
		if err := f.set(key, s[key]); err != nil {
			return f, err
		}
	}
	if f.Action == SetCounter {
		err = f.setCounter(s["counter"], s["value"])
	}
	return f, err
}

// choose looks a name up in either case. Its error lists the choices.
func choose[V any](what, name string, choices map[string]V) (V, error) {
	for choice, v := range choices {
		if strings.EqualFold(choice, name) {
			return v, nil
		}
	}
	var none V
	names := slices.Sorted(maps.Keys(choices))
	return none, fmt.Errorf("there is no %s %q; the choices are %s", what, name, strings.Join(names, ", "))
}

// setAction sets the action, and returns the keys that are particular to it.
func (f *Fault) setAction(name string) (keys []string, err error) {
	f.Action = actionNamed(name)
	keysOf := map[string][]string{string(Impair): ImpairmentKeys()}
	keysOf[string(Disable)] = []string{"orderly"}
	for _, action := range []Action{Enable, HostDown, HostUp, LinkDown, LinkUp, SwitchDown, SwitchUp, Fail} {
		keysOf[string(action)] = nil
	}
	keysOf[string(SetCounter)] = counterKeys()
	return choose("action", string(f.Action), keysOf)
}

// actionNamed gives an action its usual spelling.
func actionNamed(name string) Action {
	return Action(strings.ToLower(strings.Join(strings.Fields(name), " ")))
}

// whatNamed gives what is to fail its usual spelling.
func whatNamed(name string) string {
	name = strings.TrimPrefix(strings.ToLower(name), "ibv_")
	return strings.TrimPrefix(name, "rdma_")
}

// setWhat sets what is to fail and the defaults for that, and returns the keys that go with it.
func (f *Fault) setWhat(name string) (keys []string, err error) {
	keysOf := map[string][]string{
		Completion: {"what", "nth", "status", "number"},
		QP:         {"what", "number"},
		CQ:         {"what", "number"},
		SRQ:        {"what", "number"},
		Nothing:    {"what"},
	}
	for call := range Calls() {
		keysOf[call] = []string{"what", "nth", "errno"}
	}
	f.What = whatNamed(name)
	f.Nth = 1
	f.Errno = syscall.ENOMEM
	f.Status = ib.WCRetryExceededErr
	return choose("call or object", f.What, keysOf)
}

func (f *Fault) set(key, value string) (err error) {
	switch key {
	case "after":
		f.After, err = parseTime(key, value)
	case "loss":
		f.Impairment.Loss, err = parseChance(key, value)
	case "corrupt":
		f.Impairment.Corrupt, err = parseChance(key, value)
	case "duplicate":
		f.Impairment.Duplicate, err = parseChance(key, value)
	case "reorder":
		f.Impairment.Reorder, err = parseChance(key, value)
	case "delay":
		f.Impairment.Delay, err = parseTime(key, value)
	case "rate":
		f.Impairment.BitsPerSecond, err = parseBitRate(value)
	case "width":
		f.Impairment.Width, err = parseWidth(value)
	case "speed":
		f.Impairment.Speed, err = parseSpeed(value)
	case "ber":
		f.Impairment.BitErrorRate, err = parseBitErrorRate(value)
	case "overrun":
		f.Impairment.Overrun, err = parseChance(key, value)
	case "flap":
		f.Impairment.Flap, err = parseFlap(value)
	case "orderly":
		f.Orderly, err = choose("value of orderly", value, map[string]bool{"true": true, "false": false})
	case "nth":
		f.Nth, err = parseNth(value)
	case "number":
		f.Number, err = parseNumber(value)
	case "errno":
		f.Errno, err = choose("errno", value, errnos())
	case "status":
		name := strings.TrimPrefix(strings.ToUpper(value), "IBV_WC_")
		f.Status, err = choose("status", name, ib.ErrorStatuses())
	}
	return err
}

func parseTime(key, value string) (time.Duration, error) {
	d, err := time.ParseDuration(value)
	if err != nil || d < 0 {
		return 0, fmt.Errorf("%s is a time such as 500us or 2s, not %q", key, value)
	}
	return d, nil
}

func parseNth(value string) (int, error) {
	if value == "all" {
		return Every, nil
	}
	n, err := strconv.Atoi(value)
	if err != nil || n < 1 {
		return 0, fmt.Errorf("nth is a number from 1 on, or all, not %q", value)
	}
	return n, nil
}

func parseNumber(value string) (uint64, error) {
	n, err := strconv.ParseUint(value, 0, 32)
	if err != nil {
		return 0, fmt.Errorf("number is one that 'verbena objects' shows, not %q", value)
	}
	return n, nil
}

// parseChance reads a percentage or a fraction. A bare 1 is refused, since it could be either.
func parseChance(key, value string) (float64, error) {
	number, isPercentage := strings.CutSuffix(value, "%")
	chance, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	inRange := chance >= 0 && chance < 1
	if isPercentage {
		chance /= 100
		inRange = chance >= 0 && chance <= 1
	}
	if err != nil || !inRange {
		return 0, fmt.Errorf("%s is a percentage such as 1%%, or a fraction below 1 such as 0.01, not %q", key, value)
	}
	return chance, nil
}

// parseBitRate reads a rate such as 100Mb/s or 1gbit. It must have a prefix.
func parseBitRate(value string) (float64, error) {
	const leastRate, numberLimit = 1e3, 1e9
	text := strings.ToLower(strings.ReplaceAll(value, " ", ""))
	for _, unit := range []string{"bit/s", "bit", "b/s", "bps"} {
		text = strings.TrimSuffix(text, unit)
	}
	for prefix, factor := range map[string]float64{"k": 1e3, "m": 1e6, "g": 1e9} {
		digits, hasPrefix := strings.CutSuffix(text, prefix)
		number, err := strconv.ParseFloat(digits, 64)
		if hasPrefix && err == nil && number*factor >= leastRate && number < numberLimit {
			return number * factor, nil
		}
	}
	return 0, fmt.Errorf("rate is in bits, such as 100Mb/s or 1gbit, not %q", value)
}
