package truth

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"
	"unsafe"

	"golang.org/x/text/encoding/charmap"

	"weir/label/stamp"
)

// Head is how many of a file's first bytes Detect needs.
const Head = 64 << 10

const maxLine = 16 << 20

// Options settle what a file leaves open.
type Options struct {
	Times stamp.Parser
	Shift time.Duration // is added to every time
}

// A Format reads one source's files.
type Format struct {
	name  string
	skip  int  // lines up to and including the header
	comma byte // the separator, if a quoted value may span lines
	local bool // its times have no zone
	// reader returns a function that fills in e from a line, which it must not
	// keep. That may point e.line at an earlier row, to extend it.
	reader func(stamp.Parser) func(line string, e *entry) error
}

// errNoRow is a reader's word for a line that labels nothing.
var errNoRow = errors.New("no row")

// Detect returns the format of the file that begins with head, or nil. An error
// says that the source is known, and this file of it cannot label packets.
func Detect(head []byte) (*Format, error) {
	lines := bufio.NewScanner(bytes.NewReader(head))
	lines.Buffer(nil, 2*Head)
	lines.Split(splitter(head))
	for n := 1; n <= 50 && lines.Scan(); n++ {
		for _, detect := range []func(line string, number int) (*Format, error){detectZeek, detectEVE, detectCIC, detectUNSW} {
			if format, err := detect(strings.TrimSpace(lines.Text()), n); format != nil || err != nil {
				return format, err
			}
		}
	}
	return nil, nil //nolint:nilnil // not ground truth
}

func splitter(head []byte) bufio.SplitFunc {
	if bytes.ContainsRune(head, '\n') {
		return bufio.ScanLines
	}
	return func(data []byte, atEOF bool) (int, []byte, error) {
		if i := bytes.IndexByte(data, '\r'); i >= 0 {
			return i + 1, data[:i], nil
		}
		return bufio.ScanLines(data, atEOF)
	}
}

// Read adds a file's rows. Published files have a few broken ones, so up to one
// in a hundred is left out and reported; their traffic stays uncovered.
func (t *Table) Read(name string, format *Format, r *bufio.Reader, o Options) error {
	if t.numbers == nil {
		t.numbers = map[Class]uint32{}
	}
	t.Files = append(t.Files, File{Name: name, Format: format.name, before: t.lines})
	file := &t.Files[len(t.Files)-1]
	if format.local {
		file.Zone = o.Times.Zone
	}
	head, _ := r.Peek(Head) // Scan meets the same error
	lines := bufio.NewScanner(r)
	lines.Buffer(make([]byte, 1<<20), maxLine)
	lines.Split(splitter(head))
	read, number := format.reader(o.Times), 0
	broken := func() bool { return file.Unreadable > file.Rows/100 }
	for e := new(entry); lines.Scan() && (file.Unreadable < 1000 || !broken()); {
		number++
		// A copy of each line would be ten gigabytes of garbage for 20 million rows.
		line, first := unsafe.String(unsafe.SliceData(lines.Bytes()), len(lines.Bytes())), number //nolint:gosec // readers keep no part of it
		if number <= format.skip || strings.TrimSpace(line) == "" || line[0] == '#' || line[0] == '`' {
			continue
		}
		for format.comma != 0 && unclosed(line, format.comma) && number < first+20 {
			if line = strings.Clone(line); !lines.Scan() {
				break
			}
			line, number = line+" "+lines.Text(), number+1
		}
		if int(t.lines)+number > MaxLines {
			return fmt.Errorf("%s: the ground truth has more than %d lines; import it a day at a time", name, MaxLines)
		}
		*e = entry{line: first}
		switch err := read(line, e); {
		case err == nil:
			if err := t.add(e, o.Shift); err != nil {
				return fmt.Errorf("%s:%d: %w", name, first, err)
			}
			if e.line == first {
				file.Rows++
			}
		case errors.Is(err, stamp.ErrNoZone):
			return fmt.Errorf("%s:%d: %w", name, first, err)
		case !errors.Is(err, errNoRow):
			if file.Unreadable++; file.Problem == "" {
				file.Problem = fmt.Sprintf("%s:%d: %v", name, first, err)
			}
		}
	}
	t.lines += uint32(number)
	switch err := lines.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return fmt.Errorf("%s:%d: the line is longer than %d MB", name, number+1, maxLine>>20)
	case err != nil:
		return fmt.Errorf("%s: %w", name, err)
	case broken():
		return fmt.Errorf("%s (read as %s; unreadable rows: %d)", file.Problem, format.name, file.Unreadable)
	}
	return nil
}

// Text returns a label as UTF-8. CIC's files, and Excel's, are in Windows-1252.
func Text(label string) string {
	if !utf8.ValidString(label) {
		label, _ = charmap.Windows1252.NewDecoder().String(label) // every byte decodes
	}
	return label
}
