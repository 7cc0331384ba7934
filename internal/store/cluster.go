package store

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/colinmarc/hdfs/v2"
)

const (
	// patience is how many timeouts a call may take in all: one for a namenode
	// that hangs, and the rest for a restart or a failover.
	patience = 3
	maxIdle  = 4
	// maxAge retires idle sessions, each of which keeps its first key for wire encryption.
	maxAge = 10 * time.Minute
)

// A cluster is one HDFS, and the sessions that are open to it.
type cluster struct {
	root     string // hdfs://HOST
	options  hdfs.ClientOptions
	timeout  time.Duration
	replicas int // 0 is the server's default
	umask    fs.FileMode

	mu      sync.Mutex
	idle    []*session
	turn    int  // moves on after a failure, or a namenode that hangs would always be first
	reached bool // it has answered, so the location is not just wrong
}

// A final error is one that trying again cannot mend.
type final struct{ error }

func (f final) Unwrap() error { return f.error }

// take returns a session, for put or drop.
func (c *cluster) take() (*session, error) {
	c.mu.Lock()
	for len(c.idle) > 0 {
		s := c.idle[len(c.idle)-1]
		if c.idle = c.idle[:len(c.idle)-1]; time.Since(s.born) < maxAge {
			c.mu.Unlock()
			return s, nil
		}
		s.close()
	}
	s, reached := &session{timeout: c.timeout, born: time.Now(), turn: c.turn}, c.reached
	c.mu.Unlock()
	if err := c.connect(s); err != nil {
		c.drop(s)
		// At first contact, only a failover that is under way is worth a wait.
		if !reached && (!s.dialled || len(c.options.Addresses) == 1 || refusesLogin(err)) {
			return nil, final{c.advise(s, err)}
		}
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.reached = true
	return s, nil
}

func (c *cluster) connect(s *session) (err error) {
	o := c.options
	first := s.turn % len(o.Addresses)
	o.Addresses = slices.Concat(o.Addresses[first:], o.Addresses[:first])
	o.NamenodeDialFunc, o.DatanodeDialFunc = s.dial, s.dial
	if o.KerberosClient != nil {
		if s.kerberos, err = login(); err != nil {
			return loginError(err.Error())
		}
		o.KerberosClient = s.kerberos
	}
	if s.Client, err = hdfs.NewClient(o); err == nil {
		s.defaults, err = s.ServerDefaults()
	}
	return err
}

// A loginError keeps only its cause's text, as a missing keytab must not pass for a missing file on HDFS.
type loginError string

func (e loginError) Error() string { return "Kerberos: " + string(e) }

// refusesLogin goes by the text, which is all that the library keeps of a handshake's error.
func refusesLogin(err error) bool {
	return strings.Contains(err.Error(), "SASL handshake") || strings.Contains(err.Error(), "unexpected sequence number")
}

// advise words an error of the first contact.
func (c *cluster) advise(s *session, err error) error {
	_, unknown := errors.AsType[*net.DNSError](s.failure)
	_, login := errors.AsType[loginError](err)
	switch {
	case login:
		return err
	case !s.dialled && unknown:
		return fmt.Errorf("it is no known host, and no nameservice in the files of HADOOP_CONF_DIR: %w", s.failure)
	case !s.dialled && s.failure != nil:
		return fmt.Errorf("no namenode answers: %w", s.failure)
	case refusesLogin(err) && c.options.KerberosClient == nil:
		return errors.New("the namenode refuses a client without Kerberos: set HADOOP_CONF_DIR to the cluster's config files, and " + loginAdvice)
	case refusesLogin(err):
		return fmt.Errorf("the namenode does not accept the Kerberos login; check HADOOP_CONF_DIR and the clocks: %w", err)
	case strings.Contains(err.Error(), "StandbyException"):
		return errors.New("the namenode is a standby: name the nameservice in its place, and set HADOOP_CONF_DIR")
	case c.options.KerberosClient == nil: // a namenode may hang up before its refusal is read
		return fmt.Errorf("what answers is no namenode's RPC port, which is often 8020 or 9000, or it refuses a client without Kerberos, which needs HADOOP_CONF_DIR: %w", err)
	}
	return fmt.Errorf("what answers is no namenode's RPC port, which is often 8020 or 9000: %w", err)
}

func (c *cluster) put(s *session) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.idle) < maxIdle {
		c.idle = append(c.idle, s)
	} else {
		s.close()
	}
}

// drop closes a session that has failed, and the idle ones, which would fail alike.
func (c *cluster) drop(s *session) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, s := range append(c.idle, s) {
		s.close()
	}
	c.idle, c.turn = nil, s.turn+1
}

// hold calls try with sessions until it works or fails for good, and if it works returns that session.
func (c *cluster) hold(op, name string, try func(*session) error) (s *session, err error) {
	err = c.retry(op, name, func() (err error) {
		if s, err = c.take(); err != nil {
			return err
		}
		if err = try(s); transient(err) {
			c.drop(s)
		} else if err != nil {
			c.put(s)
		}
		return err
	})
	return s, err
}

// do is hold for a call that leaves nothing open.
func (c *cluster) do(op, name string, try func(*session) error) error {
	s, err := c.hold(op, name, try)
	if err == nil {
		c.put(s)
	}
	return err
}

// retry calls try until it works, fails for good, or has used up the patience.
func (c *cluster) retry(op, name string, try func() error) (err error) {
	start, warned := time.Now(), false
	over := poll(patience*c.timeout, func() bool {
		if err = try(); transient(err) && !warned && time.Since(start) > 2*time.Second {
			slog.Warn("waiting for HDFS", "error", c.explain(op, name, err))
			warned = true
		}
		return !transient(err)
	})
	if !over {
		err = fmt.Errorf("HDFS has been failing for %s: %w", patience*c.timeout, plain(err))
	}
	return c.explain(op, name, err)
}

// poll calls done, at first eagerly, until it returns true or the time is up.
func poll(limit time.Duration, done func() bool) bool {
	for start := time.Now(); !done(); time.Sleep(min(max(time.Since(start)/4, 2*time.Millisecond), time.Second)) {
		if time.Since(start) > limit {
			return false
		}
	}
	return true
}

// transient reports whether err may pass: it is no answer from the namenode, or an answer of "not now".
func transient(err error) bool {
	if remote, ok := errors.AsType[hdfsError](err); ok {
		_, class, _ := strings.Cut(remote.Exception(), "org.apache.hadoop.")
		return class == "ipc.RetriableException" || class == "hdfs.server.namenode.SafeModeException"
	}
	_, isFinal := errors.AsType[final](err)
	answers := []error{fs.ErrNotExist, fs.ErrExist, fs.ErrPermission, fs.ErrInvalid, syscall.ENOTEMPTY}
	return err != nil && !isFinal && !slices.Contains(answers, cause(err))
}

type hdfsError interface {
	error
	hdfs.Error
}

// plain words the library's error as package os would, or else as the server did.
func plain(err error) error {
	switch err := cause(err).(type) { //nolint:errorlint // one that is wrapped has its words
	case final:
		return plain(err.error)
	case hdfsError:
		switch {
		case strings.HasSuffix(err.Exception(), ".AccessControlException"):
			return fs.ErrPermission
		case strings.HasSuffix(err.Exception(), ".FileNotFoundException"):
			return fs.ErrNotExist
		}
		line, _, _ := strings.Cut(err.Message(), "\n") // a stack trace follows
		return errors.New(line)
	default:
		return err
	}
}

// explain gives an error the file's full location.
func (c *cluster) explain(op, name string, err error) error {
	if err == nil {
		return nil
	}
	if err = plain(err); errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = errors.New(err.Error() + " (the server hung up)") // which must not pass for the file's end
	}
	return &fs.PathError{Op: op, Path: c.root + name, Err: err}
}
