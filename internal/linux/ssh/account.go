//go:build linux

package ssh

// This file finds out whose session it is.

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

// account is the user of a session.
type account struct {
	home, shell string
	// These are set only for a user other than the caller.
	name       string
	credential *syscall.Credential
}

// findAccount returns the account with a name or, given none, the caller's. Only root gets another's.
func findAccount(name string) (account, error) {
	if name == "" {
		return ownAccount(), nil
	}
	entry, found := lookUp(name)
	switch {
	case !found || entry.name != name:
		return account{}, fmt.Errorf("there is no user %q", name)
	case int(entry.uid) == os.Geteuid():
		return ownAccount(), nil
	case os.Geteuid() != 0:
		return account{}, fmt.Errorf("permission denied: only root can log in as another user, such as %s", name)
	}
	groups, err := groupsOf(entry)
	if err != nil {
		return account{}, fmt.Errorf("find the groups of %s: %w", name, err)
	}
	return account{
		home:       cmp.Or(entry.home, "/"),
		shell:      usableShell(entry.shell),
		name:       name,
		credential: &syscall.Credential{Uid: entry.uid, Gid: entry.gid, Groups: groups},
	}, nil
}

// ownAccount goes by the caller's HOME and SHELL, where those are set.
func ownAccount() account {
	home := os.Getenv("HOME")
	shell := os.Getenv("SHELL")
	var entry passwdEntry
	if home == "" || shell == "" {
		entry, _ = lookUp(strconv.Itoa(os.Geteuid())) // in a container, a user often has none
	}
	return account{home: cmp.Or(home, entry.home, "/"), shell: usableShell(cmp.Or(shell, entry.shell))}
}

// usableShell gives sh to an account that has no shell, as those that run CI jobs often have not.
func usableShell(shell string) string {
	switch filepath.Base(shell) {
	case ".", "nologin", "false":
		return "/bin/sh"
	}
	return shell
}

// passwdEntry is a line of passwd(5).
type passwdEntry struct {
	name, home, shell string
	uid, gid          uint32
}

// lookUp finds a user by name or id. Package os/user knows no shells. It asks getent about those who
// are not in the file, since a static program cannot use the name service's modules.
func lookUp(key string) (passwdEntry, bool) {
	text, _ := os.ReadFile("/etc/passwd")
	if entry, found := findEntry(string(text), key); found {
		return entry, true
	}
	text, _ = exec.Command("getent", "passwd", "--", key).Output()
	return findEntry(string(text), key)
}

func findEntry(passwd, key string) (passwdEntry, bool) {
	const name, uid, gid, home, shell, count = 0, 2, 3, 5, 6, 7
	for line := range strings.SplitSeq(passwd, "\n") {
		fields := strings.Split(line, ":")
		if len(fields) != count || fields[name] != key && fields[uid] != key {
			continue
		}
		ids, err := parseIDs(fields[uid], fields[gid])
		if err != nil {
			continue
		}
		return passwdEntry{
			name: fields[name], home: fields[home], shell: fields[shell], uid: ids[0], gid: ids[1],
		}, true
	}
	return passwdEntry{}, false
}

func groupsOf(entry passwdEntry) ([]uint32, error) {
	u := user.User{Username: entry.name, Gid: fmt.Sprint(entry.gid)}
	groups, err := u.GroupIds()
	if err != nil {
		return nil, err
	}
	return parseIDs(groups...)
}

func parseIDs(texts ...string) (ids []uint32, _ error) {
	for _, text := range texts {
		id, err := strconv.ParseUint(text, 10, 32)
		if err != nil {
			return nil, err
		}
		ids = append(ids, uint32(id))
	}
	return ids, nil
}
