package format

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"weir/infer/alert"
)

const product = "Weir"

// A rank is a severity on each format's scale.
type rank struct{ ecs, ocsf, cef int }

// The ECS numbers are those that Elastic Security gives its own four levels.
var ranks = map[alert.Severity]rank{
	alert.Info: {0, 1, 1}, alert.Low: {21, 2, 3}, alert.Medium: {47, 3, 5}, alert.High: {73, 4, 8}, alert.Critical: {99, 5, 10},
}

func rankOf(a *alert.Alert) rank { return cmp.Or(ranks[a.Severity], ranks[alert.Info]) }

// attack reports whether an analyst should act on a.
func attack(a *alert.Alert) bool { return a.Verdict == alert.DDoS && !a.Test }

// class names the kind of event, such as ddos-start, in letters and hyphens.
func class(a *alert.Alert) string {
	switch {
	case a.Test:
		return "test"
	case a.Event == alert.Heartbeat:
		return string(a.Event)
	}
	return strings.Map(func(r rune) rune {
		if r < 'a' || r > 'z' {
			return '-'
		}
		return r
	}, string(a.Verdict)+"-"+string(a.Event))
}

// subject names an incident's kind for people. Like title, it holds no text of the alert's.
func subject(a *alert.Alert) string {
	switch {
	case a.Test:
		return "Test alert"
	case a.Event == alert.Heartbeat:
		return "Heartbeat"
	case a.Verdict == alert.FlashCrowd:
		return "Flash crowd"
	}
	return "DDoS attack"
}

var verbs = map[alert.Event]string{alert.Start: " started", alert.Update: " continues", alert.End: " ended", alert.Acted: " mitigation"}

func title(a *alert.Alert) string {
	if a.Test {
		return subject(a)
	}
	return subject(a) + verbs[a.Event]
}

// sentence sums an alert up.
func sentence(a *alert.Alert) string {
	if a.Event == alert.Heartbeat {
		return fmt.Sprintf("Heartbeat of %s; the next is due in %g s", a.Sensor, a.Interval)
	}
	if a.Action != nil {
		return fmt.Sprintf("%s on %v: %v", title(a), a.Target, a.Action)
	}
	return fmt.Sprintf("%s on %v: %s", title(a), a.Target, strings.Join(append(slices.Clone(a.Vectors), a.Rate.String()), ", "))
}

// A tuple is what fits the formats' fields for one connection. A field is set
// only if it holds for most of the traffic, since SIEMs correlate on them.
type tuple struct {
	src, dst         netip.Addr // dst is invalid for a prefix
	srcPort, dstPort uint16
	protocol         string // in lower case
}

func tupleOf(a *alert.Alert) (t tuple) {
	const most = 0.5
	if a.Target.IsSingleIP() {
		t.dst = a.Target.Addr()
	}
	if len(a.Sources) > 0 && a.Sources[0].Share > most {
		t.src = a.Sources[0].Address
	}
	if f := a.Fingerprint; f != nil && f.Coverage > most && len(f.Match.Protocols) == 1 {
		t.protocol = f.Match.Protocols.String()
	}
	if p := a.SourcePorts; len(p) > 0 && p[0].Share > most {
		t.srcPort, t.protocol = p[0].Port, p[0].Protocol
	}
	if p := a.DestinationPorts; len(p) > 0 && p[0].Share > most {
		t.dstPort, t.protocol = p[0].Port, p[0].Protocol
	}
	return t
}

func addresses(sources []alert.Source) (texts []string) {
	for _, s := range sources {
		texts = append(texts, s.Address.String())
	}
	return texts
}

// deed names a change in mitigation, such as add-drop or dry-run-remove-limit.
func deed(act *alert.Action) string {
	text := string(act.Change) + "-" + string(act.Effect)
	if act.DryRun {
		return "dry-run-" + text
	}
	return text
}

// filter is that of an action's rule, or else of the fingerprint.
func filter(a *alert.Alert) string {
	if a.Action != nil {
		return a.Action.Tcpdump
	}
	if a.Fingerprint == nil {
		return ""
	}
	return a.Fingerprint.Tcpdump
}

// A term is an entry of MITRE ATT&CK.
type term struct {
	ID   string `json:"uid"`
	Name string `json:"name"`
}

var (
	impact   = term{"TA0040", "Impact"}
	network  = term{"T1498", "Network Denial of Service"}
	endpoint = term{"T1499", "Endpoint Denial of Service"}
)

// technique places an attack by its largest vector.
func technique(a *alert.Alert) (technique, subtechnique term) {
	var vector string
	if len(a.Vectors) > 0 {
		vector = a.Vectors[0]
	}
	switch {
	case strings.HasSuffix(vector, "_amplification") || strings.HasSuffix(vector, "_reflection"):
		return network, term{"T1498.002", "Reflection Amplification"}
	case vector == "syn_flood" || vector == "ack_flood":
		return endpoint, term{"T1499.001", "OS Exhaustion Flood"}
	case slices.Contains([]string{"http_flood", "tls_flood", "connection_flood", "dns_query_flood", "slow_exhaustion"}, vector):
		return endpoint, term{"T1499.002", "Service Exhaustion Flood"}
	}
	return network, term{"T1498.001", "Direct Network Flood"}
}
