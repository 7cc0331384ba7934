package window_test

import (
	"testing"

	"weir/capture/packet"
	"weir/features/window"
)

func TestBurstsLeaveNoMemoryInQuietSummaries(t *testing.T) {
	sweep := make([]packet.Header, 5000)
	for i := range sweep {
		sweep[i].Dst.Lo = uint64(i)
	}
	counting, summaries := window.NewCounting(true), make([]window.Summary, 50)
	for step := range 5000 {
		if counting.Add(sweep[:1], nil); step%101 == 0 {
			counting.Add(sweep, nil)
		}
		counting.Close(&summaries[step%len(summaries)], 1)
	}
	room := 0
	for _, s := range summaries {
		room += cap(s.Hosts)
	}
	if room > 3*len(sweep) {
		t.Errorf("the summaries have room for %d hosts", room)
	}
}
