// Package layers_test checks that the folders are the layers.
package layers_test

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const module = "github.com/verbena-ib/verbena"

// stack lists the folders of internal that have a rank of their own, highest first. Any other
// package there holds values, and lies below them all. The packages outside internal lie above.
func stack() []string {
	return []string{"cli", "view", "service", "backend", "linux", "cluster", "config", "sm", "core", "hw"}
}

// folderOf returns the folder of internal that a package is in, or nothing if it is outside.
func folderOf(pkg string) string {
	rest, isInternal := strings.CutPrefix(pkg, "internal/")
	if !isInternal {
		return ""
	}
	folder, _, _ := strings.Cut(rest, "/")
	return folder
}

// depth grows downwards. Test helpers may use any layer.
func depth(pkg string) int {
	folder := folderOf(pkg)
	if folder == "" || folder == "testing" {
		return -1
	}
	if i := slices.Index(stack(), folder); i >= 0 {
		return i
	}
	return len(stack())
}

// imports returns what each package's files import, for any platform, but not its tests.
func imports(t *testing.T) map[string][]string {
	all := map[string][]string{}
	root := os.DirFS("../../..")
	err := fs.WalkDir(root, ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || path.Ext(name) != ".go" || strings.HasSuffix(name, "_test.go") {
			return err
		}
		text, err := fs.ReadFile(root, name)
		if err != nil {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, text, parser.ImportsOnly)
		if err != nil {
			return err
		}
		for _, spec := range file.Imports {
			imported, _ := strconv.Unquote(spec.Path.Value) // the parser has checked it
			all[path.Dir(name)] = append(all[path.Dir(name)], imported)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return all
}

func TestImportsPointDown(t *testing.T) {
	inUse := map[string]bool{}
	for pkg, paths := range imports(t) {
		inUse[folderOf(pkg)] = true
		for _, imported := range paths {
			rest, isOurs := strings.CutPrefix(imported, module)
			rest = strings.TrimPrefix(rest, "/")
			switch {
			case !isOurs:
			case pkg == "bench" && folderOf(rest) == "testing":
			case folderOf(rest) == "testing" && folderOf(pkg) != "testing":
				t.Errorf("%s imports %s, which is only for tests", pkg, imported)
			case depth(rest) < depth(pkg):
				t.Errorf("%s imports %s, which is above it", pkg, imported)
			}
		}
	}
	for _, folder := range stack() {
		if !inUse[folder] {
			t.Errorf("there is no package in internal/%s", folder)
		}
	}
}

func TestOnlySomeFoldersAreTiedToLinux(t *testing.T) {
	for pkg, paths := range imports(t) {
		mayBe := slices.Contains([]string{"cli", "linux", "testing"}, folderOf(pkg)) ||
			pkg == "internal/backend/native" || pkg == "bench"
		if !mayBe && slices.Contains(paths, "golang.org/x/sys/unix") {
			t.Errorf("%s is tied to Linux", pkg)
		}
	}
}
