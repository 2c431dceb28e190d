//go:build linux

// Release installs Verbena below a directory, or builds a tarball and a Debian package
// there for one architecture. scripts/install and scripts/package run it.
package main

import (
	"bytes"
	"cmp"
	"debug/buildinfo"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/spf13/cobra/doc"

	"github.com/verbena-ib/verbena/internal/cli"
	"github.com/verbena-ib/verbena/internal/linux/preload"
)

const control = `Package: verbena
Version: %s
Architecture: %s
Maintainer: %s
Section: net
Priority: optional
Depends: libc6 (>= 2.34), ibverbs-providers
Recommends: ibverbs-utils, infiniband-diags, perftest
Description: InfiniBand or RoCE fabric in user space
 Runs stock RDMA programs on many hosts and adapters, with no hardware,
 no kernel module and no root.
`

// compilers has the C compiler for each architecture.
var compilers = map[string]string{"amd64": "x86_64-linux-gnu-gcc", "arm64": "aarch64-linux-gnu-gcc"}

func main() {
	log.SetFlags(0)
	switch args := os.Args[1:]; {
	case len(args) == 2 && args[0] == "install":
		prefix := args[1]
		if err := install(prefix, runtime.GOARCH, "cc"); err != nil {
			log.Fatal(err)
		}
		fmt.Println(filepath.Join(prefix, "bin/verbena"))
	case len(args) == 3 && args[0] == "package" && compilers[args[2]] != "":
		out, arch := args[1], args[2]
		if err := release(out, arch, compilers[arch]); err != nil {
			log.Fatalf("%s: %v", arch, err)
		}
	default:
		log.Fatal("usage: release install DIRECTORY, or release package DIRECTORY amd64|arm64")
	}
}

func run(argv ...string) error {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Stderr = os.Stderr
	return cmd.Run()
}

func write(path string, data []byte) error {
	return errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, data, 0o644))
}

// install builds the binary, the preloaded library and the manual below a prefix.
func install(prefix, arch, cc string) error {
	if err := os.MkdirAll(prefix+"/bin", 0o755); err != nil {
		return err
	}
	err := run("env", "CGO_ENABLED=0", "GOARCH="+arch,
		"go", "build", "-buildvcs=auto", "-ldflags=-s", "-trimpath", "-o", prefix+"/bin/verbena", "./cmd/verbena")
	if err != nil {
		return err
	}
	if err := preload.Install(prefix, arch, cc); err != nil {
		return err
	}
	return addManual(prefix + "/share")
}

// release builds one architecture's tarball and Debian package in a directory.
func release(out, arch, cc string) error {
	root, err := os.MkdirTemp("", "release-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(root)
	prefix := root + "/usr"
	if err := os.MkdirAll(out, 0o755); err != nil {
		return err
	}
	if err := install(prefix, arch, cc); err != nil {
		return err
	}
	if err := run("chmod", "-R", "u=rwX,go=rX", root); err != nil {
		return err
	}
	info, err := buildinfo.ReadFile(prefix + "/bin/verbena")
	if err != nil {
		return err
	}
	version := debianVersion(info.Main.Version)
	name := fmt.Sprintf("%s/verbena_%s_%s", out, version, arch)
	fmt.Printf("%s.tar.gz\n%[1]s.deb\n", name)
	err = run("tar", "-czf", name+".tar.gz", "--owner=0", "--group=0", "--transform=s/^usr/verbena/", "-C", root, "usr")
	if err != nil {
		return err
	}
	return buildDeb(root, name+".deb", version, arch)
}

// debianVersion turns a module's version into one that dpkg sorts in the same order.
func debianVersion(module string) string {
	return strings.NewReplacer("(devel)", "0~devel", "-", "~").Replace(strings.TrimPrefix(module, "v"))
}

func buildDeb(root, path, version, arch string) error {
	maintainer := cmp.Or(os.Getenv("DEBEMAIL"), "Verbena")
	if err := write(root+"/DEBIAN/control", fmt.Appendf(nil, control, version, arch, maintainer)); err != nil {
		return err
	}
	if err := os.Chmod(root+"/DEBIAN", 0o755); err != nil {
		return err
	}
	return run("dpkg-deb", "--root-owner-group", "-Zgzip", "--build", root, path)
}

// addManual adds the completions, the man pages and the docs.
func addManual(share string) error {
	root := cli.Command()
	root.DisableAutoGenTag = true
	man := share + "/man/man1"
	docs := share + "/doc/verbena"
	var bash, zsh, fish bytes.Buffer
	err := errors.Join(
		root.GenBashCompletionV2(&bash, true),
		root.GenZshCompletion(&zsh),
		root.GenFishCompletion(&fish, true),
		os.MkdirAll(man, 0o755),
		os.MkdirAll(docs, 0o755),
	)
	if err != nil {
		return err
	}
	return errors.Join(
		write(share+"/bash-completion/completions/verbena", bash.Bytes()),
		write(share+"/zsh/vendor-completions/_verbena", zsh.Bytes()),
		write(share+"/fish/vendor_completions.d/verbena.fish", fish.Bytes()),
		doc.GenManTree(root, &doc.GenManHeader{Section: "1", Source: "Verbena"}, man),
		run("cp", "-r", "README.md", "docs", "examples", "LICENSE", docs),
		run("cp", "LICENSE", docs+"/copyright"),
	)
}
