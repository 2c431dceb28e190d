//go:build linux

// Package ssh stands in for OpenSSH's client and server at once, for the hosts of a fabric. It reads
// the client's command line, and starts the session that the server would. There is no connection.
//
// Start reading at [Parse] and [Request.Run]. real.go finds the programs that serve all other
// destinations. Nothing here needs the fabric's Loop.
package ssh

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"
)

// StatusFailed is ssh's exit status for a failure of its own, and for a command that a signal ended.
const StatusFailed = 255

// Request is what a command line of ssh asks for.
type Request struct {
	// Host is the destination's name or address.
	Host string
	// NeedsRealSSH is set for a request that is not about a session, or that says how to reach its
	// server: at a port other than 22, or through a proxy.
	NeedsRealSSH bool
	// OnStart, if set, is called once the session has been started, unless that is in the background.
	OnStart func()

	user        string
	command     string // for the shell, or the name of a subsystem
	subsystem   bool
	terminal    terminalMode
	noInput     bool
	background  bool
	quiet       bool
	env         []string
	unsupported []string // options that cannot be honoured, as the user gave them
	forwardings []string // likewise, unless ClearAllForwardings drops them

	// given has the keywords that have a value. As in ssh, the first one holds.
	given             map[string]bool
	clearsForwardings bool
}

// terminalMode says when a session gets a terminal. It is RequestTTY.
type terminalMode int

const (
	terminalForLogin terminalMode = iota // if the caller has one, and there is no command
	terminalNever
	terminalIfCallerHasOne
	terminalAlways
)

// These are the letters of OpenSSH 10's options.
const (
	plainOptions     = "1246AaCfGgKkMNnqsTtVvXxYy"
	optionsWithValue = "BbcDEeFIiJLlmOoPpQRSWw"
)

// Parse reads the arguments of ssh. Options may come before and after the destination.
func Parse(args []string) (*Request, error) {
	r := &Request{given: map[string]bool{}}
	args, terminated, err := r.parseOptions(args)
	switch {
	case err != nil:
		return nil, err
	case len(args) == 0 && r.NeedsRealSSH:
		return r, nil
	case len(args) == 0:
		return nil, errors.New("there is no destination; use ssh [OPTION...] HOST [COMMAND...]")
	}
	if err := r.parseDestination(args[0]); err != nil {
		return nil, err
	}
	args = args[1:]
	if !terminated {
		args, _, err = r.parseOptions(args)
	}
	switch {
	case err != nil:
		return nil, err
	case len(args) > 0 && r.command != "":
		return nil, errors.New("there is both a command and a RemoteCommand")
	case len(args) > 0:
		r.command = strings.Join(args, " ")
	}
	return r, nil
}

// parseOptions takes options from the start of args, as getopt does. terminated says that "--" ended them.
func (r *Request) parseOptions(args []string) (rest []string, terminated bool, err error) {
	for len(args) > 0 && len(args[0]) > 1 && args[0][0] == '-' {
		if args[0] == "--" {
			return args[1:], true, nil
		}
		args, err = r.parseLetters(args[0][1:], args[1:])
		if err != nil {
			return nil, false, err
		}
	}
	return args, false, nil
}

// parseLetters applies the options of one argument, the last of which may take the next as its value.
func (r *Request) parseLetters(letters string, next []string) (rest []string, _ error) {
	for i, letter := range letters {
		switch {
		case strings.ContainsRune(plainOptions, letter):
			r.applyPlain(letter)
		case !strings.ContainsRune(optionsWithValue, letter):
			return nil, fmt.Errorf("there is no option %q", "-"+string(letter))
		case i+1 < len(letters):
			return next, r.applyWithValue(letter, letters[i+1:])
		case len(next) == 0:
			return nil, fmt.Errorf("-%c needs a value", letter)
		default:
			return next[1:], r.applyWithValue(letter, next[0])
		}
	}
	return next, nil
}

// applyPlain applies an option that has no value. Those that it leaves out are about the connection,
// or forward what the environment brings along anyway.
func (r *Request) applyPlain(letter rune) {
	switch letter {
	case 'f':
		r.background = true
	case 'n':
		r.noInput = true
	case 'q':
		r.quiet = true
	case 's':
		r.subsystem = true
	case 'T':
		r.given["requesttty"] = true
		r.terminal = terminalNever
	case 't':
		r.given["requesttty"] = true
		r.terminal = min(max(r.terminal+1, terminalIfCallerHasOne), terminalAlways)
	case 'N':
		r.unsupported = append(r.unsupported, "-N")
	case 'G', 'V':
		r.NeedsRealSSH = true
	}
}

// applyWithValue applies an option that has a value. Those that it leaves out are about the connection.
func (r *Request) applyWithValue(letter rune, value string) error {
	switch letter {
	case 'l':
		return r.set("User", value)
	case 'p':
		return r.set("Port", value)
	case 'J':
		return r.set("ProxyJump", value)
	case 'o':
		return r.setLine(value)
	case 'D', 'L', 'R', 'w':
		r.forwardings = append(r.forwardings, "-"+string(letter))
	case 'O', 'W':
		r.unsupported = append(r.unsupported, "-"+string(letter))
	case 'Q':
		r.NeedsRealSSH = true
	}
	return nil
}

// parseDestination reads [USER@]HOST or ssh://[USER@]HOST[:PORT].
func (r *Request) parseDestination(text string) error {
	var user, port string
	host := text
	if strings.HasPrefix(text, "ssh://") {
		u, err := url.Parse(text)
		if err != nil || strings.Trim(u.Path, "/") != "" {
			return fmt.Errorf("%q is not of the form ssh://[USER@]HOST[:PORT]", text)
		}
		user, _, _ = strings.Cut(u.User.Username(), ";") // parameters may follow
		host = u.Hostname()
		port = u.Port()
	} else if at := strings.LastIndexByte(text, '@'); at >= 0 {
		user = text[:at]
		host = text[at+1:]
	}
	if host == "" {
		return fmt.Errorf("the destination %q has no host", text)
	}
	if r.Host == "" { // or else HostName has set it
		r.Host = host
	}
	return errors.Join(r.setUnlessEmpty("User", user), r.setUnlessEmpty("Port", port))
}

func (r *Request) setUnlessEmpty(keyword, value string) error {
	if value == "" {
		return nil
	}
	return r.set(keyword, value)
}

func (r *Request) setPort(text string) error {
	const sshPort = 22
	port, err := strconv.Atoi(text)
	if err != nil {
		port, err = net.LookupPort("tcp", text)
	}
	if err != nil || port < 1 || port > 65535 {
		return fmt.Errorf("%q is not a port", text)
	}
	r.NeedsRealSSH = r.NeedsRealSSH || port != sshPort
	return nil
}

// Check refuses a request that a host of a fabric cannot honour.
func (r *Request) Check() error {
	refused := r.unsupported
	if len(refused) == 0 && !r.clearsForwardings {
		refused = r.forwardings
	}
	switch {
	case len(refused) > 0:
		return fmt.Errorf("%s does not work for %s: a host of the fabric is reached without a connection, "+
			"so there is none to forward, share or keep open", refused[0], r.Host)
	case r.subsystem && r.command != "sftp":
		return fmt.Errorf("there is no subsystem %q; the only one is sftp", r.command)
	case r.background && r.command == "":
		return errors.New("-f needs a command")
	}
	return nil
}
