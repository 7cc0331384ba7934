package incident_test

import (
	"cmp"
	"context"
	"io"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
	"time"

	"weir/capture"
	"weir/capture/match"
	"weir/features"
	"weir/features/column"
	"weir/infer/alert"
	"weir/internal/pipeline"
	. "weir/internal/testpacket"
	"weir/models"
)

const (
	ms     = time.Millisecond
	second = time.Second
	victim = "198.51.100.20"
	anyone = "64.0.0.0/3"
)

// A stream repeats a packet at an even pace, between addresses drawn from two prefixes.
type stream struct {
	frame       []byte
	src, dst    netip.Prefix
	from, until time.Duration
	rate        int
	inOrder     bool // it sweeps through dst
	fixedPorts  bool
	sent        int
}

func prefix(text string) netip.Prefix {
	prefixes, err := match.ParsePrefixes(text)
	if err != nil {
		panic(err)
	}
	return prefixes[0]
}

// send starts a stream of a second, from random source ports unless the packet has its own.
func send(rate int, src, dst string, shape func(Packet) Packet) stream {
	s := stream{src: prefix(src), dst: prefix(dst), rate: rate, until: second}
	p := shape(End{AddrPort: netip.AddrPortFrom(s.src.Addr(), 0)}.To(End{AddrPort: netip.AddrPortFrom(s.dst.Addr(), 80)}))
	s.frame, s.fixedPorts = p.Frame(), p.From.Port() != 0 || p.Protocol != 6 && p.Protocol != 17
	return s
}

func syns(rate int, dst string) stream {
	if prefix(dst).Addr().Is6() {
		return send(rate, "2400::/12", dst, Packet.SYN)
	}
	return send(rate, anyone, dst, Packet.SYN)
}

func udp(srcPort, dstPort uint16, size int) func(Packet) Packet {
	return func(p Packet) Packet { return ports(p, srcPort, dstPort).UDP(size) }
}

func ports(p Packet, src, dst uint16) Packet {
	p.From.AddrPort, p.Dest.AddrPort = netip.AddrPortFrom(p.From.Addr(), src), netip.AddrPortFrom(p.Dest.Addr(), dst)
	return p
}

func flags(bits uint8) func(Packet) Packet { return func(p Packet) Packet { return p.With(bits) } }

func (s stream) during(from, until time.Duration) stream {
	s.from, s.until = from, until
	return s
}

func (s stream) sweeping() stream {
	s.inOrder = true
	return s
}

func (s *stream) next() time.Duration {
	return s.from + time.Duration(s.sent)*second/time.Duration(s.rate)
}

// scatter fills the low bits of an address, up to 64.
func scatter(addr []byte, p netip.Prefix, n uint64) {
	for i, free := len(addr)-1, min(p.Addr().BitLen()-p.Bits(), 64); free > 0; i, free, n = i-1, free-8, n>>8 {
		addr[i] |= byte(n) & byte(1<<min(free, 8)-1)
	}
}

type mix struct {
	streams []stream
	dice    *rand.Rand
}

func (m *mix) Read(ctx context.Context, b *capture.Block) error {
	b.Records, b.Data = b.Records[:0], slices.Grow(b.Data[:0], 1<<18)
	for len(b.Data) < 1<<17 && ctx.Err() == nil {
		var s *stream
		for i := range m.streams {
			if other := &m.streams[i]; other.next() < other.until && (s == nil || other.next() < s.next()) {
				s = other
			}
		}
		if s == nil {
			break
		}
		at := len(b.Data)
		b.Data = append(b.Data, s.frame[:min(len(s.frame), 96)]...)
		frame, size, n := b.Data[at:], s.src.Addr().BitLen()/8, m.dice.Uint64()
		addresses := frame[map[int]int{4: 26, 16: 22}[size]:]
		if s.inOrder {
			n = uint64(s.sent)
		}
		scatter(addresses[:size], s.src, m.dice.Uint64())
		if scatter(addresses[size:2*size], s.dst, n); !s.fixedPorts {
			addresses[2*size], addresses[2*size+1] = 0xc0|byte(m.dice.Uint32()), byte(m.dice.Uint32())
		}
		b.Records = append(b.Records, capture.Record{Data: frame, Time: Epoch.Add(s.next()).UnixNano(), Wire: uint32(len(s.frame)), Link: capture.Ethernet})
		s.sent++
	}
	if len(b.Records) == 0 {
		return cmp.Or(ctx.Err(), io.EOF)
	}
	return nil
}

func traffic(streams ...stream) capture.Source {
	return capture.NewClock(&mix{slices.Clone(streams), rand.New(rand.NewPCG(1, 2))})
}

// A rung gives the logits of benign, flash_crowd and the attack to rows whose value is above a limit.
type rung struct {
	limit  float32
	logits [3]float32
}

// ladder returns a model of one column, so that tests of incidents do not depend on what the default model has learned.
func ladder(view column.View, name, attack string, rungs ...rung) *models.Model {
	catalogue := features.Catalogue(view)
	card := models.Card{
		View: view, Classes: []string{"benign", "flash_crowd", attack}, Threshold: 0.5, Settings: features.DefaultSettings().Pinned(view),
		Columns: []column.Column{catalogue[slices.IndexFunc(catalogue, func(c column.Column) bool { return c.Name == name })]},
	}
	tree, below := models.Tree{Width: 3}, []float32{9, 0, 0}
	for _, r := range rungs {
		tree.Nodes = append(tree.Nodes, models.Node{Threshold: r.limit, Left: int32(len(tree.Nodes)) + 1}, models.Node{})
		tree.Values, below = slices.Concat(tree.Values, make([]float32, 3), below), r.logits[:]
	}
	tree.Nodes, tree.Values = append(tree.Nodes, models.Node{}), append(tree.Values, below...)
	model, err := models.New(card, &models.Forest{Base: make([]float32, 3), Trees: []models.Tree{tree}, Logits: true})
	if err != nil {
		panic(err)
	}
	return model
}

var (
	sure = [3]float32{0, 0, 9}
	// byOpenings flags over 100 new connections in a second.
	byOpenings = pipeline.DetectOptions{Model: ladder(column.Windows, "openings_1s", "ddos", rung{100, sure})}
	byDefault  pipeline.DetectOptions
)

type alerts []*alert.Alert

func judge(t testing.TB, o pipeline.DetectOptions, source capture.Source) (got alerts) {
	t.Helper()
	o.Alert = func(a *alert.Alert) error {
		got = append(got, a)
		return nil
	}
	if _, err := pipeline.Detect(t.Context(), source, o); err != nil {
		t.Fatal(err)
	}
	return got
}

func detect(t testing.TB, o pipeline.DetectOptions, streams ...stream) alerts {
	t.Helper()
	return judge(t, o, traffic(streams...))
}

func (all alerts) of(event alert.Event) alerts {
	return slices.DeleteFunc(slices.Clone(all), func(a *alert.Alert) bool { return a.Event != event })
}

func (all alerts) targets() (names []string) {
	for _, a := range all {
		names = append(names, a.Target.String())
	}
	slices.Sort(names)
	return names
}

// name checks that each of the targets has one incident, and that no alert has another name.
func (all alerts) name(t *testing.T, targets ...string) alerts {
	t.Helper()
	slices.Sort(targets)
	if starts, ends := all.of(alert.Start).targets(), all.of(alert.End).targets(); !slices.Equal(starts, targets) || !slices.Equal(ends, targets) ||
		!slices.Equal(slices.Compact(all.targets()), slices.Compact(slices.Clone(targets))) {
		t.Fatalf("incidents start on %.200v and end on %.200v; want %.200v", starts, ends, targets)
	}
	return all
}

func (all alerts) last() *alert.Alert { return all[len(all)-1] }

func near[T int64 | float64](t *testing.T, what string, got, want T, within float64) {
	t.Helper()
	if off := float64(got - want); off > within || -off > within {
		t.Errorf("%s is %v, want %v within %v", what, got, want, within)
	}
}
