package pcap

import (
	"io"
	"slices"
	"sync"

	"weir/capture"
)

const (
	// From this mean record size on, copying a file out of the kernel takes
	// longer than all that is done with its packets.
	largeRecord = 400
	readers     = 2
	aheadSize   = 2 * blockSize
	// headroom before a block's bytes holds the start of its first record.
	headroom = 4 << 10
)

// Share tells r that its input is the bytes of a file, which several goroutines
// may then read at once. Close must be called.
func (r *Reader) Share(file io.ReaderAt) { r.file = file }

// Close stops reading ahead. It does not close the input.
func (r *Reader) Close() {
	if r.ahead != nil {
		close(r.ahead.stop)
		r.ahead.running.Wait()
	}
}

// An ahead reads blocks side by side. Each reader then waits for its turn to
// parse, and so finds the block in its own core's cache.
type ahead struct {
	turns   [readers]chan bool // false once the input has ended
	free    chan capture.Block
	parsed  chan parsed
	stop    chan struct{}
	running sync.WaitGroup
}

type parsed struct {
	capture.Block
	err error
}

func (r *Reader) considerAhead(last *capture.Block) {
	if r.file == nil || r.err != nil || r.read < 4*blockSize || len(last.Data) < largeRecord*len(last.Records) {
		return
	}
	a := &ahead{free: make(chan capture.Block, 2*readers), parsed: make(chan parsed, 2*readers), stop: make(chan struct{})}
	for range cap(a.free) {
		a.free <- capture.Block{}
	}
	for i := range a.turns {
		a.turns[i] = make(chan bool, 1)
	}
	a.turns[0] <- true
	for i := range readers {
		a.running.Go(func() { a.read(r, i) })
	}
	r.ahead = a
}

func (a *ahead) read(r *Reader, i int) {
	defer close(a.turns[(i+1)%readers])
	for at := r.read + int64(i*aheadSize); ; at += readers * aheadSize {
		var b capture.Block
		select {
		case b = <-a.free:
		case <-a.stop:
			return
		}
		b.Data = slices.Grow(b.Data[:0], headroom+aheadSize)[:headroom+aheadSize]
		n, err := r.file.ReadAt(b.Data[headroom:], at)
		if !<-a.turns[i] {
			return
		}
		data := b.Data[headroom : headroom+n]
		if from := headroom - len(r.rest); from >= 0 {
			data = b.Data[from : headroom+n]
			copy(data, r.rest)
		} else {
			b.Data = slices.Insert(b.Data[:copy(b.Data, data)], 0, r.rest...)
			data = b.Data
		}
		err = r.parse(&b, data, err)
		if a.parsed <- (parsed{b, err}); err != nil {
			return
		}
		a.turns[(i+1)%readers] <- true
	}
}

// next swaps b for the next block.
func (a *ahead) next(b *capture.Block) error {
	p := <-a.parsed
	a.free <- *b
	*b = p.Block
	return p.err
}
