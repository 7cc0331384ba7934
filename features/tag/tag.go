// Package tag is how labels pass through feature extraction: as opaque numbers
// that are carried and counted, and that no feature reads.
package tag

import "weir/capture/packet"

// A Tag stands for a rule. Where several apply to a flow, the lowest wins.
type Tag uint32

// None is the tag of a packet that matches no rule.
const None Tag = ^Tag(0)

// A Pair holds one header's tags.
type Pair struct {
	Flow   Tag // the first rule that matches in either direction
	Window Tag // the first rule that matches the way that the packet travels
}

// A Tagger tags headers. One goroutine uses it at a time.
type Tagger interface {
	// Tag sets tags[i] for each headers[i].
	Tag(headers []packet.Header, tags []Pair)
}

// A Count is the number of a row's packets that had one tag.
type Count struct {
	Tag     Tag
	Packets uint32
}
