package capture

// A Report is a source's account of its input.
type Report struct {
	Inputs []Input `json:"inputs"`
	// Skipped counts, by reason, the packets that the source read and withheld.
	Skipped map[string]int64 `json:"-"`
	Clock   Disorder         `json:"clock"`
	// Warnings are losses that the user must hear of, a sentence each.
	Warnings []string `json:"warnings,omitempty"`
}

// An Input is one file or topic.
type Input struct {
	Name    string `json:"name"`
	Format  string `json:"format"`
	Packets int64  `json:"packets"`
	// Damage says why reading stopped before the input's end.
	Damage string `json:"damage,omitempty"`
}

// Disorder counts what a clock found wrong with the timestamps.
type Disorder struct {
	Reordered int64 `json:"reordered"` // put back in order
	Late      int64 `json:"late"`      // too far off for that, and joined to the open step
	Wild      int64 `json:"wild"`      // far from their neighbours, and given the clock's time
	Restarts  int64 `json:"restarts"`  // sustained jumps back
}
