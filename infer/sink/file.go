package sink

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"

	"weir/infer/alert"
)

// A stream gets a line for each alert, in one write.
type stream struct{ io.Writer }

func (s stream) send(_ *alert.Alert, text []byte) error {
	_, err := s.Write(append(text, '\n'))
	return err
}

func (stream) Close() error { return nil }

// A file is a log of alerts, which grows by whole lines.
type file struct {
	*os.File
	regular bool
}

func openFile(path string) (transport, error) {
	if path == "" {
		return nil, errors.New("a sink's name is empty; give a file, - or kafka://HOST:PORT/TOPIC")
	}
	opened, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return nil, err
	}
	f := file{File: opened}
	info, err := f.Stat()
	if err == nil {
		if f.regular = info.Mode().IsRegular(); f.regular {
			err = f.prepare(info.Size())
		} else {
			_, err = f.Write(nil) // a full device says so
		}
	}
	if err != nil {
		_ = f.File.Close()
		return nil, err
	}
	return f, nil
}

// prepare refuses a file that is no log of alerts, such as a capture named by
// mistake, and finds a full disk now and not at the first attack.
func (f file) prepare(size int64) error {
	if size == 0 {
		if _, err := f.Write([]byte{'\n'}); err != nil {
			return err
		}
		return os.Truncate(f.Name(), 0)
	}
	r, err := os.Open(f.Name())
	if err != nil {
		return err
	}
	defer r.Close()
	const opening = `{"version":`
	head, last := make([]byte, min(size, int64(len(opening)))), []byte{0}
	if _, err := r.ReadAt(head, 0); err != nil {
		return err
	}
	if !bytes.HasPrefix([]byte(opening), head) {
		return fmt.Errorf("%s holds something other than alerts: choose another name", f.Name())
	}
	if _, err := r.ReadAt(last, size-1); err != nil || last[0] == '\n' {
		return err
	}
	_, err = f.Write([]byte{'\n'}) // an earlier run was killed within a line
	return err
}

func (f file) send(_ *alert.Alert, text []byte) error {
	n, err := f.Write(append(text, '\n'))
	if err != nil && n > 0 && f.regular {
		if info, statErr := f.Stat(); statErr == nil {
			_ = os.Truncate(f.Name(), info.Size()-int64(n)) // half a line would break every reader
		}
	}
	return err
}

func (f file) Close() error {
	if f.regular {
		if err := f.Sync(); err != nil {
			_ = f.File.Close()
			return err
		}
	}
	return f.File.Close()
}
