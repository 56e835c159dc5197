package inject

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"gomodules.xyz/jsonpatch/v2"
)

const (
	loopback = "127.0.0.1"
	// maxLaunches bounds the branches of one script that may each start the server.
	maxLaunches = 8
)

// moveTo returns the patch that makes every launch listen on a loopback port. vLLM obeys the last of a repeated flag,
// so nothing is removed. It reads the result back, and fails unless each launch ends in the new flags.
func (c *command) moveTo(port int) ([]jsonpatch.Operation, bool) {
	flags := []string{flagHost.name, loopback, flagPort.name, strconv.Itoa(port)}
	moved := *c.container
	moved.Command, moved.Args = slices.Clone(moved.Command), slices.Clone(moved.Args)

	var ops []jsonpatch.Operation
	if c.script < 0 {
		field, list, at := locate(&moved.Command, &moved.Args, c.endOfFlags())
		*list = slices.Insert(*list, at, flags...)
		ops = append(ops, add(containerPath(c.index, field), *list))
	} else {
		field, list, at := locate(&moved.Command, &moved.Args, c.script)
		script, ok := c.insertInScript((*list)[at], strings.Join(flags, " "))
		if !ok {
			return nil, false
		}
		(*list)[at] = script
		ops = append(ops, replace(containerPath(c.index, fmt.Sprintf("%s/%d", field, at)), script))
	}

	after := readCommand(c.index, &moved, true)
	ok := len(after.launches) == len(c.launches)
	for _, l := range after.launches {
		host, _ := l.args.value(flagHost)
		ok = ok && host == loopback && l.args.count(flagPort) == port
	}
	return ops, ok
}

// endOfFlags is the index of vLLM's own "--", after which nothing is a flag, or else the end of the words.
func (c *command) endOfFlags() int {
	args := c.launches[0].args
	if at := slices.Index(args, "--"); at >= 0 && len(args) <= len(c.words) {
		return len(c.words) - len(args) + at
	}
	return len(c.words)
}

// locate finds an index of command and args together in one of the two.
func locate(command, args *[]string, index int) (field string, list *[]string, at int) {
	if index < len(*command) || len(*args) == 0 {
		return "command", command, index
	}
	return "args", args, index - len(*command)
}

// insertInScript puts the flags after the last word of each launch, and keeps every other byte.
func (c *command) insertInScript(script, flags string) (string, bool) {
	if len(c.launches) > maxLaunches {
		return "", false
	}
	for _, l := range slices.Backward(c.launches) {
		at, ok := newEnvironment(c.container).sourceOffset(script, l.offset)
		if !ok {
			return "", false
		}
		text := " " + flags
		if l.quoted {
			text = "'" + text + "'"
		}
		script = script[:at] + text + script[at:]
	}
	return script, true
}
