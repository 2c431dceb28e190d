//go:build linux

package ssh

import (
	"reflect"
	"strings"
	"testing"
)

// words splits a command line at its spaces. An underscore stands for a space within an argument.
func words(line string) (args []string) {
	for word := range strings.FieldsSeq(line) {
		args = append(args, strings.ReplaceAll(word, "_", " "))
	}
	return args
}

func TestParse(t *testing.T) {
	for line, want := range map[string]Request{
		"h ls -l a_b":                {command: "ls -l a b"},
		"-4xnlme -i key h -q -- -v":  {user: "me", noInput: true, quiet: true, command: "-v"},
		"-- h -n":                    {command: "-n"},
		"a@b@h":                      {user: "a@b"},
		"-l first second@h -l third": {user: "first"},
		"ssh://a%40b;x=y@h:22/":      {user: "a@b"},
		"ssh://[fd00::1]":            {Host: "fd00::1"},
		"-o HostName=h alias":        {},
		`-o user_=_"me" h`:           {user: "me"},
		"-t h":                       {terminal: terminalIfCallerHasOne},
		"-ttt h":                     {terminal: terminalAlways},
		"-tt -T h":                   {terminal: terminalNever},
		"-t -oRequestTTY=no h":       {terminal: terminalIfCallerHasOne},
		"-oRemoteCommand=a_'b' h":    {command: "a 'b'"},
		`-oSetEnv=A=1_B="2_3" h`:     {env: []string{"A=1", "B=2 3"}},
		"-oStdinNull=yes -f h x":     {noInput: true, background: true, command: "x"},
		"-s h sftp":                  {subsystem: true, command: "sftp"},
		"-p 22 -p 23 -J none h":      {},
		"-p2222 h":                   {NeedsRealSSH: true},
		"-oProxyCommand=nc_%h h":     {NeedsRealSSH: true},
		"-G h":                       {NeedsRealSSH: true},
	} {
		got, err := Parse(words(line))
		if err != nil {
			t.Errorf("%s: %v", line, err)
			continue
		}
		if want.Host == "" {
			want.Host = "h"
		}
		got.given = nil
		if !reflect.DeepEqual(*got, want) || got.Check() != nil {
			t.Errorf("%s: got %+v and %v, want %+v", line, *got, got.Check(), want)
		}
	}
}

func TestRefusals(t *testing.T) {
	for line, want := range map[string]string{
		"":                                      "no destination",
		"-Z h":                                  `no option "-Z"`,
		"h -l":                                  "-l needs a value",
		"me@":                                   "has no host",
		"ssh://h/path":                          "not of the form",
		"-p 65536 h":                            "not a port",
		"-o User h":                             "KEYWORD=VALUE",
		"-o User= h":                            "needs a value",
		"-o RequestTTY=maybe h":                 "yes, no, force or auto",
		"-o SetEnv=A h":                         "NAME=VALUE",
		"-o RemoteCommand=a h b":                "both a command and",
		"-R 1:a:2 h":                            "-R does not work for h",
		"-o LocalForward=1_a:2 h":               "LocalForward does not work",
		"-O check -o ClearAllForwardings=yes h": "-O does not work",
		"-D 1 -o ClearAllForwardings=yes h":     "",
		"-N h":                                  "-N does not work",
		"-s h netconf":                          "the only one is sftp",
		"-f h":                                  "-f needs a command",
	} {
		r, err := Parse(words(line))
		if err == nil {
			err = r.Check()
		}
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", line, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(`-ttl me -oSetEnv=A="b_c" ssh://u@[::1]:22 -- ls`)
	f.Fuzz(func(t *testing.T, line string) {
		r, err := Parse(words(line))
		if err == nil && r.Check() == nil && r.Host == "" && !r.NeedsRealSSH {
			t.Error("the request leads nowhere")
		}
	})
}
