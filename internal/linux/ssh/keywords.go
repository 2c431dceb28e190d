//go:build linux

package ssh

// This file has the keywords of ssh_config(5), as -o gives them.

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// setLine applies "KEYWORD=VALUE" or "KEYWORD VALUE".
func (r *Request) setLine(line string) error {
	const spaces = " \t"
	line = strings.Trim(line, spaces)
	end := strings.IndexAny(line, spaces+"=")
	if end <= 0 {
		return fmt.Errorf("-o needs KEYWORD=VALUE, not %q", line)
	}
	keyword := line[:end]
	value := strings.TrimPrefix(strings.TrimLeft(line[end:], spaces), "=")
	value = strings.TrimLeft(value, spaces)
	switch {
	case value == "":
		return fmt.Errorf("-o %s needs a value", keyword)
	case strings.EqualFold(keyword, "RemoteCommand") || strings.EqualFold(keyword, "SetEnv"):
		return r.set(keyword, value)
	}
	return r.set(keyword, strings.Join(splitWords(value), " "))
}

// splitWords splits a value at the spaces that are outside quotes, and removes the quotes.
func splitWords(value string) (words []string) {
	const quoted = `"([^"]*)"|'([^']*)'`
	quotes := regexp.MustCompile(quoted)
	for _, word := range regexp.MustCompile(`(?:`+quoted+`|\S)+`).FindAllString(value, -1) {
		words = append(words, quotes.ReplaceAllString(word, "$1$2"))
	}
	return words
}

// set gives a keyword a value, unless it has one. Those that it leaves out are about the connection.
func (r *Request) set(keyword, value string) (err error) {
	name := strings.ToLower(keyword)
	if r.given[name] {
		return nil
	}
	r.given[name] = true
	isNone := strings.EqualFold(value, "none")
	switch name {
	case "user":
		r.user = value
	case "hostname":
		r.Host = value
	case "port":
		return r.setPort(value)
	case "proxyjump", "proxycommand":
		r.NeedsRealSSH = r.NeedsRealSSH || !isNone
	case "remotecommand":
		if !isNone {
			r.command = value
		}
	case "loglevel":
		r.quiet = r.quiet || strings.EqualFold(value, "quiet")
	case "localforward", "remoteforward", "dynamicforward":
		r.forwardings = append(r.forwardings, keyword)
	case "tunnel":
		if !strings.EqualFold(value, "no") {
			r.forwardings = append(r.forwardings, keyword)
		}
	case "clearallforwardings":
		err = enableIf(value, &r.clearsForwardings)
	case "stdinnull":
		err = enableIf(value, &r.noInput)
	case "forkafterauthentication":
		err = enableIf(value, &r.background)
	case "requesttty":
		r.terminal, err = parseTerminalMode(value)
	case "sessiontype":
		err = r.setSessionType(value)
	case "setenv":
		err = r.setEnv(value)
	}
	if err != nil {
		return fmt.Errorf("%s cannot be %q: %w", keyword, value, err)
	}
	return nil
}

// enableIf sets a flag if a value is yes.
func enableIf(value string, flag *bool) error {
	switch strings.ToLower(value) {
	case "yes", "true":
		*flag = true
	case "no", "false":
	default:
		return errors.New("it is yes or no")
	}
	return nil
}

func parseTerminalMode(value string) (terminalMode, error) {
	switch strings.ToLower(value) {
	case "auto":
		return terminalForLogin, nil
	case "no", "false":
		return terminalNever, nil
	case "yes", "true":
		return terminalIfCallerHasOne, nil
	case "force":
		return terminalAlways, nil
	}
	return 0, errors.New("it is yes, no, force or auto")
}

func (r *Request) setSessionType(value string) error {
	switch strings.ToLower(value) {
	case "none":
		r.unsupported = append(r.unsupported, "SessionType=none")
	case "subsystem":
		r.subsystem = true
	case "default":
	default:
		return errors.New("it is none, subsystem or default")
	}
	return nil
}

func (r *Request) setEnv(value string) error {
	for _, word := range splitWords(value) {
		if strings.IndexByte(word, '=') < 1 {
			return errors.New("it is a list of NAME=VALUE")
		}
		r.env = append(r.env, word)
	}
	return nil
}
