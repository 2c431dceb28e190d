//go:build linux

package netns

import (
	"fmt"
	"testing"
)

// igmp is a /proc/net/igmp, followed by a /proc/net/igmp6.
const igmp = "Idx\tDevice    : Count Querier\tGroup    Users Timer\tReporter\n" +
	"1\tlo        :     1      V3\n" +
	"\t\t\t\t010000E0     1 0:00000000\t\t0\n" +
	"2\tib0       :     1      V3\n" +
	"\t\t\t\t030201EF     1 0:00000000\t\t0\n" +
	"2    ib0             ff020000000000000000000000000001     1 0000000C 0\n" +
	"2    ib0             ff010000000000000000000000000001     1 00000008 0\n"

func FuzzGroups(f *testing.F) {
	if got := fmt.Sprint(parseGroups(igmp, 2)); got != "[239.1.2.3 ff02::1]" {
		f.Errorf("the groups are %s", got)
	}
	f.Add(igmp)
	f.Fuzz(func(t *testing.T, text string) {
		for _, group := range parseGroups(text, 2) {
			if !group.IsMulticast() {
				t.Errorf("%v is not a multicast group", group)
			}
		}
	})
}
