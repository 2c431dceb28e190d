package identity

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// Host is a host's name, and the address of each of its ports. A port that has none has the zero Addr.
type Host struct {
	Name  string
	Ports []netip.Addr
}

// Names is a fabric's part of /etc/hosts.
type Names struct {
	lines string
	has   map[string]bool // in lower case
}

// mark ends each of the fabric's lines. An editor may save them in the machine's own file.
const mark = " # verbena\n"

// NewNames gives each host's name to its first address, and HOST-ibK to that of its Kth port, from 0.
func NewNames(hosts []Host) Names {
	const localhost = "localhost" // which keeps its meaning, whatever a host is called
	n := Names{has: map[string]bool{}}
	for _, h := range hosts {
		n.has[strings.ToLower(h.Name)] = true
	}
	delete(n.has, localhost)
	var lines strings.Builder
	for _, h := range hosts {
		needsName := !strings.EqualFold(h.Name, localhost)
		for k, address := range h.Ports {
			if !address.IsValid() {
				continue
			}
			var names []string
			if needsName {
				names = append(names, h.Name)
				needsName = false
			}
			if alias := fmt.Sprintf("%s-ib%d", h.Name, k); !n.has[strings.ToLower(alias)] {
				n.has[strings.ToLower(alias)] = true
				names = append(names, alias)
			}
			if names != nil {
				fmt.Fprintf(&lines, "%v\t%s%s", address, strings.Join(names, " "), mark)
			}
		}
	}
	n.lines = lines.String()
	return n
}

// HostsFile returns the machine's /etc/hosts with the fabric's names, which replace any that the machine
// has too. It lists the machine's own name in any case: nss-myhostname resolves only the caller's.
func (n Names) HostsFile(machineFile, machineName string) string {
	var file strings.Builder
	isListed := machineName == "" || n.has[strings.ToLower(machineName)]
	for line := range strings.Lines(machineFile) {
		line = strings.TrimSuffix(line, "\n") + "\n"
		if strings.HasSuffix(line, mark) {
			continue
		}
		entry, _, _ := strings.Cut(line, "#")
		words := strings.Fields(entry)
		if len(words) < 2 {
			file.WriteString(line)
			continue
		}
		names := slices.DeleteFunc(slices.Clone(words[1:]), func(name string) bool {
			return n.has[strings.ToLower(name)]
		})
		isMachine := func(name string) bool { return strings.EqualFold(name, machineName) }
		isListed = isListed || slices.ContainsFunc(names, isMachine)
		switch {
		case len(names) == len(words)-1:
			file.WriteString(line)
		case len(names) > 0:
			fmt.Fprintf(&file, "%s\t%s\n", words[0], strings.Join(names, " "))
		}
	}
	if !isListed {
		fmt.Fprintf(&file, "127.0.0.1\t%s%s", machineName, mark)
	}
	return file.String() + n.lines
}
