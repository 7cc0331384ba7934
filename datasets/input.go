package datasets

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"io"

	"weir/internal/store"
)

// An Input is one file or topic that a dataset was made from.
type Input struct {
	Name    string `json:"name"`
	Format  string `json:"format"`
	Size    int64  `json:"size,omitempty"`
	Packets int64  `json:"packets"`
	// Damage says why reading stopped before the input's end.
	Damage      string `json:"damage,omitempty"`
	SampledHash string `json:"sampled_hash,omitempty"`
	SHA256      string `json:"sha256,omitempty"`
}

const (
	samples    = 16
	sampleSize = 16 << 10
)

// Hash fills in the size and sampled hash of the file at in.Name, and if full
// is set its SHA-256. It leaves alone what is no regular file, such as a pipe
// or a topic.
func (in *Input) Hash(ctx context.Context, full bool) error {
	if info, err := store.Anywhere.Stat(in.Name); err == nil && in.Name != "-" && info.Mode().IsRegular() {
		in.Size = info.Size()
		return in.hash(ctx, full)
	}
	return nil
}

func (in *Input) hash(ctx context.Context, full bool) error {
	f, err := store.Anywhere.Open(in.Name)
	if err != nil {
		return err
	}
	defer f.Close()
	sum := sha256.New()
	sum.Write(binary.BigEndian.AppendUint64(nil, uint64(in.Size)))
	block := make([]byte, min(in.Size, sampleSize))
	for i := range int64(samples) {
		if _, err := f.ReadAt(block, (in.Size-int64(len(block)))*i/(samples-1)); err != nil {
			return err
		}
		sum.Write(block)
	}
	in.SampledHash = hex.EncodeToString(sum.Sum(nil))
	if !full {
		return nil
	}
	sum.Reset()
	for err == nil {
		if _, err = io.CopyN(sum, f, 64<<20); err == nil {
			err = ctx.Err()
		}
	}
	if !errors.Is(err, io.EOF) {
		return err
	}
	in.SHA256 = hex.EncodeToString(sum.Sum(nil))
	return nil
}
