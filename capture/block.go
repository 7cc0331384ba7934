package capture

import "context"

// A Block is a run of records as a Reader found them, with the memory that they lie in.
type Block struct {
	Records []Record
	Data    []byte
	Stored  bool // as in a Chunk
}

// A Reader yields records in the order of its input.
type Reader interface {
	// Read replaces b's contents with the next records, reusing b's memory, and
	// keeps no reference to it. With an error, io.EOF included, come no records.
	// A block without records says that a live input has gone quiet.
	Read(ctx context.Context, b *Block) error
}
