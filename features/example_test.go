package features_test

import (
	"errors"
	"fmt"
	"log"
	"net/netip"
	"time"

	"weir/capture"
	"weir/capture/packet"
	"weir/features"
	"weir/features/column"
	"weir/features/flow"
)

// A query and its answer make one row. Real headers come from packet.Decode,
// and the marks between them from a capture.Source.
func ExampleMeter() {
	meter := features.NewMeter(features.Config{
		Settings: features.DefaultSettings(),
		Flows:    flow.Select([]string{"src_ip", "bwd_bytes"}),
		Budget:   flow.NewBudget(64 << 20),
	}, nil, func(b *column.Batch) error {
		for row := range b.Len {
			fmt.Printf("%s got %d bytes\n", b.Vectors[b.Index("src_ip")].Text(row), b.Vectors[b.Index("bwd_bytes")].Ints[row])
		}
		return nil
	})
	query := packet.Tuple{
		Src: packet.AddrOf(netip.MustParseAddr("192.0.2.1")), SrcPort: 40000,
		Dst: packet.AddrOf(netip.MustParseAddr("192.0.2.53")), DstPort: 53, Protocol: packet.UDP,
	}
	lane := packet.Lane(query.Src, query.Dst)

	_, opening := meter.Mark(capture.Mark{Step: 0}, nil)
	adding := meter.Add([]packet.Header{
		{Tuple: query, Lane: lane, Length: 60},
		{Tuple: query.Reverse(), Lane: lane, Length: 120, Time: int64(time.Millisecond)},
	})
	_, ending := meter.Mark(capture.Mark{Step: 1, Restart: true}, nil)
	if err := errors.Join(opening, adding, ending); err != nil {
		log.Fatal(err)
	}
	// Output: 192.0.2.1 got 120 bytes
}
