// Package capture defines the stream that every packet input becomes: chunks of
// raw records in packet-time order, cut into steps by the source's clock.
package capture

import (
	"context"
	"time"
)

// Step is the distance between ticks. Steps are aligned to the Unix epoch.
const Step = 100 * time.Millisecond

// MaxLag is how far from the open step a timestamp is still believed.
const MaxLag = 2 * time.Second

// A Record is one captured frame.
type Record struct {
	Data []byte // the captured bytes
	Time int64  // Unix nanoseconds, as the capture has it; never negative
	Wire uint32 // the frame's length before slicing
	Link Link
}

// A Mark is an event of the source's clock. It comes before Records[At] of its
// chunk, or after the last record if At is their number.
type Mark struct {
	At int
	// Step opens: it counts Steps since the epoch. All earlier steps are closed.
	// Steps without packets may be left out.
	Step int64
	// Restart says that time jumped back: whatever is open ends before Step opens.
	Restart bool
}

// A Chunk is a piece of a stream. A stream's first record has a mark before it.
// A record belongs to the step that is open, whatever its own timestamp says.
type Chunk struct {
	Records []Record
	Marks   []Mark
	// Stored promises that the next chunk does not have to be waited for, as it
	// has from a pipe or a topic.
	Stored bool
}

// A Source is a stream of chunks.
type Source interface {
	// Next returns the next chunk, which is valid until the following call.
	// At the end of the input it returns io.EOF. Once ctx is done it returns
	// the records that it has already taken in, and then ctx's error.
	Next(ctx context.Context) (Chunk, error)
	// Report describes what was read so far. It must not run beside Next.
	Report() Report
	Close() error
}

// Runs calls records for each stretch of items between marks, and mark for each
// mark, in stream order. It stops at the first error.
func Runs[T any](items []T, marks []Mark, records func([]T) error, mark func(Mark) error) error {
	from := 0
	for _, m := range marks {
		if m.At > from {
			if err := records(items[from:m.At]); err != nil {
				return err
			}
			from = m.At
		}
		if err := mark(m); err != nil {
			return err
		}
	}
	if from == len(items) {
		return nil
	}
	return records(items[from:])
}
