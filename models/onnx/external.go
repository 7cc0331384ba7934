package onnx

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strconv"
)

// Embed returns a file that Parse accepted with the weights that it keeps in
// other files of dir moved into it. It refuses to grow past limit bytes.
func Embed(data []byte, dir fs.FS, limit int64) ([]byte, error) {
	e := embedder{dir: dir, left: limit - int64(len(data))}
	var file message
	for f := range e.fields(data) {
		if f.number != modelGraph {
			file = append(file, f.whole...)
			continue
		}
		var graph message
		for part := range e.fields(f.bytes) {
			if part.number != graphInitializer || !e.find(part.bytes, tensorExternal).packed {
				graph = append(graph, part.whole...)
				continue
			}
			tensor, err := e.embed(part.bytes)
			if err != nil {
				return nil, err
			}
			graph = graph.nest(graphInitializer, tensor)
		}
		file = file.nest(modelGraph, graph)
	}
	if e.damaged {
		return nil, ErrDamaged
	}
	return file, nil
}

type embedder struct {
	reader
	dir  fs.FS
	left int64
}

func (e *embedder) embed(tensor []byte) (message, error) {
	var kept message
	where := map[string]string{}
	for f := range e.fields(tensor) {
		if f.number == tensorExternal {
			where[e.text(f.bytes, pairKey)] = e.text(f.bytes, pairValue)
		} else if f.number != tensorLocation {
			kept = append(kept, f.whole...)
		}
	}
	weights, err := e.read(where)
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		err = cause.Err
	}
	if err != nil {
		return nil, fmt.Errorf("its weights must be beside it in %q: %w", where["location"], err)
	}
	return kept.nest(tensorRaw, weights), nil
}

func (e *embedder) read(where map[string]string) ([]byte, error) {
	name := path.Clean(where["location"])
	info, err := fs.Stat(e.dir, name)
	if err != nil {
		return nil, err
	}
	offset, offsetErr := strconv.ParseInt(cmp.Or(where["offset"], "0"), 10, 64)
	length, lengthErr := strconv.ParseInt(cmp.Or(where["length"], strconv.FormatInt(info.Size()-offset, 10)), 10, 64)
	if offsetErr != nil || lengthErr != nil || !info.Mode().IsRegular() || offset < 0 || length < 0 || length > info.Size()-offset {
		return nil, errors.New("that file does not fit the graph")
	}
	if e.left -= length; e.left < 0 {
		return nil, errors.New("they are larger than a model may be")
	}
	f, err := e.dir.Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	at, ok := f.(io.ReaderAt)
	if !ok {
		return nil, errors.ErrUnsupported
	}
	return io.ReadAll(io.NewSectionReader(at, offset, length))
}
