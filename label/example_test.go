package label_test

import (
	"fmt"
	"log"
	"net/netip"

	"weir/capture/match"
	"weir/capture/packet"
	"weir/features/column"
	"weir/features/tag"
	"weir/label"
)

func Example() {
	victim := netip.MustParseAddr("198.51.100.20")
	rules, err := label.New([]label.Rule{{Label: "udp_flood", Match: match.Match{Dst: match.Host(victim), Protocols: match.Protocols{packet.UDP}}}})
	if err != nil {
		log.Fatal(err)
	}

	// Feature extraction counts each row's tags. This window has three such packets in four.
	tags := make([]tag.Pair, 1)
	rules.Tagger().Tag([]packet.Header{{Tuple: packet.Tuple{Dst: packet.AddrOf(victim), Protocol: packet.UDP}}}, tags)
	rows := &column.Batch{Len: 1, Tags: [][]tag.Count{{{Tag: tags[0].Window, Packets: 3}, {Tag: tag.None, Packets: 1}}}}

	rows = rules.Labeler(column.Windows).Label(rows)
	fmt.Println(string(rows.Vectors[rows.Index("label")].Text(0)), rows.Vectors[rows.Index("attack_share")].Number(0))
	// Output: udp_flood 0.75
}
