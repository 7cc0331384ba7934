//go:build linux

// Package lab makes network namespaces with no way out, and traffic within them,
// for tests and benchmarks. They have no names, so they end with the process.
package lab

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// A Host is a network namespace.
type Host struct{ namespace *os.File }

const current = "/proc/thread-self/ns/net"

// NewHost returns a namespace with loopback alone. Its interfaces will say nothing unasked.
func NewHost() (*Host, error) {
	h := &Host{}
	err := visit(func() error { return unix.Unshare(unix.CLONE_NEWNET) }, func() (err error) {
		h.namespace, err = os.Open(current)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("cannot make a network namespace, which takes root: %w", err)
	}
	if err := h.Set("ipv6/conf/default/disable_ipv6", "1"); err != nil {
		return nil, err
	}
	return h, h.IP("link set lo up")
}

// visit calls do on a thread that is away in another namespace.
func visit(leave, do func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	home, err := os.Open(current)
	if err != nil {
		return err
	}
	defer home.Close()
	if err := leave(); err != nil {
		return err
	}
	defer func() {
		if err := unix.Setns(int(home.Fd()), unix.CLONE_NEWNET); err != nil {
			panic(err) // no other goroutine may get this thread
		}
	}()
	return do()
}

// Do calls do in the namespace. Sockets and processes that it makes stay there; goroutines do not.
func (h *Host) Do(do func() error) error {
	return visit(func() error { return unix.Setns(int(h.namespace.Fd()), unix.CLONE_NEWNET) }, do)
}

// Start starts a program in the namespace. It is killed if this process dies.
func (h *Host) Start(cmd *exec.Cmd) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
	return h.Do(cmd.Start)
}

// Run returns a program's output.
func (h *Host) Run(cmd *exec.Cmd) (string, error) {
	var out strings.Builder
	cmd.Stdout, cmd.Stderr = &out, &out
	err := h.Start(cmd)
	if err == nil {
		err = cmd.Wait()
	}
	if err != nil {
		err = fmt.Errorf("%s: %w: %s", cmd.Args[0], err, strings.TrimSpace(out.String()))
	}
	return out.String(), err
}

// IP runs commands of iproute2's ip.
func (h *Host) IP(commands ...string) error {
	cmd := exec.Command("ip", "-batch", "-")
	cmd.Stdin = strings.NewReader(strings.Join(commands, "\n") + "\n")
	_, err := h.Run(cmd)
	return err
}

// Set changes a setting under /proc/sys/net.
func (h *Host) Set(name, value string) error {
	return h.Do(func() error { return os.WriteFile("/proc/sys/net/"+name, []byte(value), 0) })
}

// Join makes a veth pair between two hosts, and brings it up.
func (h *Host) Join(name string, peer *Host, peerName string) error {
	err := h.IP(fmt.Sprintf("link add %s type veth peer name %s netns /proc/%d/fd/%d", name, peerName, os.Getpid(), peer.namespace.Fd()), "link set "+name+" up")
	if err != nil {
		return err
	}
	return peer.IP("link set " + peerName + " up")
}

// Close lets the namespace go, once its processes and sockets have.
func (h *Host) Close() { _ = h.namespace.Close() }
