// Package live reads network interfaces as one stream. Three back ends fill rings
// that the kernel shares with the process, and one clock merges and ticks them.
package live

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/cilium/ebpf"

	"weir/capture"
)

// A Backend is a way to get packets from the kernel.
type Backend string

// The back ends. All give the same records.
const (
	AFPacket Backend = "afpacket"
	Pcap     Backend = "pcap"
	XDP      Backend = "xdp"
)

// Backends lists the back ends, the default first.
var Backends = []Backend{AFPacket, Pcap, XDP}

// The reasons for which a packet on an interface is not in the stream.
const (
	KernelDrop = "kernel_drop"
	OwnTraffic = "own_traffic"
	Forwarded  = "forwarded_copy"
)

// The defaults and limits of the options.
const (
	Headers    = 128 // bytes: TCP in IPv6 in VXLAN fits
	MinSnaplen = 64
	Whole      = 256 << 10 // libpcap reads no more of a frame

	HeaderRing, WholeRing = 64 << 20, 256 << 20
	MinRing, MaxRing      = 8 << 20, 1 << 30
)

// Options say what is captured, and how.
type Options struct {
	Interfaces []string
	Backend    Backend // by default AFPacket
	Snaplen    int     // bytes kept of a frame; by default Headers
	Ring       int64   // bytes of kernel buffer for each interface; by default HeaderRing, or WholeRing for more than headers
	// NoPromiscuous leaves the interfaces to filter by their own addresses.
	NoPromiscuous bool
	// Servers are the HOST:PORT that this process writes to. If there are any, this
	// machine's traffic with them, and with the process's other TCP peers, is left out.
	Servers []string
}

func (o *Options) headersOnly() bool { return o.Snaplen <= 2*Headers }

// A ring is a buffer that the kernel fills.
type ring interface {
	// read never waits. Its records are nearly in order, and valid until the next
	// call. No later record will be from before the horizon.
	read(now int64) (records []capture.Record, horizon int64, err error)
	// drops returns the packets that found no room since the last call.
	drops() int64
	close()
}

const (
	// retire is how long the kernel keeps a block that is not full.
	retire = 4 * time.Millisecond
	// inFlight is how long a packet may take from its timestamp into a ring.
	inFlight = time.Millisecond
	// run is about the most records that a ring gives at once, so that they stay in the cache.
	run = 1024
)

// A Source is the packets of some interfaces, in time order.
type Source struct {
	options Options
	links   []*link
	filter  *ebpf.Map
	clock

	own    *ownTraffic // nil if there can be none
	copies *forwarded  // nil for one interface

	mu     sync.Mutex
	stats  []Stats // of each link, as of the last step
	recent []int64 // the drops so far, at each of the latest steps
}

// Stats count an interface's packets.
type Stats struct {
	Interface string `json:"interface"`
	Up        bool   `json:"up"`
	Packets   int64  `json:"packets"` // taken from the kernel
	Dropped   int64  `json:"dropped"` // by the kernel, for lack of room in a ring
}

// Open starts to capture. An interface that is down is captured once it is up.
func Open(o Options) (*Source, error) {
	o.Backend, o.Snaplen = cmp.Or(o.Backend, AFPacket), min(cmp.Or(o.Snaplen, Headers), Whole)
	if o.Ring == 0 {
		if o.Ring = HeaderRing; !o.headersOnly() {
			o.Ring = WholeRing
		}
	}
	switch {
	case len(o.Interfaces) == 0:
		return nil, errors.New("name an interface")
	case !slices.Contains(Backends, o.Backend):
		return nil, fmt.Errorf("%q is no back end; there are afpacket, pcap and xdp", o.Backend)
	case o.Snaplen < MinSnaplen:
		return nil, fmt.Errorf("a snap length of %d bytes would cut headers; give %d or more, or 0 for whole packets", o.Snaplen, MinSnaplen)
	case o.Ring < MinRing || o.Ring > MaxRing:
		return nil, fmt.Errorf("a ring takes from %d MiB to %d MiB", MinRing>>20, MaxRing>>20)
	}
	s := &Source{options: o, clock: newClock(o)}
	if len(o.Servers) > 0 {
		s.own = newOwnTraffic(o.Servers)
	}
	for i, name := range o.Interfaces {
		if slices.Contains(o.Interfaces[:i], name) {
			continue
		}
		l := &link{Stats: Stats{Interface: name}}
		s.links = append(s.links, l)
		if err := s.start(l); err != nil {
			_ = s.Close()
			return nil, fmt.Errorf("%s: %w", name, err)
		}
	}
	if len(s.links) > 1 {
		s.copies = newForwarded()
	}
	s.publish()
	return s, nil
}

// Stats is safe to call from any goroutine. Its counts are at most a step old.
func (s *Source) Stats() []Stats {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.stats)
}

// remembered is how far back Drops can look.
const remembered = int(2 * time.Second / capture.Step)

// Drops returns the kernel's drops on all interfaces so far, and up to 2 s ago.
// It is safe to call from any goroutine.
func (s *Source) Drops() (now, before int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.recent[len(s.recent)-1], s.recent[0]
}

// Progress is safe to call from any goroutine. It counts packets, and knows no total.
func (s *Source) Progress() (done, total int64) {
	for _, stats := range s.Stats() {
		done += stats.Packets
	}
	return done, 0
}

// publish brings the counts up to date.
func (s *Source) publish() {
	s.mu.Lock()
	defer s.mu.Unlock()
	var drops int64
	s.stats = s.stats[:0]
	for _, l := range s.links {
		if l.countDrops(); l.Dropped > l.warnedOf && time.Since(l.warned) >= time.Second {
			slog.Warn("the kernel has dropped packets", "interface", l.Interface, "total", l.Dropped)
			l.warnedOf, l.warned = l.Dropped, time.Now()
		}
		s.stats, drops = append(s.stats, l.Stats), drops+l.Dropped
	}
	s.recent = append(s.recent[max(len(s.recent)-remembered, 0):], drops)
}

// Filter returns the program array whose first entry, if it has one, decides on each
// frame that has arrived and been captured. It is nil unless the back end is XDP.
func (s *Source) Filter() *ebpf.Map { return s.filter }

// Report implements capture.Source.
func (s *Source) Report() capture.Report {
	report := capture.Report{Clock: s.disorder, Skipped: map[string]int64{}}
	skip := func(reason string, n int64) {
		if n > 0 {
			report.Skipped[reason] += n
		}
	}
	for _, l := range s.links {
		report.Inputs = append(report.Inputs, capture.Input{Name: "interface " + l.Interface, Format: string(s.options.Backend), Packets: l.Packets})
		skip(KernelDrop, l.Dropped)
		skip(OwnTraffic, l.own)
		skip(Forwarded, l.copies)
		if l.Dropped > 0 {
			report.Warnings = append(report.Warnings, fmt.Sprintf("%s: the kernel dropped %d packets that were not read in time; a larger --ring lasts longer", l.Interface, l.Dropped))
		}
	}
	return report
}

// Close detaches from the interfaces.
func (s *Source) Close() error {
	for _, l := range s.links {
		l.close()
	}
	if s.filter != nil {
		return s.filter.Close()
	}
	return nil
}
