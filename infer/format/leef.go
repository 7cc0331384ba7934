package format

import (
	"fmt"
	"net/url"
	"strings"

	"weir/infer/alert"
	"weir/internal/version"
)

// leefValue percent-encodes what must stay out of a value, since LEEF has no escapes.
func leefValue(text string) string {
	var b strings.Builder
	for _, r := range text {
		if breaks(r) || strings.ContainsRune("^|%", r) {
			b.WriteString(url.QueryEscape(string(r)))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

// leef writes QRadar's Log Event Extended Format 2.0. Its delimiter is a caret,
// as relays such as rsyslog rewrite tabs.
func leef(a *alert.Alert) ([]byte, error) {
	p := pairs{separator: '^', escape: leefValue}
	p.text = fmt.Appendf(nil, "LEEF:2.0|%s|%s|%s|%s|^|", product, product, version.Number, class(a))
	p.add("eventId", a.EventID)
	p.add("devTime", fmt.Sprintf("%013d", a.Time.UnixMilli())) // QRadar knows milliseconds by their 13 digits
	p.add("sev", rankOf(a).cef)
	p.add("sensor", a.Sensor)
	if a.Event == alert.Heartbeat {
		p.add("cat", a.Event)
		p.add("intervalSeconds", a.Interval)
		return p.text, nil
	}
	t := tupleOf(a)
	p.add("cat", a.Verdict)
	p.add("src", t.src)
	p.add("dst", t.dst)
	p.add("srcPort", t.srcPort)
	p.add("dstPort", t.dstPort)
	p.add("proto", strings.ToUpper(t.protocol))
	p.add("target", a.Target)
	p.add("incident", a.ID)
	p.add("vectors", strings.Join(a.Vectors, ","))
	p.add("score", a.Score)
	p.add("group", a.Group)
	p.add("direction", a.Direction)
	p.add("packetsPerSecond", a.Rate.Packets)
	p.add("bitsPerSecond", a.Rate.Bits)
	p.add("srcPackets", a.Totals.Packets)
	p.add("srcBytes", a.Totals.Bytes)
	p.add("firstSeen", millis(a.FirstSeen))
	p.add("lastSeen", millis(a.LastSeen))
	p.add("endReason", a.Ending)
	if a.Action != nil {
		p.add("action", deed(a.Action))
		p.add("rule", a.Action.Rule)
		p.add("reason", a.Action.Reason)
	}
	p.add("topSources", strings.Join(addresses(a.Sources), ","))
	p.add("filter", filter(a))
	return p.text, nil
}
