//go:build linux

package test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func readFile(path string) string { return string(must(os.ReadFile(path))) }

func manualPages() []string { return append(must(filepath.Glob("../docs/*.md")), "../README.md") }

// commandBlocks returns a page's blocks of commands.
func commandBlocks(path string) (all []string) {
	for _, part := range strings.Split(readFile(path), "```sh\n")[1:] {
		block, _, _ := strings.Cut(part, "```")
		all = append(all, strings.ReplaceAll(block, "./", binDir+"/"))
	}
	return all
}

// commandsFromManual returns the first block of commands, on a page of the manual, that has a word.
func commandsFromManual(t *testing.T, page, word string) string {
	t.Helper()
	all := commandBlocks("../docs/" + page)
	i := slices.IndexFunc(all, func(block string) bool { return strings.Contains(block, word) })
	if i < 0 {
		t.Fatalf("%s has no recipe for %s", page, word)
	}
	return all[i]
}

// Other tests run the blocks that belong inside a fabric, and those that build Verbena.
func TestTheManualsCommandsRun(t *testing.T) {
	elsewhere := regexp.MustCompile(`^(scripts/(demo|install|package)|verbena (hca|partition|on node2 -- (rping|dtest))|export UCX_TLS)`)
	examples := filepath.Join(binDir, "examples")
	if err := os.CopyFS(examples, os.DirFS("../examples")); err != nil {
		t.Fatal(err)
	}
	for _, page := range manualPages() {
		for _, block := range slices.DeleteFunc(commandBlocks(page), elsewhere.MatchString) {
			t.Run(filepath.Base(page), func(t *testing.T) {
				runWithLastingFabrics(t, timeout, "ln -s "+examples+" .\n"+strings.ReplaceAll(block, "bin/verbena", "verbena"))
			})
		}
	}
}

func TestTheManualsLinksLeadSomewhere(t *testing.T) {
	for _, page := range manualPages() {
		for _, link := range regexp.MustCompile(`\]\(([^)#:]*)(?:#([^)]*))?\)`).FindAllStringSubmatch(readFile(page), -1) {
			path := map[bool]string{true: page, false: filepath.Join(filepath.Dir(page), link[1])}[link[1] == ""]
			text, err := os.ReadFile(path)
			if heading := regexp.MustCompile(`(?im)^#+ ` + strings.ReplaceAll(link[2], "-", ".") + `$`); err != nil || link[2] != "" && !heading.Match(text) {
				t.Errorf("%s: %s", page, link[0])
			}
		}
	}
}
