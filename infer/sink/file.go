package sink

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
	"time"

	"weir/infer/format"
)

// A stream is stdout.
type stream struct {
	connectionless
	io.Writer
	broken func(error) // may be nil
}

// send writes each line by itself, which a pipe then mixes with no other writer's.
func (s *stream) send(_ context.Context, batch []*message) error {
	for i, m := range batch {
		if _, err := s.Write(lines(batch[i : i+1])); err != nil {
			if s.broken != nil {
				s.broken(err)
			}
			return misconfigured{err}
		}
		m.fate = delivered
	}
	return nil
}

// A file is a log of alerts, which grows by whole lines. It follows log rotation.
type file struct {
	path        string
	format      format.Format
	dropRepeats bool

	out     *os.File // nil while it is not open
	info    os.FileInfo
	scanned int64
	seen    recent
}

func openFile(path string, f format.Format, o *Options) (transport, error) {
	if path == "" {
		return nil, errNameless
	}
	t := &file{path: path, format: f, dropRepeats: o.DropRepeats}
	if err := t.connect(context.Background()); err != nil && !errors.Is(err, syscall.ENXIO) { // a pipe's reader may come later
		return nil, err
	}
	return t, nil
}

func (f *file) connect(context.Context) (err error) {
	if now, err := os.Stat(f.path); f.out != nil && err == nil && os.SameFile(now, f.info) {
		return nil
	}
	_ = f.close() // every write was synced
	if f.out, err = os.OpenFile(f.path, os.O_WRONLY|os.O_CREATE|os.O_APPEND|syscall.O_NONBLOCK, 0o666); err != nil {
		return err
	}
	if f.info, err = f.out.Stat(); err == nil && f.info.Mode().IsRegular() {
		err = f.prepare(f.info.Size())
	} else if err == nil {
		_, err = f.out.Write(nil) // a full device says so
	}
	if f.scanned = 0; err != nil {
		_ = f.close()
	}
	return err
}

// prepare refuses a file that is no log of alerts, such as a capture named by
// mistake, and finds a full disk now and not at the first attack. It only
// appends, since other processes may be writing.
func (f *file) prepare(size int64) error {
	if size == 0 {
		return reserve(f.out)
	}
	r, err := os.Open(f.path)
	if err != nil {
		return err
	}
	defer r.Close()
	head, last := make([]byte, min(size, 1<<10)), []byte{0}
	if _, err := r.ReadAt(head, 0); err != nil {
		return err
	}
	head = bytes.TrimLeft(head, "\ufeff \t\r\n") // as an editor, or echo >FILE, leaves
	if !bytes.HasPrefix([]byte(f.format.Opening), head[:min(len(head), len(f.format.Opening))]) {
		return fmt.Errorf("%s holds something other than alerts in the format %s: choose another name", f.path, f.format.Name)
	}
	if _, err := r.ReadAt(last, size-1); err != nil || last[0] == '\n' {
		return err
	}
	_, err = f.out.Write([]byte{'\n'}) // an earlier run was killed within a line
	return err
}

func (f *file) send(ctx context.Context, batch []*message) error {
	if err := f.connect(ctx); err != nil {
		return err
	}
	regular := f.info.Mode().IsRegular()
	if regular && f.dropRepeats {
		var err error
		if batch, err = f.sift(batch); err != nil {
			return err
		}
	}
	out := f.out
	defer context.AfterFunc(ctx, func() { _ = out.SetWriteDeadline(time.Now()) })() // frees a write to a full pipe
	err := appendWhole(out, lines(batch))
	if err == nil && regular {
		err = out.Sync()
	}
	if err == nil {
		deliver(batch)
	}
	return err
}

// sift passes over the alerts that the end of the file has, from any process, and returns the others.
func (f *file) sift(batch []*message) (fresh []*message, err error) {
	const tail = 16 << 20
	r, err := os.Open(f.path)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	size, err := r.Seek(0, io.SeekEnd)
	if size < f.scanned { // it was emptied
		f.scanned = 0
	}
	f.scanned = max(f.scanned, size-tail)
	for written := bufio.NewReader(io.NewSectionReader(r, f.scanned, size-f.scanned)); err == nil; {
		var line []byte
		if line, err = written.ReadBytes('\n'); err == nil {
			f.scanned += int64(len(line))
			f.seen.add(identity(line[:len(line)-1]))
		}
	}
	if !errors.Is(err, io.EOF) {
		return nil, err
	}
	for _, m := range batch {
		if f.seen.has(identity(m.text)) {
			m.fate = repeated
		} else {
			fresh = append(fresh, m)
		}
	}
	return fresh, nil
}

// identity is of the whole line. Its event_id would also match a line that a crash
// cut short, and another sensor's view of the same attack.
func identity(line []byte) string {
	sum := sha256.Sum256(line)
	return string(sum[:16])
}

func (f *file) close() error {
	if f.out == nil {
		return nil
	}
	defer func() { f.out = nil }()
	return f.out.Close()
}

// appendWhole takes back what it could write only in part, since half a line would break every reader.
func appendWhole(f *os.File, lines []byte) error {
	n, err := f.Write(lines)
	if err != nil && n > 0 {
		if info, statErr := f.Stat(); statErr == nil && info.Mode().IsRegular() {
			_ = os.Truncate(f.Name(), info.Size()-int64(n))
		}
	}
	return err
}
