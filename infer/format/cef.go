package format

import (
	"fmt"
	"math"
	"net/netip"
	"strings"

	"weir/infer/alert"
	"weir/internal/version"
)

var (
	cefEscapes    = strings.NewReplacer(`\`, `\\`, "=", `\=`, "\n", `\n`, "\r", `\r`)
	cefDirections = map[alert.Direction]string{alert.Inbound: "0", alert.Outbound: "1"}
)

// cefValue escapes a value. Control characters that CEF has no escape for become spaces.
func cefValue(text string) string {
	return strings.Map(func(r rune) rune {
		if breaks(r) {
			return ' '
		}
		return r
	}, cefEscapes.Replace(text))
}

// cef writes ArcSight's Common Event Format. The header holds none of the alert's own text.
func cef(a *alert.Alert) ([]byte, error) {
	const custom, message = 4000, 1023
	p := pairs{separator: ' ', escape: cefValue}
	p.text = fmt.Appendf(nil, "CEF:0|%s|%s|%s|%s|%s|%d|", product, product, version.Number, class(a), title(a), rankOf(a).cef)
	slot := func(key, label string, value any) {
		if p.add(key, value) {
			p.add(key+"Label", label)
		}
	}
	// src and dst take IPv4 only.
	address := func(v4, v6, label string, addr netip.Addr) {
		if addr.Is4() {
			p.add(v4, addr)
		} else {
			slot(v6, label, addr)
		}
	}
	p.add("externalId", clip(a.EventID, 40))
	p.add("rt", millis(a.Time))
	p.add("dvchost", clip(a.Sensor, 100))
	if a.Event != alert.Heartbeat {
		t := tupleOf(a)
		p.add("cat", clip(string(a.Verdict), message))
		address("src", "c6a2", "Source IPv6 Address", t.src)
		address("dst", "c6a3", "Destination IPv6 Address", t.dst)
		p.add("spt", t.srcPort)
		p.add("dpt", t.dstPort)
		p.add("proto", clip(strings.ToUpper(t.protocol), 31))
		p.add("deviceDirection", cefDirections[a.Direction])
		p.add("start", millis(a.FirstSeen))
		if a.Event == alert.End {
			p.add("end", millis(a.LastSeen))
			p.add("reason", clip(string(a.Ending), message))
		}
		if a.Action != nil {
			p.add("act", clip(deed(a.Action), 63))
			slot("flexString1", "rule", clip(a.Action.Rule, message))
		}
		p.add("in", min(a.Totals.Bytes, math.MaxInt32))
		slot("cs1", "target", a.Target)
		slot("cs2", "incident", clip(a.ID, custom))
		slot("cs3", "vectors", clip(strings.Join(a.Vectors, ","), custom))
		slot("cs4", "group", clip(a.Group, custom))
		slot("cn1", "packetsPerSecond", a.Rate.Packets)
		slot("cn2", "bitsPerSecond", a.Rate.Bits)
		slot("cn3", "packets", a.Totals.Packets)
		slot("flexNumber1", "bytes", a.Totals.Bytes)
		slot("cfp1", "score", a.Score)
		slot("cs5", "topSources", clip(strings.Join(addresses(a.Sources), ","), custom))
		if text := filter(a); len(text) <= custom { // half a filter would match other packets
			slot("cs6", "filter", text)
		}
	}
	p.add("msg", clip(sentence(a), message))
	return p.text, nil
}
