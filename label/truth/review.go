package truth

import (
	"cmp"
	"slices"
	"time"

	"weir/label/internal/key"
	"weir/label/stamp"
)

// A miss is the first packet of a conversation that came outside all of its rows.
type miss struct {
	key  key.Key
	time int64 // milliseconds
}

const (
	maxMisses = 4096 // kept as a sample
	maxTried  = 32   // of a file's misses, to think of slips
	maxLines  = 5
)

func (t *Table) remember(m miss) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.missCount++; len(t.misses) < maxMisses {
		t.misses = append(t.misses, m)
	} else if i := uint64(m.key) >> 1 % t.missCount; i < maxMisses {
		t.misses[i] = m
	}
}

// An Outcome is what became of one file.
type Outcome struct {
	Matched   int
	Labels    map[string]Count
	Unmatched []int // the first few lines that matched nothing
	Fit       *Fit  // if more rows would match at another time than do now
}

// A Count is of rows.
type Count struct {
	Rows    int `json:"rows"`
	Matched int `json:"matched"`
}

// A Fit is a mistake that would explain why rows match nothing.
type Fit struct {
	stamp.Slip
	Line          int       // an example,
	Written, Seen time.Time // with its start and the time of its traffic
}

// Review returns each file's outcome. No tagger may be running.
func (t *Table) Review() []Outcome {
	outcomes, counts := make([]Outcome, len(t.Files)), make([]Count, len(t.Classes))
	for line, c := range t.classOf {
		if c == noRow {
			continue
		}
		file := t.Classes[c].File
		counts[c].Rows++
		if o := &outcomes[file]; t.matched.has(uint32(line)) {
			counts[c].Matched++
			o.Matched++
		} else if len(o.Unmatched) < maxLines {
			o.Unmatched = append(o.Unmatched, line-int(t.Files[file].before)+1)
		}
	}
	for c, count := range counts {
		o, label := &outcomes[t.Classes[c].File], t.Classes[c].Label
		if o.Labels == nil {
			o.Labels = map[string]Count{}
		}
		o.Labels[label] = Count{o.Labels[label].Rows + count.Rows, o.Labels[label].Matched + count.Matched}
	}
	slices.SortFunc(t.misses, func(a, b miss) int { return cmp.Compare(a.time, b.time) })
	byFile := make([][]miss, len(t.Files))
	for _, m := range t.misses {
		if r := t.rowsOf(m.key)[0]; !t.matched.has(r.line) {
			byFile[t.Classes[r.class()].File] = append(byFile[t.Classes[r.class()].File], m)
		}
	}
	for file, misses := range byFile {
		// A conversation that merely recurs fits some offset too, so most must agree.
		fit, votes := t.seek(&t.Files[file], misses)
		if 2*votes > len(misses) && uint64(votes)*t.missCount > uint64(outcomes[file].Matched*len(t.misses)) {
			outcomes[file].Fit = fit
		}
	}
	return outcomes
}

// seek returns the slip that puts the most misses in a row, and their number.
func (t *Table) seek(f *File, misses []miss) (best *Fit, votes int) {
	tried := map[stamp.Slip]bool{}
	for i := 0; i < len(misses); i += len(misses)/maxTried + 1 {
		r := t.rowsOf(misses[i].key)[0]
		written, seen := time.UnixMilli(r.start()).In(cmp.Or(f.Zone, time.UTC)), time.UnixMilli(misses[i].time)
		for _, slip := range stamp.Slips(written, seen) {
			if tried[slip] || !t.fits(misses[i], slip) {
				continue
			}
			tried[slip] = true
			count := 0
			for _, m := range misses {
				if t.fits(m, slip) {
					count++
				}
			}
			if best == nil || cmp.Or(cmp.Compare(count, votes), cmp.Compare(best.Oddity(), slip.Oddity())) > 0 {
				best, votes = &Fit{slip, int(r.line-f.before) + 1, written, seen}, count
			}
		}
	}
	return best, votes
}

func (t *Table) fits(m miss, slip stamp.Slip) bool {
	rows, then := t.rowsOf(m.key), m.time-slip.Total().Milliseconds()
	i, _ := slices.BinarySearchFunc(rows, then+grace, func(r row, time int64) int { return cmp.Compare(r.start(), time) })
	return i > 0 && then < rows[i-1].end()+grace
}
