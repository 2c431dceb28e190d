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

// manualPages returns the paths of the README and of the pages in docs.
func manualPages() []string {
	return append(must(filepath.Glob("../docs/*.md")), "../README.md")
}

// codeBlock is a fenced block of Markdown.
type codeBlock struct {
	language string
	text     string
}

// codeBlocks returns the fenced blocks of a page, in order.
func codeBlocks(path string) []codeBlock {
	fenced := regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$")
	var blocks []codeBlock
	for _, match := range fenced.FindAllStringSubmatch(readFile(path), -1) {
		blocks = append(blocks, codeBlock{language: match[1], text: match[2]})
	}
	return blocks
}

// commandBlocks returns a page's blocks of shell commands. Where they name a program in the
// current directory, they get the one that the tests have built.
func commandBlocks(path string) []string {
	var scripts []string
	for _, block := range codeBlocks(path) {
		if block.language == "sh" {
			scripts = append(scripts, strings.ReplaceAll(block.text, "./", binDir+"/"))
		}
	}
	return scripts
}

// commandsFromManual returns the first block of commands on a page in docs that contains word.
func commandsFromManual(t *testing.T, page, word string) string {
	t.Helper()
	for _, block := range commandBlocks("../docs/" + page) {
		if strings.Contains(block, word) {
			return block
		}
	}
	t.Fatalf("%s has no block of commands with %q", page, word)
	return ""
}

// runByOtherTests reports whether a block of commands builds Verbena, belongs inside a fabric,
// runs an MPI job, or would use the machine's own network.
func runByOtherTests(block string) bool {
	starts := []string{
		"scripts/demo", "scripts/install", "scripts/package", "scripts/test-arm64",
		"verbena hca", "verbena partition", "verbena on node2 -- rping",
		"verbena on node2 -- dtest", "verbena on node2 -- ucx_perftest",
		"verbena run --hosts 4 -- mpirun", "verbena run --netns --hosts 4 -- examples/slurm",
	}
	return strings.Contains(block, "--interface") || slices.ContainsFunc(starts, func(start string) bool {
		return strings.HasPrefix(block, start)
	})
}

// linkExamples returns a command that makes a copy of the examples appear in the current
// directory. The checkout itself may be out of reach for the tests' user.
func linkExamples(t *testing.T) string {
	t.Helper()
	return "ln -s " + shareDir(t, "../examples") + " examples\n"
}

func TestTheManualsCommandsRun(t *testing.T) {
	setUp := linkExamples(t)
	for _, page := range manualPages() {
		for _, block := range slices.DeleteFunc(commandBlocks(page), runByOtherTests) {
			t.Run(filepath.Base(page), func(t *testing.T) {
				runWithLastingFabrics(t, timeout, setUp+block)
			})
		}
	}
}

// anchors returns the names by which links can refer to the headings of a page.
func anchors(markdown string) []string {
	heading := regexp.MustCompile(`(?m)^#+ (.*)$`)
	punctuation := regexp.MustCompile(`[^\w -]`)
	var names []string
	for _, match := range heading.FindAllStringSubmatch(markdown, -1) {
		words := punctuation.ReplaceAllString(strings.ToLower(match[1]), "")
		names = append(names, strings.ReplaceAll(words, " ", "-"))
	}
	return names
}

func TestTheManualsLinksLeadSomewhere(t *testing.T) {
	localLink := regexp.MustCompile(`(?:\]\(|src=")([^)#:"]*)(?:#([^)]*))?[)"]`)
	for _, page := range manualPages() {
		for _, match := range localLink.FindAllStringSubmatch(readFile(page), -1) {
			link, file, anchor := match[0], match[1], match[2]
			target := page
			if file != "" {
				target = filepath.Join(filepath.Dir(page), file)
			}
			text, err := os.ReadFile(target)
			if err != nil {
				t.Errorf("%s: %s: %v", page, link, err)
			} else if anchor != "" && !slices.Contains(anchors(string(text)), anchor) {
				t.Errorf("%s: %s names no heading", page, link)
			}
		}
	}
}
