package label

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"hash"
	"io"
	"path/filepath"
	"strings"

	"github.com/klauspost/compress/gzip"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"weir/internal/store"
	"weir/label/schedule"
	"weir/label/stamp"
	"weir/label/truth"
)

// maxSchedule is the size of the largest schedule, in bytes.
const maxSchedule = 32 << 20

// A Source is a file that labels were read from.
type Source struct {
	Name   string `json:"name"`
	Format string `json:"format"`
	Size   int64  `json:"size"`
	SHA256 string `json:"sha256"`
}

// Load reads a schedule, a file of ground truth, or a folder of them.
func Load(path string, o Options) (*Rules, error) { return LoadAll([]string{path}, o) }

// LoadAll reads files and folders, and tells each file's format by its content.
// Schedules apply in the order given, and all before any ground truth.
func LoadAll(paths []string, o Options) (*Rules, error) {
	l := loader{Rules: &Rules{options: o}}
	var err error
	if l.times, err = o.times(); err != nil {
		return nil, err
	}
	var files []string
	for _, path := range paths {
		found, err := l.list(path)
		if err != nil {
			return nil, err
		}
		files = append(files, found...)
	}
	for _, file := range files {
		if err := l.read(file); err != nil {
			return nil, err
		}
	}
	if err := l.prepare(); err != nil {
		return nil, err
	}
	return l.Rules, nil
}

func (o *Options) times() (p stamp.Parser, err error) {
	if p.Order = stamp.Order(strings.ToLower(o.DateOrder)); p.Order != "" && p.Order != stamp.DayFirst && p.Order != stamp.MonthFirst {
		return p, fmt.Errorf("--date-order is %q, and must be %s or %s", o.DateOrder, stamp.DayFirst, stamp.MonthFirst)
	}
	if o.Offset.Abs() > 60*365*stamp.Day {
		return p, fmt.Errorf("--label-offset is %v, and must be within 60 years", o.Offset)
	}
	if o.Timezone != "" {
		if p.Zone, err = stamp.Zone(o.Timezone); err != nil {
			return p, fmt.Errorf("--timezone: %w", err)
		}
	}
	return p, nil
}

type loader struct {
	*Rules
	times       stamp.Parser
	done, total int64
	sum         hash.Hash // of the open file
}

// list returns a file, or a folder's files by name but for hidden ones.
func (l *loader) list(path string) (files []string, err error) {
	info, err := store.Anywhere.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.IsDir() {
		l.total += info.Size()
		return []string{path}, nil
	}
	files, err = l.walk(path)
	if err == nil && len(files) == 0 {
		err = fmt.Errorf("%s holds no label files", path)
	}
	return files, err
}

func (l *loader) walk(dir string) (files []string, err error) {
	entries, err := store.Anywhere.ReadDir(dir)
	for _, entry := range entries {
		switch path := store.Join(dir, entry.Name()); {
		case strings.ContainsAny(entry.Name()[:1], ".~"):
		case entry.IsDir():
			below, err := l.walk(path)
			if err != nil {
				return nil, err
			}
			files = append(files, below...)
		default:
			if info, err := entry.Info(); err == nil {
				l.total += info.Size()
			}
			files = append(files, path)
		}
	}
	return files, err
}

// Write sees the bytes of the open file.
func (l *loader) Write(p []byte) (int, error) {
	l.done += int64(len(p))
	if report := l.options.Progress; report != nil {
		if err := report(l.done, l.total); err != nil {
			return 0, err
		}
	}
	return l.sum.Write(p)
}

func (l *loader) read(path string) error {
	file, err := store.Anywhere.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	l.sum = sha256.New()
	before := l.done
	text, err := decode(io.TeeReader(file, l))
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	head, _ := text.Peek(truth.Head) // reading on meets the same error
	format, err := truth.Detect(head)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	source := Source{Name: filepath.Base(path), Format: "schedule"}
	if format == nil {
		err = l.readSchedule(path, text)
	} else {
		if l.table == nil {
			l.table = &truth.Table{}
		}
		err = l.table.Read(path, format, text, truth.Options{Times: l.times, Shift: l.options.Offset})
		source.Format = l.table.Files[len(l.table.Files)-1].Format
	}
	source.Size, source.SHA256 = l.done-before, hex.EncodeToString(l.sum.Sum(nil))
	l.sources = append(l.sources, source)
	return err
}

// decode undoes gzip, as Zeek rotates its logs, and follows a byte-order mark.
func decode(r io.Reader) (*bufio.Reader, error) {
	raw := bufio.NewReaderSize(r, truth.Head)
	if magic, _ := raw.Peek(2); bytes.Equal(magic, []byte{0x1f, 0x8b}) {
		plain, err := gzip.NewReader(raw)
		if err != nil {
			return nil, err
		}
		raw = bufio.NewReaderSize(plain, truth.Head)
	}
	return bufio.NewReaderSize(transform.NewReader(raw, unicode.BOMOverride(transform.Nop)), truth.Head), nil
}

func (l *loader) readSchedule(path string, r *bufio.Reader) error {
	if head, _ := r.Peek(truth.Head); bytes.IndexByte(head, 0) >= 0 {
		return fmt.Errorf("%s is not text; save a schedule as CSV or YAML, in UTF-8", path)
	}
	text, err := io.ReadAll(io.LimitReader(r, maxSchedule+1))
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	if len(text) > maxSchedule {
		return fmt.Errorf("%s is no ground truth that Weir knows, and is over a schedule's limit of %d MB", path, maxSchedule>>20)
	}
	rules, err := schedule.Parse(path, truth.Text(string(text)), l.times)
	for i := range rules {
		rules[i].Shift(l.options.Offset)
	}
	l.rules = append(l.rules, rules...)
	return err
}
