package store

import (
	"errors"
	"io/fs"

	"github.com/colinmarc/hdfs/v2"
)

// maxWrite bounds what the library copies at once.
const maxWrite = 256 << 10

// An hdfsWriter waits for a namenode, but fails for good with any of its datanodes.
type hdfsWriter struct {
	cluster *cluster
	name    string
	session *session // holds the lease
	file    *hdfs.FileWriter
	size    int64
	err     error
}

func (w *hdfsWriter) Write(p []byte) (n int, err error) {
	blockSize := w.session.defaults.BlockSize
	for n < len(p) && w.err == nil {
		// A sync reaches only the open block. It also waits out a failover, which
		// the library's request for the next block would not survive.
		if w.size%blockSize == 0 && w.Sync() != nil {
			break
		}
		more, err := w.file.Write(p[n:][:min(int64(len(p)-n), maxWrite, blockSize-w.size%blockSize)])
		n, w.size = n+more, w.size+int64(more)
		w.fail(w.cluster.explain("write", w.name, err))
	}
	return n, w.err
}

func (w *hdfsWriter) Sync() error {
	if w.err == nil {
		w.fail(w.cluster.retry("sync", w.name, func() error {
			err := w.file.Hsync()
			if _, fromNamenode := errors.AsType[*fs.PathError](err); err != nil && !fromNamenode {
				return final{err}
			}
			return err
		}))
	}
	return w.err
}

func (w *hdfsWriter) Close() error {
	if w.Sync() != nil {
		return w.err
	}
	var err error
	poll(patience*w.cluster.timeout, func() bool {
		err = w.file.Close()
		return !hdfs.IsErrReplicating(err)
	})
	if w.fail(w.cluster.explain("close", w.name, err)); w.err != nil {
		return w.err
	}
	w.cluster.put(w.session)
	w.err = w.cluster.explain("write", w.name, fs.ErrClosed)
	return nil
}

func (w *hdfsWriter) fail(err error) {
	if w.err = err; err != nil {
		w.cluster.drop(w.session)
		// This ends the library's goroutines. It must follow the drop, which cuts it
		// off from the namenode: that would discard the open block, synced or not.
		go w.file.Abandon() //nolint:errcheck // it is meant to fail
	}
}
