package live

import (
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	"weir/capture"
)

// A link is an interface under its name. The device behind it may go and come.
type link struct {
	Stats
	own, copies int64
	warned      time.Time // of so many drops
	warnedOf    int64

	device  *device // nil while it is not captured
	feeds   []*feed
	err     error // that ended the capture, or keeps it from starting
	checked int64 // the step in which it was last looked at
}

// start captures a link for the first time.
func (s *Source) start(l *link) error {
	all, err := net.Interfaces()
	if err != nil {
		return err
	}
	var names []string
	for _, i := range all {
		names = append(names, i.Name)
	}
	if !slices.Contains(names, l.Interface) {
		return fmt.Errorf("there is no such interface; there are %s", strings.Join(names, ", "))
	}
	l.Up = isUp(l.Interface)
	if err := s.attach(l); err != nil && (l.Up || errors.Is(err, os.ErrPermission) || errors.Is(err, errors.ErrUnsupported)) {
		return err
	}
	if l.Up {
		slog.Info("capturing", "interface", l.Interface, "backend", s.options.Backend)
	} else {
		slog.Warn("the interface is down, and will be captured once it is up", "interface", l.Interface)
	}
	return nil
}

// tend follows a link, once a step. Rings outlive its being down, but not its device.
func (s *Source) tend(l *link, now int64) {
	step := now / int64(capture.Step)
	if step == l.checked || slices.ContainsFunc(l.feeds, func(f *feed) bool { return len(f.waiting) > 0 }) && l.stale() {
		return
	}
	if l.checked = step; l.stale() {
		l.close()
		l.err = nil
	}
	// A try that fails takes some milliseconds from the other links.
	if retry := l.err == nil || errors.Is(l.err, errAway) || step%10 == 0; l.device == nil && retry && isUp(l.Interface) {
		err := s.attach(l)
		if err != nil && !errors.Is(err, errAway) && (l.err == nil || l.err.Error() != err.Error()) {
			slog.Warn("cannot capture, and will keep trying", "interface", l.Interface, "cause", err)
		}
		l.err = err
	}
	if up := l.device != nil && l.device.up(); up && !l.Up {
		l.Up = true
		slog.Info("capturing", "interface", l.Interface, "backend", s.options.Backend)
	} else if !up && l.Up {
		l.Up = false
		slog.Warn("the interface is down or gone, and will be captured again once it is up", "interface", l.Interface)
	}
}

func isUp(name string) bool {
	i, err := net.InterfaceByName(name)
	return err == nil && i.Flags&net.FlagUp != 0
}

var errAway = errors.New("the interface is down or gone")

func (l *link) stale() bool { return l.device != nil && (l.err != nil || l.device.replaced()) }

func (l *link) countDrops() {
	for _, f := range l.feeds {
		l.Dropped += f.drops()
	}
}

func (l *link) close() {
	l.countDrops()
	for _, f := range l.feeds {
		f.close()
	}
	if l.device != nil {
		l.device.close()
	}
	l.device, l.feeds = nil, nil
}

const macs, tagSize = 12, 4

// A tagger puts back the VLAN tags that the kernel or a card took out of frames.
type tagger struct {
	snaplen int
	frames  []byte
}

func (t *tagger) reset() { t.frames = t.frames[:0] }

func (t *tagger) restore(r *capture.Record, protocol, control uint16) {
	if len(r.Data) < macs {
		return
	}
	from := len(t.frames)
	t.frames = append(t.frames, r.Data[:macs]...)
	t.frames = binary.BigEndian.AppendUint32(t.frames, uint32(protocol)<<16|uint32(control))
	t.frames = append(t.frames, r.Data[macs:min(len(r.Data), t.snaplen-tagSize)]...)
	r.Data, r.Wire = t.frames[from:], r.Wire+tagSize
}

// pcapLag allows for a kernel whose timers have ticks of 4 ms, since libpcap hides the open block.
const pcapLag = 2 * retire
