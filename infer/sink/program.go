package sink

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"time"

	"weir/infer/format"
)

const (
	dataError = 65 // EX_DATAERR of sysexits.h
	// After this many failures in a row, another alert shows whether the program or the alert is at fault.
	suspectAfter = 5
)

var secretVariable = regexp.MustCompile(`^WEIR_(\w*(TOKEN|PASSWORD|KEY|SECRET)|SINK)=`)

// A program is run once for each alert, without a shell.
type program struct {
	connectionless
	path     string
	args     []string
	timeout  time.Duration
	failures int
}

func openProgram(name string, s *settings) (route, error) {
	if name == "" {
		return route{}, errors.New("exec: needs a program, as in exec:/usr/local/bin/notify")
	}
	p := &program{args: s.all("arg"), timeout: s.timeout()}
	first, _, spaced := strings.Cut(name, " ")
	r := route{transport: p, kind: "exec", name: "exec:" + name, place: fmt.Sprint(name, p.args), format: s.format(format.JSON)}
	var err error
	if p.path, err = exec.LookPath(name); err != nil && spaced {
		r.name, err = "exec:"+first, errors.New("no shell splits the words; write exec:PROGRAM?arg=ONE&arg=TWO")
	} else if err != nil {
		err = errors.Unwrap(err) // without the name again
	}
	return r, err
}

func (p *program) send(ctx context.Context, batch []*message) error {
	first := batch[0]
	err := p.run(ctx, first)
	if p.failures++; err != nil && p.failures >= suspectAfter {
		next := slices.IndexFunc(batch, func(m *message) bool { return m.ID != first.ID })
		if next > 0 && p.run(ctx, batch[next]) == nil {
			if err = p.run(ctx, first); err != nil && ctx.Err() == nil {
				first.reject(err)
				err = nil
			}
		}
	}
	if err == nil {
		p.failures = 0
	}
	return err
}

func (p *program) run(ctx context.Context, m *message) error {
	ctx, cancel := context.WithTimeout(ctx, p.timeout)
	defer cancel()
	var said opening
	cmd := exec.CommandContext(ctx, p.path, p.args...)
	cmd.Stdin, cmd.Stderr = bytes.NewReader(lines([]*message{m})), &said
	cmd.Env = slices.DeleteFunc(os.Environ(), secretVariable.MatchString)
	cmd.WaitDelay = 100 * time.Millisecond // a child in the background may hold the pipes
	detach(cmd)
	err := cmd.Run()
	switch {
	case cmd.ProcessState != nil && cmd.ProcessState.Success():
		m.fate = delivered
		return nil
	case ctx.Err() != nil:
		return fmt.Errorf("the program was stopped after %v", p.timeout)
	case len(said) > 0:
		err = fmt.Errorf("%w: %s", err, excerpt(string(said)))
	}
	if cmd.ProcessState.ExitCode() == dataError {
		m.reject(err)
		return nil
	}
	return err
}

// An opening keeps the first of what is written to it.
type opening []byte

func (o *opening) Write(p []byte) (int, error) {
	*o = append(*o, p[:min(len(p), 1024-len(*o))]...)
	return len(p), nil
}
