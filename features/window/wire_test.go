package window

import (
	"bytes"
	"reflect"
	"testing"
	"unsafe"

	"weir/capture/packet"
	"weir/features/tag"
)

func FuzzSummary(f *testing.F) {
	sent := Summary{
		Hosts: []Host{{Packets: 2, End: 1}}, Counts: appendCount(nil, Packets, 2),
		Tags: []HostTag{{0, tag.Count{Tag: 3, Packets: 2}}}, Samples: []Sample{{9, packet.Header{Time: 5, TTL: 64}}},
	}
	var got Summary
	if err := got.Parse(sent.Append(nil)); err != nil || !reflect.DeepEqual(got, sent) {
		f.Fatalf("got %+v, %v", got, err)
	}
	f.Add(sent.Append(nil))
	f.Add(sent.Append(nil)[:60])
	f.Fuzz(func(t *testing.T, data []byte) {
		var s, again Summary
		if s.Parse(data) != nil {
			return
		}
		if err := again.Parse(s.Append(nil)); err != nil || !bytes.Equal(again.Append(nil), s.Append(nil)) {
			t.Fatalf("it does not come back: %v", err)
		}
		NewJudge(Options{Samples: true, Tagged: true}).Close([]*Summary{&s})
	})
}

// Summaries wait on a topic across an upgrade, so a change here needs a new version of package relay.
func TestTheLayoutOfSummariesStands(t *testing.T) {
	var h packet.Header
	got := []uintptr{uintptr(layout), unsafe.Offsetof(h.Length), unsafe.Offsetof(h.Traits), unsafe.Offsetof(h.FragmentID), unsafe.Offsetof(h.MACs)}
	if want := []uintptr{0x68_000c_0020, 48, 66, 76, 83}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %#v", got)
	}
}
