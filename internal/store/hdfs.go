package store

import (
	"cmp"
	"errors"
	"io/fs"
	"path"
	"slices"
	"syscall"

	"github.com/colinmarc/hdfs/v2"
)

// recoveries is how many timeouts a block's recovery may take. The namenode
// starts a failed one again after 30 heartbeats, which is 90 s.
const recoveries = 6

// errStriped keeps the library from taking a stripe for a whole block.
var errStriped = final{errors.New("erasure coding is not supported: use a folder with replicas (hdfs ec -setPolicy -replicate)")}

// An hdfsFS rides out restarts and failovers. A call whose reply was lost is made
// again, so each must recognise its own first attempt.
type hdfsFS struct {
	*cluster
	mode fs.FileMode // of folders
}

func (h hdfsFS) Private() FS                 { return hdfsFS{h.cluster, 0o700} }
func (h hdfsFS) Location(name string) string { return h.root + name }

func status(info fs.FileInfo) *hdfs.FileStatus { return info.Sys().(*hdfs.FileStatus) }

func (h hdfsFS) Create(name string) (Writer, error) {
	w := &hdfsWriter{cluster: h.cluster, name: name}
	var lost error
	s, err := h.hold("create", name, func(s *session) error {
		dir, err := s.Stat(path.Dir(name))
		if err != nil {
			return err
		} else if status(dir).GetEcPolicy() != nil {
			return errStriped
		}
		w.file, err = s.CreateFile(name, cmp.Or(h.replicas, s.defaults.Replication), s.defaults.BlockSize, h.mode&0o666)
		if lost != nil && errors.Is(err, fs.ErrExist) {
			return final{lost} // it may be ours or not
		} else if transient(err) {
			lost = err
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	w.session = s
	return w, nil
}

func (h hdfsFS) Open(name string) (File, error) {
	f := &hdfsFile{cluster: h.cluster, name: name}
	if err := f.open(); err != nil {
		return nil, err
	}
	return f, nil
}

func (h hdfsFS) Stat(name string) (info fs.FileInfo, err error) {
	err = h.do("stat", name, func(s *session) (err error) {
		info, err = s.Stat(name)
		return err
	})
	return info, err
}

func (h hdfsFS) ReadDir(name string) (entries []fs.DirEntry, err error) {
	err = h.do("open", name, func(s *session) error {
		dir, err := s.Open(name)
		if err != nil {
			return err
		} else if !dir.Stat().IsDir() {
			return final{syscall.ENOTDIR}
		}
		infos, err := dir.Readdir(0)
		for _, info := range infos {
			entries = append(entries, fs.FileInfoToDirEntry(info))
		}
		return err
	})
	// The namenode sorts by signed bytes.
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return cmp.Compare(a.Name(), b.Name()) })
	return entries, err
}

func (h hdfsFS) MkdirAll(name string) error {
	return h.do("mkdir", name, func(s *session) error { return s.MkdirAll(name, h.mode) })
}

// Sync only looks: a writer syncs as it closes, and the namenode before it answers.
func (h hdfsFS) Sync(name string) error {
	_, err := h.Stat(name)
	return err
}

func (h hdfsFS) Rename(from, to string) error {
	moved, err := h.Stat(from)
	if err != nil {
		return err
	}
	return h.do("rename", from, func(s *session) error {
		err := s.Rename(from, to)
		if err == nil || transient(err) {
			return err
		}
		switch there, failure := s.Stat(to); {
		case transient(failure):
			return failure
		case failure != nil:
		case status(there).GetFileId() == status(moved).GetFileId():
			return nil
		case there.IsDir() && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission):
			return fs.ErrExist // the namenode has no exception of its own for this
		}
		return err
	})
}

func (h hdfsFS) Remove(name string) error {
	if _, err := h.Stat(name); err != nil {
		return err
	}
	return h.do("remove", name, func(s *session) error {
		if err := s.Remove(name); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	})
}

func (h hdfsFS) RemoveAll(name string) error {
	return h.do("remove", name, func(s *session) error { return s.RemoveAll(name) })
}

func (h hdfsFS) Seize(name string) error {
	return h.await("seize", name, func(s *session) (bool, error) { return s.RecoverLease(name) })
}

func (h hdfsFS) Truncate(name string, size int64) error {
	return h.await("truncate", name, func(s *session) (bool, error) { return s.Truncate(name, size) })
}

// await repeats a call until the datanodes have done their part of it.
func (h hdfsFS) await(op, name string, call func(*session) (done bool, err error)) (err error) {
	over := poll(recoveries*h.timeout, func() (done bool) {
		err = h.do(op, name, func(s *session) (err error) {
			done, err = call(s)
			return err
		})
		return done || err != nil
	})
	if !over {
		return h.explain(op, name, errors.New("no datanode has recovered its last block in "+(recoveries*h.timeout).String()))
	}
	return err
}
