package topic

import (
	"slices"
	"testing"

	"weir/capture"
	"weir/internal/kafka"
)

func timesBetween(records []capture.Record, from, to int64) (times []int64) {
	for _, rec := range records {
		if from <= rec.Time && rec.Time < to {
			times = append(times, rec.Time)
		}
	}
	return times
}

func TestBetweenFindsATimeAmongRunsInAnyOrder(t *testing.T) {
	const step = int64(capture.Step)
	location := topics(t)(2) + "&compression=none" // or one page would hold it all
	var all []capture.Record
	long := writer(t, location)
	for _, first := range []int64{5000, 1000, 9000} {
		c := traffic(first, first+399, 20, 1000)
		c.Marks[0].Restart = first == 1000
		check(long.Write(c))
		all = append(all, c.Records...)
	}
	check(long.Close())
	for _, c := range []capture.Chunk{traffic(3000, 3300, 1, 100), traffic(2000, 2399, 20, 1000)} {
		check(writer(t, location, c).Close())
		all = append(all, c.Records...)
	}
	for _, first := range []int64{4995, 5200, 5395, 1000, 1333, 9390, 3000, 3150, 2100, 2395, 7000} {
		from, to := first*step+5, (first+10)*step+5
		var got []int64
		check(Between(t.Context(), location, from, to, func(records []capture.Record) { got = append(got, timesBetween(records, 0, 1<<62)...) }))
		if slices.Sort(got); !slices.Equal(got, timesBetween(all, from, to)) {
			t.Errorf("from step %d: %d packets, want %d", first, len(got), len(timesBetween(all, from, to)))
		}
	}
}

func TestBisectionPassesOverWhatIsEarlierOrLater(t *testing.T) {
	location := topics(t)(1) + "&compression=none"
	check(writer(t, location, traffic(1000, 1999, 30, 1000)).Close())
	log, spans, err := kafka.OpenLog(t.Context(), must(kafka.Parse(location)), false)
	check(err)
	defer log.Close()
	h := &hunt{log: log, from: 1500 * int64(capture.Step), to: 1501 * int64(capture.Step)}
	h.visit = func([]capture.Record) {}
	check(h.search(t.Context(), spans[0]))
	if !h.found || h.parsed > 6000 {
		t.Errorf("found %v, in %d of 30,000 packets", h.found, h.parsed)
	}
}
