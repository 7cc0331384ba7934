package files

import (
	"errors"
	"io"
	"os"
	"sync/atomic"

	"weir/capture/pcap"
	"weir/internal/store"
)

func openStream(name string, pipe bool, done *atomic.Int64) (_ *stream, err error) {
	raw := store.File(os.Stdin)
	if name != Stdin {
		if raw, err = store.Anywhere.Open(name); err != nil {
			return nil, err
		}
	}
	s, err := newStream(raw, pipe, done)
	if err != nil {
		_ = s.Close()
		return nil, err
	}
	return s, nil
}

// Open returns the file's bytes, decompressed, and adds those that it reads to
// done. A pipe that has been quiet for a while gives no bytes and no error.
func (e Entry) Open(done *atomic.Int64) (_ io.ReadCloser, compressed bool, err error) {
	s, err := openStream(e.Name, e.Pipe(), done)
	if err != nil {
		return nil, false, err
	}
	s.patient = false
	return s, s.suffix != "", nil
}

// Survive takes the error that ended a file's packets. It returns nil if the run
// goes on, and then also the damage, if there is any.
func (o Options) Survive(err error) (damage string, _ error) {
	cause, damaged := errors.AsType[*pcap.DamageError](err)
	switch _, corrupt := errors.AsType[*corruptError](err); {
	case damaged && cause.CutShort || (damaged || corrupt) && o.Salvage:
		return err.Error(), nil
	case damaged || corrupt:
		return "", &corruptError{err, "; --salvage keeps the packets before the damage"}
	case errors.Is(err, io.EOF):
		return "", nil
	}
	return "", err
}
