package fault

import "testing"

func TestCommand(t *testing.T) {
	for text, want := range map[string]string{
		"do=Link  Down,place=a/1,after=1s":                     "link down a/1",
		"do=link impair,place=a,width=1x,loss=1%":              "link impair a --loss 1% --width 1x",
		"do=link impair,place=a,rate=1 Gb/s":                   "link impair a --rate '1 Gb/s'",
		"do=link impair,place=a":                               "link impair a --clear",
		"do=link impair,place=-a":                              "link impair --clear -- -a",
		"do=switch down,place=Bob's $witch":                    `switch down 'Bob'\''s $witch'`,
		"do=hca disable,place=n[1-2]":                          "hca disable 'n[1-2]'",
		"do=fail,what=IBV_reg_mr,nth=2,place=a":                "fail reg_mr --nth 2 --on a",
		"do=fail,what=Nothing,place=":                          "fail --clear",
		"do=counter set,place=a,counter=link_downed,value=max": "counter set a link_downed max",
	} {
		f, err := Parse(settings(text))
		if got := f.Settings.Command(); err != nil || got != "verbena "+want {
			t.Errorf("%s gives %q, %v; want %q", text, got, err, want)
		}
	}
}
