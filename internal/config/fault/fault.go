// Package fault describes what can be done to a fabric on purpose, as commands and files say it.
package fault

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
)

// Action is what a fault does.
type Action string

// The actions.
const (
	Disable    Action = "hca disable"
	Enable     Action = "hca enable"
	LinkDown   Action = "link down"
	LinkUp     Action = "link up"
	Impair     Action = "link impair"
	SwitchDown Action = "switch down"
	SwitchUp   Action = "switch up"
	Fail       Action = "fail"
)

// What can fail besides calls.
const (
	Completion = "completion"
	QP         = "qp"
	CQ         = "cq"
	SRQ        = "srq"
	// Nothing withdraws the failures that have yet to happen.
	Nothing = "nothing"
)

// Settings is a fault as it is written: by the names of flags or keys.
type Settings map[string]string

// Fault is one change.
type Fault struct {
	Action Action
	Place  string
	After  time.Duration // the fabric's start

	Impairment fabric.Impairment

	What   string // that fails: a call, or one of the constants
	Nth    int    // from now on; 0 is every one
	Errno  syscall.Errno
	Status ib.WCStatus
	Number uint64 // of the QP or other object; 0 is any

	// Settings is how it was written.
	Settings Settings
}

// Calls maps the names of the calls that can fail to the names of their operations.
func Calls() map[string]string {
	return map[string]string{
		"open_device": "open context", "query_device": "query device", "query_port": "query port", "query_gid": "query GID",
		"alloc_pd": "create PD", "dealloc_pd": "destroy PD", "reg_mr": "create MR", "dereg_mr": "destroy MR",
		"alloc_mw": "create MW", "dealloc_mw": "destroy MW", "create_ah": "create AH", "destroy_ah": "destroy AH",
		"create_comp_channel": "create completion channel",
		"create_cq":           "create CQ", "resize_cq": "resize CQ", "req_notify_cq": "arm CQ", "destroy_cq": "destroy CQ",
		"create_qp": "create QP", "modify_qp": "modify QP", "query_qp": "query QP", "destroy_qp": "destroy QP",
		"attach_mcast": "attach to a multicast group", "detach_mcast": "detach from a multicast group",
		"create_srq": "create SRQ", "modify_srq": "modify SRQ", "query_srq": "query SRQ", "destroy_srq": "destroy SRQ",
		"umad_register": "create MAD agent", "umad_send": "send MAD",
		"create_id": "create id", "bind_addr": "bind", "resolve_addr": "resolve address", "resolve_route": "resolve route",
		"listen": "listen", "connect": "connect", "accept": "accept", "reject": "reject", "disconnect": "disconnect",
		"join_multicast": "join a group",
	}
}

func errnos() map[string]syscall.Errno {
	return map[string]syscall.Errno{
		"ENOMEM": syscall.ENOMEM, "EINVAL": syscall.EINVAL, "EIO": syscall.EIO, "EBUSY": syscall.EBUSY, "EPERM": syscall.EPERM,
		"EACCES": syscall.EACCES, "EFAULT": syscall.EFAULT, "ENODEV": syscall.ENODEV, "ENOENT": syscall.ENOENT, "ENOSYS": syscall.ENOSYS,
		"EOPNOTSUPP": syscall.EOPNOTSUPP, "ETIMEDOUT": syscall.ETIMEDOUT, "EMFILE": syscall.EMFILE, "ENOBUFS": syscall.ENOBUFS,
		"EADDRINUSE": syscall.EADDRINUSE, "EADDRNOTAVAIL": syscall.EADDRNOTAVAIL, "ENETUNREACH": syscall.ENETUNREACH,
		"EHOSTUNREACH": syscall.EHOSTUNREACH, "ECONNREFUSED": syscall.ECONNREFUSED, "ECONNRESET": syscall.ECONNRESET,
	}
}

// NameOf returns the name of an errno that calls can fail with, or else nothing.
func NameOf(errno syscall.Errno) string {
	for name, e := range errnos() {
		if e == errno {
			return name
		}
	}
	return ""
}

func choose[V any](what, name string, choices map[string]V) (V, error) {
	for choice, v := range choices {
		if strings.EqualFold(choice, name) {
			return v, nil
		}
	}
	var none V
	return none, fmt.Errorf("there is no %s %q; the choices are %s", what, name, strings.Join(slices.Sorted(maps.Keys(choices)), ", "))
}

// Keys returns all the names that settings can have.
func Keys() []string {
	return []string{"do", "place", "after", "loss", "corrupt", "duplicate", "reorder", "delay", "rate", "what", "nth", "errno", "status", "number"}
}

// Parse reads a fault.
func Parse(s Settings) (f Fault, err error) {
	f = Fault{Action: Action(strings.Join(strings.Fields(s["do"]), " ")), Place: s["place"], Settings: s}
	allowed, err := choose("action", string(f.Action), map[string]string{
		string(Disable): "", string(Enable): "", string(LinkDown): "", string(LinkUp): "", string(SwitchDown): "", string(SwitchUp): "",
		string(Impair): "loss corrupt duplicate reorder delay rate", string(Fail): "what",
	})
	if f.Action = Action(strings.ToLower(string(f.Action))); err == nil && f.Action == Fail {
		allowed, err = f.chooseWhat(s["what"])
	} else if err == nil && f.Place == "" {
		err = fmt.Errorf("%s needs a place", f.Action)
	}
	for _, key := range slices.Sorted(maps.Keys(s)) {
		if err == nil && !slices.Contains(strings.Fields("do place after "+allowed), key) {
			err = fmt.Errorf("%s does not go with %s", key, strings.TrimSpace(string(f.Action)+" "+f.What))
		} else if err == nil {
			err = f.set(key, s[key])
		}
	}
	return f, err
}

// chooseWhat returns the settings that go with what fails.
func (f *Fault) chooseWhat(what string) (string, error) {
	all := map[string]string{Completion: "what nth status number", QP: "what number", CQ: "what number", SRQ: "what number", Nothing: "what"}
	for call := range Calls() {
		all[call] = "what nth errno"
	}
	f.What = strings.TrimPrefix(strings.TrimPrefix(strings.ToLower(what), "ibv_"), "rdma_")
	f.Nth, f.Errno, f.Status = 1, syscall.ENOMEM, ib.WCRetryExceededErr
	return choose("call or object", f.What, all)
}

func (f *Fault) set(key, value string) (err error) {
	i := &f.Impairment
	switch key {
	case "loss", "corrupt", "duplicate", "reorder":
		*map[string]*float64{"loss": &i.Loss, "corrupt": &i.Corrupt, "duplicate": &i.Duplicate, "reorder": &i.Reorder}[key], err = parseChance(key, value)
	case "delay", "after":
		into := map[string]*time.Duration{"delay": &i.Delay, "after": &f.After}[key]
		if *into, err = time.ParseDuration(value); err != nil || *into < 0 {
			return fmt.Errorf("%s is a time such as 500us or 2s, not %q", key, value)
		}
	case "rate":
		i.BitsPerSecond, err = parseBitRate(value)
	case "nth":
		if f.Nth, err = strconv.Atoi(value); value != "all" && (err != nil || f.Nth < 1) {
			return fmt.Errorf("nth is a number from 1 on, or all, not %q", value)
		}
		return nil
	case "number":
		if f.Number, err = strconv.ParseUint(value, 0, 32); err != nil {
			return fmt.Errorf("number is one that 'verbena objects' shows, not %q", value)
		}
	case "errno":
		f.Errno, err = choose("errno", value, errnos())
	case "status":
		f.Status, err = choose("status", strings.TrimPrefix(strings.ToUpper(value), "IBV_WC_"), ib.ErrorStatuses())
	}
	return err
}

// parseChance wants a percent sign on anything above 1, since 1 alone could mean either.
func parseChance(key, value string) (float64, error) {
	number, percent := strings.CutSuffix(value, "%")
	chance, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if percent {
		chance /= 100
	}
	if err != nil || !(chance >= 0 && (chance < 1 || percent && chance == 1)) {
		return 0, fmt.Errorf("%s is a percentage such as 1%%, or a fraction below 1 such as 0.01, not %q", key, value)
	}
	return chance, nil
}

func parseBitRate(value string) (float64, error) {
	text := strings.ToLower(strings.ReplaceAll(value, " ", ""))
	for _, unit := range []string{"bit/s", "bit", "b/s", "bps"} {
		text = strings.TrimSuffix(text, unit)
	}
	for prefix, factor := range map[string]float64{"k": 1e3, "m": 1e6, "g": 1e9} {
		if number, ok := strings.CutSuffix(text, prefix); ok {
			if rate, err := strconv.ParseFloat(number, 64); err == nil && rate*factor >= 1e3 && rate < 1e9 {
				return rate * factor, nil
			}
		}
	}
	return 0, fmt.Errorf("rate is in bits, such as 100Mb/s or 1gbit, not %q", value)
}
