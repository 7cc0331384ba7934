package topic

import (
	"bytes"
	"encoding/gob"
	"fmt"
	"slices"
	"testing"
	"time"

	"weir/capture"
	"weir/internal/kafka"
)

// readSaving reads a partition to a step, with a new source for each chunk.
func readSaving(t *testing.T, location string, partition int, until int64) (all steps, last *Source) {
	saved := Start(0, false)
	for !slices.ContainsFunc(all, func(s step) bool { return s.Number == until && s.Restart }) {
		last = must(OpenPartition(t.Context(), must(kafka.Parse(location)), partition, saved))
		last.budget = 1 << 20
		// Whether one run is closed before the next is seen depends on the fetches.
		all = slices.DeleteFunc(all.add(must(last.Next(t.Context()))), func(s step) bool { return s.Number == 130 })
		var stored bytes.Buffer
		check(gob.NewEncoder(&stored).Encode(last.Save()))
		saved = &Saved{}
		check(gob.NewDecoder(&stored).Decode(saved))
		check(last.Close())
	}
	return all, last
}

func TestAPartitionGoesOnFromAnyChunk(t *testing.T) {
	t.Parallel()
	location := topics(t)(2) + "&compression=none"
	a, b := writer(t, location), writer(t, location)
	check(a.Write(traffic(100, 129, 1500, 100)))
	check(b.Write(traffic(100, 129, 700, 100)))
	check(a.Close())
	check(b.Close())
	check(writer(t, location, traffic(5, 9, 3000, 60)).Close())

	even, source := readSaving(t, location, 0, 10)
	odd, _ := readSaving(t, location, 1, 10)
	equal(t, len(even), len(odd))
	for i := range even {
		for lane, packets := range odd[i].Lanes {
			even[i].Lanes[lane] = packets
		}
	}
	closing := capture.Chunk{Marks: []capture.Mark{{Step: 10}}}
	equal(t, inTurn(traffic(100, 129, 2200, 0), traffic(5, 9, 3000, 0), closing).counts(), even.counts())
	wantWarnings(t, source)
}

func TestAGapIsCountedOnceAcrossCheckpoints(t *testing.T) {
	t.Parallel()
	location := topics(t)(1)
	produce(t, location,
		documented("sequence=0 marks=0:5,4096:6,8192:7", 9000),
		documented("sequence=3 step=9", 9000),
		documented("sequence=4 step=9 end=1", 1))
	all, source := readSaving(t, location, 0, 10)
	equal(t, []string{"5 false 4096", "6 false 4096", "7 false 808", "9 false 9001", "10 true 0"}, all.counts())
	wantWarnings(t, source, "lost 2 of its messages")
}

func TestALiveProbeThatStartsBehindIsNotPutOff(t *testing.T) {
	t.Parallel()
	location, now := topics(t)(1), time.Now().UnixNano()/int64(capture.Step)
	first := writer(t, location, traffic(now-100, now-50, 1, 0)).sync()
	s := open(t, location, Options{})
	all := readTo(t, s, nil, now-50, false)
	second := writer(t, location)
	check(first.sync().Write(traffic(now-49, now, 1, 0)))
	check(second.Write(traffic(now-90, now, 1, 0)))
	first.sync()
	second.sync()
	equal(t, fmt.Sprint(now-1, false, 2), readTo(t, s, all, now, false).counts()[99])
}
