package sink

import (
	"bytes"
	"cmp"
	"os"
	"path/filepath"
	"time"

	"weir/infer/queue"
	"weir/internal/store"
)

// A keeper appends alerts that were not delivered to a file of JSON lines.
type keeper struct {
	path        string // if empty, a new file is made when one is needed
	dir, prefix string // of that file
	limit       int64
	err         error // of the last try
}

// keep returns once the alerts would survive a power cut.
func (k *keeper) keep(texts [][]byte) error {
	if len(texts) > 0 {
		k.err = k.write(append(bytes.Join(texts, []byte{'\n'}), '\n'))
		return k.err
	}
	return nil
}

func (k *keeper) write(lines []byte) (err error) {
	if k.path != "" {
		return k.append(lines)
	}
	_ = os.MkdirAll(k.dir, 0o700) // creating the file tells
	pattern := k.prefix + time.Now().UTC().Format("-20060102T150405Z") + "-*.jsonl"
	if err = k.create(k.dir, pattern, lines); err != nil && k.create("", "weir-"+pattern, lines) == nil {
		return nil // a home that is read-only or full must not cost the alerts
	}
	return err
}

func (k *keeper) create(dir, pattern string, lines []byte) error {
	f, err := os.CreateTemp(dir, pattern)
	if err != nil {
		return err
	}
	k.path, _ = f.Name(), f.Close() // it is empty
	if err = k.append(lines); err != nil {
		k.path, _ = "", os.Remove(f.Name())
	}
	return err
}

func (k *keeper) append(lines []byte) error {
	f, err := os.OpenFile(k.path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer f.Close()
	if info, err := f.Stat(); err == nil && k.limit > 0 && info.Size() >= k.limit {
		return queue.ErrFull
	}
	return cmp.Or(appendWhole(f, lines), f.Sync(), store.Local.Sync(filepath.Dir(k.path)))
}
