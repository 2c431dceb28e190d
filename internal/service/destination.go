package service

// This file finds hosts by what the network knows them as.

import (
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// HostAt returns the name of the host at a destination, or "" if no host of the fabric is there. A
// destination is a host's name in any case, HOST-ibK for its Kth port from 0, or one of its addresses.
func HostAt(s Service, destination string) (string, error) {
	if address, err := netip.ParseAddr(destination); err == nil {
		return hostWithAddress(s, address.Unmap().WithZone(""))
	}
	names, err := s.Hosts()
	if err != nil {
		return "", err
	}
	if name := findName(names, destination); name != "" {
		return name, nil
	}
	stem, index, isAlias := splitPortAlias(destination)
	name := findName(names, stem)
	if !isAlias || name == "" {
		return "", nil
	}
	ports, err := s.Ports(name)
	if err != nil || index >= len(ports) {
		return "", err
	}
	return name, nil
}

// findName returns the name that is spelt as wanted, or else one that differs only in case, or "".
func findName(names []string, wanted string) string {
	if slices.Contains(names, wanted) {
		return wanted
	}
	for _, name := range names {
		if strings.EqualFold(name, wanted) {
			return name
		}
	}
	return ""
}

// splitPortAlias takes HOST-ibK apart.
func splitPortAlias(alias string) (host string, index int, ok bool) {
	dash := strings.LastIndexByte(alias, '-')
	digits, hasPrefix := strings.CutPrefix(strings.ToLower(alias[dash+1:]), "ib")
	index, err := strconv.Atoi(digits)
	if dash < 0 || !hasPrefix || err != nil || strconv.Itoa(index) != digits {
		return "", 0, false
	}
	return alias[:dash], index, true
}

func hostWithAddress(s Service, address netip.Addr) (string, error) {
	hostOf := func(place string) string {
		host, _, _ := strings.Cut(place, "/")
		return host
	}
	ports, err := s.Ports("")
	if err != nil {
		return "", err
	}
	for _, p := range ports {
		if p.IPv4 == address || p.IPv6 == address {
			return hostOf(p.Place), nil
		}
	}
	status, err := s.Status()
	if err != nil || !status.Namespaces {
		return "", err
	}
	interfaces, err := s.Interfaces("")
	for _, i := range interfaces {
		if slices.ContainsFunc(i.Addresses, func(p netip.Prefix) bool { return p.Addr() == address }) {
			return hostOf(i.Place), nil
		}
	}
	return "", err
}
