package truth

import (
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"weir/capture/match"
	"weir/capture/packet"
	"weir/label/stamp"
)

// A layout says where a delimited file has its values. It cuts lines itself,
// because encoding/csv takes ten times as long over the 80 cells that are not needed.
type layout struct {
	comma       byte
	header      []string // each name's letters and digits, in lower case
	cells       []string // of the current line
	front, back int      // how many are needed from each end
	tuple       [5]int   // source, its port, destination, its port, protocol
}

// newLayout takes its separator and its width from a file's header or first row.
func newLayout(line string) *layout {
	l := &layout{comma: slices.MaxFunc([]byte(",;\t|"), func(a, b byte) int {
		return strings.Count(line, string(a)) - strings.Count(line, string(b))
	})}
	l.cells, _ = splitQuoted(nil, line, l.comma)
	if last := len(l.cells) - 1; l.cell(last) == "" && last > 0 {
		l.cells = l.cells[:last] // every line ends in a separator
	}
	for _, cell := range l.cells {
		l.header = append(l.header, letters(cell))
	}
	return l
}

func letters(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, name)
}

// column returns the position of the first of the names that the header has, or -1.
func (l *layout) column(names ...string) int {
	for _, name := range names {
		if i := slices.Index(l.header, name); i >= 0 {
			return i
		}
	}
	return -1
}

// need says which cells cut must find, beside the tuple's. It reports whether all exist.
func (l *layout) need(columns ...int) bool {
	columns = append(columns, l.tuple[:]...)
	for _, i := range columns {
		if width := len(l.header); i < width/2 {
			l.front = max(l.front, i+1)
		} else {
			l.back = max(l.back, width-i)
		}
	}
	return !slices.Contains(columns, -1)
}

func (l *layout) isAddress(i int) bool {
	_, err := netip.ParseAddr(l.cell(i))
	return err == nil
}

func (l *layout) cell(i int) string {
	if i < 0 || i >= len(l.cells) {
		return ""
	}
	return strings.TrimSpace(l.cells[i])
}

// cut splits a line and reads its tuple.
func (l *layout) cut(line string, t *packet.Tuple) error {
	width := len(l.header)
	if strings.IndexByte(line, '"') >= 0 || strings.Count(line, string(rune(l.comma))) != width-1 {
		l.cells, _ = splitQuoted(l.cells[:0], line, l.comma)
	} else {
		l.cells = slices.Grow(l.cells[:0], width)[:width]
		rest := line
		for i := range l.front {
			l.cells[i], rest, _ = strings.Cut(rest, string(rune(l.comma)))
		}
		for i := range l.back {
			at := strings.LastIndexByte(line, l.comma)
			l.cells[width-1-i], line = line[at+1:], line[:max(at, 0)]
		}
	}
	src, dst := l.cell(l.tuple[0]), l.cell(l.tuple[2])
	if src == "" && dst == "" && len(l.cells) > 1 {
		return errNoRow
	}
	err := parseTuple(t, src, l.cell(l.tuple[1]), dst, l.cell(l.tuple[3]), l.cell(l.tuple[4]))
	switch {
	case err != nil && letters(src) == l.header[l.tuple[0]] && !l.isAddress(l.tuple[0]):
		return errNoRow // files that were joined repeat the header
	case len(l.cells) != width && (len(l.cells) < width && l.back > 0 || len(l.cells) > width && strings.Join(l.cells[width:], "") != ""):
		return fmt.Errorf("the row has %d values, and the first line %d", len(l.cells), width)
	}
	return err
}

// splitQuoted appends a line's cells, and reports whether its last quote is closed.
func splitQuoted(cells []string, line string, comma byte) ([]string, bool) {
	for more := true; more; {
		var quoted, plain string
		if rest, ok := strings.CutPrefix(strings.TrimLeft(line, " "), `"`); ok {
			end := strings.IndexByte(strings.ReplaceAll(rest, `""`, "  "), '"')
			if end < 0 {
				return append(cells, rest), false
			}
			quoted, line = strings.ReplaceAll(rest[:end], `""`, `"`), rest[end+1:]
		}
		plain, line, more = strings.Cut(line, string(rune(comma)))
		cells = append(cells, quoted+plain)
	}
	return cells, true
}

func unclosed(line string, comma byte) bool {
	if strings.Count(line, `"`)%2 == 0 {
		return false
	}
	_, closed := splitQuoted(nil, line, comma)
	return !closed
}

func parseTuple(t *packet.Tuple, src, srcPort, dst, dstPort, protocol string) (err error) {
	switch protocol {
	case "6", "tcp", "TCP":
		t.Protocol = packet.TCP
	case "17", "udp", "UDP", "rtp", "rtcp", "udt": // Argus names these by what UDP carries
		t.Protocol = packet.UDP
	case "arp":
		return errNoRow
	default:
		t.Protocol, _ = match.Protocol(protocol) // or else anyOther
	}
	if t.Src, err = parseAddress(src); err != nil {
		return err
	}
	if t.Dst, err = parseAddress(dst); err != nil || !ported(t.Protocol) {
		return err
	}
	if t.SrcPort, err = parsePort(srcPort); err != nil {
		return err
	}
	t.DstPort, err = parsePort(dstPort)
	return err
}

func parseAddress(text string) (packet.Addr, error) {
	a, err := netip.ParseAddr(text)
	if err != nil {
		return packet.Addr{}, fmt.Errorf("%q is not an address", text)
	}
	return packet.AddrOf(a), nil
}

func parsePort(text string) (uint16, error) {
	digits, base := strings.TrimSuffix(text, ".0"), 10
	if hex, ok := strings.CutPrefix(text, "0x"); ok { // as in some of UNSW-NB15's rows
		digits, base = hex, 16
	}
	n, err := strconv.ParseUint(digits, base, 16)
	if err != nil {
		return 0, fmt.Errorf("%q is not a port", text)
	}
	return uint16(n), nil
}

// parseTime reads the epoch times that most sources write, and any other spelling.
func parseTime(text string, times stamp.Parser) (time.Time, error) {
	if t, ok := stamp.Epoch(text); ok {
		return t, nil
	}
	return times.Parse(text)
}

// parseDuration takes an unset or negative duration as none.
func parseDuration(text string, unit time.Duration) (time.Duration, error) {
	if text == "" || text == "-" {
		return 0, nil
	}
	n, err := strconv.ParseFloat(strings.Replace(text, ",", ".", 1), 64)
	if n *= float64(unit); err != nil || math.IsNaN(n) || n > float64(365*stamp.Day) {
		return 0, fmt.Errorf("%q is not a duration", text)
	}
	return time.Duration(max(n, 0)), nil
}
