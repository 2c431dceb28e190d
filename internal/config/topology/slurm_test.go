package topology

import (
	"fmt"
	"strings"
	"testing"
)

const slurmSample = `SwitchName=top Switches=leaf[1-2]
SwitchName=leaf1 Nodes=n[08-09],login
SwitchName=leaf2 Nodes=login
`

func TestSlurmTopologies(t *testing.T) {
	const want = `
leaf1/1 lid 0, n08/hca0/1 lid 0, 4xEDR
leaf1/2 lid 0, n09/hca0/1 lid 0, 4xEDR
leaf1/3 lid 0, login/hca0/1 lid 0, 4xEDR
leaf1/4 lid 0, top/1 lid 0, 4xEDR
leaf2/1 lid 0, login/hca1/1 lid 0, 4xEDR
leaf2/2 lid 0, top/2 lid 0, 4xEDR
`
	for name, text := range map[string]string{
		"plain": slurmSample,
		"by hand": "# the core\r\n  switchname = top\tSWITCHES=leaf[1,2] LinkSpeed=100 # two\r\n\r\n" +
			"SwitchName=leaf1 \\\r\n Nodes=n08,\\ # more\r\n n09,login,n08,\r\n" +
			`SwitchName="leaf2" Nodes="login, login"`,
		"scontrol": `SwitchName=top Level=1 LinkSpeed=1 Nodes=login,n[08-09] Switches=leaf[1-2]
			SwitchName=leaf1 Level=0 LinkSpeed=1 Nodes=n[08-09],login
			SwitchName=leaf2 Level=0 LinkSpeed=1 Nodes=login`,
	} {
		t.Run(name, func(t *testing.T) { wantWarnings(t, wantCabling(t, text, want)) })
	}
	f := wantCabling(t, "$ cat topology.conf\n"+slurmSample, want)
	wantWarnings(t, f, ":1: this line has no setting, and is ignored")
}

func TestFaultySlurmTopologiesHaveALineAndACause(t *testing.T) {
	var manySwitches strings.Builder
	for i := range MaxLIDs {
		fmt.Fprintf(&manySwitches, "SwitchName=s%d Nodes=r%[1]dn[1-250]\n", i)
	}
	checkMistakes(t, slurmSample, []mistake{
		{slurmSample, "BlockName=b1 Nodes=n[1-4]", ":1: blocks and rings say nothing of switches and cables"},
		{"SwitchName=leaf2 Nodes=login", "BlockSizes=4", ":3: blocks and rings"},
		{"SwitchName=leaf2 Nodes=login", "Include more.conf", ":3: Include is not supported"},
		{"SwitchName=leaf2", "SwichName=leaf2", `:3: "SwichName=leaf2" is none of`},
		{"SwitchName=leaf2", "", ":3: this line has no SwitchName"},
		{"SwitchName=leaf2", "SwitchName=leaf1", `:3: the switch "leaf1" is already on line 2`},
		{" Nodes=login", "", `:3: the switch "leaf2" has neither Nodes nor Switches`},
		{"Nodes=login", "Nodes=a Nodes=b", `:3: "Nodes=b" repeats a key`},
		{"Nodes=login", `Nodes=login,\`, ":3: the file is cut short"},
		{"Nodes=login", "Nodes=a/b", `:3: "a/b" is no name for a host`},
		{"leaf[1-2]", "leaf[1-3]", ":1: there is no line with SwitchName=leaf3"},
		{"leaf[1-2]", "top", `:1: the switch "top" is its own child`},
		{"n[08-09],login", "n[08-", "a [ has no ]"},
		{"n[08-09]", "n[1-999999999]", "it has more than 65536 names"},
		{"n[08-09]", "n[1-648]", ":2: this list has 649 names, and a switch has at most 254 ports"},
		{"n[08-09]", "n[1-253]", `the switch "leaf1" has more than the 254 cables`},
		{slurmSample, manySwitches.String(), ":196: from here on, the fabric needs more than"},
	})
}

func FuzzSlurm(f *testing.F) {
	f.Add([]byte(slurmSample))
	f.Add([]byte("switchname=a Level=1 \\\nNodes=\"a b\" Switches=b # c\nSwitchName=b Nodes=r[1-2]n[1,3]"))
	f.Fuzz(checkWholeOrRefused)
}
