package label

import (
	"math"

	"weir/capture/packet"
	"weir/features/tag"
	"weir/label/internal/key"
	"weir/label/schedule"
	"weir/label/truth"
)

// stride is how many headers go through all steps together, while they are in the cache.
const stride = 256

type tagger struct {
	rules       *schedule.Tagger
	rows        *truth.Tagger
	keys        [stride]key.Key
	first, last int64 // of the traffic
}

// Tagger returns a new tagger.
func (r *Rules) Tagger() tag.Tagger {
	t := &tagger{first: math.MaxInt64, last: math.MinInt64}
	if r.index != nil {
		t.rules = r.index.Tagger()
	}
	if r.table != nil {
		t.rows = r.table.Tagger(tag.Tag(len(r.rules)))
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.taggers = append(r.taggers, t)
	return t
}

func (t *tagger) Tag(headers []packet.Header, tags []tag.Pair) {
	for from := 0; from < len(headers); from += stride {
		to := min(from+stride, len(headers))
		headers, tags := headers[from:to], tags[from:to]
		t.first, t.last = min(t.first, headers[0].Time), max(t.last, headers[len(headers)-1].Time)
		key.All(headers, t.keys[:])
		if t.rules != nil {
			t.rules.Tag(headers, t.keys[:], tags)
		} else {
			for i := range tags {
				tags[i] = tag.Pair{Flow: tag.None, Window: tag.None}
			}
		}
		if t.rows != nil {
			t.rows.Tag(headers, t.keys[:], tags)
		}
	}
}
