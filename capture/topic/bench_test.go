package topic

import (
	"errors"
	"io"
	"testing"

	"weir/capture"
)

// trip writes a run of so many chunks to a new topic, and reads it back.
func trip(b *testing.B, location string, c capture.Chunk, chunks int) {
	w := must(NewWriter(b.Context(), location, "bench"))
	for i := range chunks {
		c.Marks[0].Step = int64(i)
		check(w.Write(c))
	}
	check(w.Close())
	s := must(Open(b.Context(), location, untilEnd))
	for {
		if _, err := s.Next(b.Context()); errors.Is(err, io.EOF) {
			break
		} else {
			check(err)
		}
	}
	equal(b, int64(chunks*len(c.Records)), s.Report().Inputs[0].Packets)
	check(s.Close())
}

func BenchmarkTrip(b *testing.B) {
	for _, load := range []struct {
		name                  string
		chunks, packets, size int
	}{{"ten", 1, 10, 96}, {"sparse", 1e6, 1, 96}, {"headers", 1000, 1000, 96}, {"full", 100, 1000, 1500}} {
		b.Run(load.name, func(b *testing.B) {
			topic, c := topics(b), traffic(0, 0, load.packets, load.size)
			b.ReportAllocs()
			for b.Loop() {
				trip(b, topic(defaultPartitions), c, load.chunks)
			}
			b.ReportMetric(float64(b.N*load.chunks*load.packets)/b.Elapsed().Seconds(), "packets/s")
		})
	}
}
