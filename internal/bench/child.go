package bench

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"
)

// A child is a weir that runs beside the benchmark.
type child struct {
	cmd     *exec.Cmd
	stdin   io.WriteCloser
	err     error
	took    chan struct{} // for each partition that it gets; closed when it ends
	reading sync.WaitGroup
	said    string // its last line on stderr
	summary []byte // and on stdout
}

func (r *rig) start(ctx context.Context, args []string, line func([]byte)) *child {
	c := &child{cmd: exec.CommandContext(ctx, r.weir, append(args, "--json")...), took: make(chan struct{}, 1024)}
	c.cmd.Env = append(os.Environ(), "STATE_DIRECTORY="+r.dir)
	c.stdin, _ = c.cmd.StdinPipe() // Start reports what is wrong
	stdout, _ := c.cmd.StdoutPipe()
	stderr, _ := c.cmd.StderrPipe()
	c.err = c.cmd.Start()
	c.reading.Go(func() {
		for lines := bufio.NewScanner(stdout); lines.Scan(); {
			if c.summary = bytes.Clone(lines.Bytes()); line != nil {
				line(c.summary)
			}
		}
	})
	c.reading.Go(func() {
		defer close(c.took)
		for lines := bufio.NewScanner(stderr); lines.Scan(); {
			if c.said = lines.Text(); strings.Contains(c.said, "took a partition") {
				c.took <- struct{}{}
			}
		}
	})
	return c
}

func (c *child) await(partitions int) error {
	for range partitions {
		if _, ok := <-c.took; !ok {
			return cmp.Or(c.wait(), errors.New("a service ended by itself"))
		}
	}
	time.Sleep(time.Second) // for it to connect
	return nil
}

func (c *child) wait() error {
	c.reading.Wait()
	if err := cmp.Or(c.err, c.cmd.Wait()); err != nil {
		return fmt.Errorf("weir %s: %w: %s", c.cmd.Args[1], err, c.said)
	}
	return nil
}

func (c *child) cpu() time.Duration {
	if s := c.cmd.ProcessState; s != nil {
		return s.UserTime() + s.SystemTime()
	}
	return 0
}

// packets is how many it says that it had.
func (c *child) packets() (n int64) {
	var archived struct{ Packets int64 }
	var judged struct{ Packets struct{ Used int64 } }
	_, _ = json.Unmarshal(c.summary, &archived), json.Unmarshal(c.summary, &judged) // one of them fits
	return max(archived.Packets, judged.Packets.Used)
}
