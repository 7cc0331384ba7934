package format

import (
	"encoding/json"
	"fmt"
	"math"

	"weir/infer/alert"
	"weir/internal/version"
)

const ecsVersion = "9.4.0"

// ecs writes Elastic Common Schema, with the whole alert under "weir".
func ecs(a *alert.Alert) ([]byte, error) {
	own, err := alert.JSON(a)
	if err != nil {
		return nil, err
	}
	event := object{
		"id": a.EventID, "kind": "event", "category": []string{"network"}, "type": []string{"info"},
		"action": class(a), "module": "weir", "dataset": "weir.alert", "severity": rankOf(a).ecs,
	}
	doc := object{
		"@timestamp": a.Time, "ecs": object{"version": ecsVersion}, "message": sentence(a), "event": event, "weir": json.RawMessage(own),
		"observer": object{"vendor": product, "product": product, "version": version.Number, "type": "ids", "name": a.Sensor}.known(),
	}
	if a.Event == alert.Heartbeat {
		event["dataset"] = "weir.heartbeat"
		return json.Marshal(doc)
	}
	event.with(object{"start": a.FirstSeen, "risk_score": math.Round(1e4*a.Score) / 100, "reason": a.Ending})
	if a.Event == alert.Start || a.Event == alert.End {
		event["type"] = []string{"info", string(a.Event)}
	}
	if a.Event == alert.End {
		event.with(object{"end": a.LastSeen, "duration": a.LastSeen.Sub(a.FirstSeen)})
	}
	if act := a.Action; act != nil {
		if event["reason"] = act.Reason; act.Change == alert.Failed {
			event["outcome"] = "failure"
		} else if act.Change == alert.Added && !act.DryRun {
			event["type"] = []string{"info", "denied"}
		}
	}
	if attack(a) {
		main, sub := technique(a)
		event["kind"], event["category"] = "alert", []string{"intrusion_detection", "network"}
		doc["threat"] = object{"framework": "MITRE ATT&CK", "tactic": ecsTerm(impact), "technique": ecsTerm(main).with(object{"subtechnique": ecsTerm(sub)})}
	}
	if a.Test {
		doc["tags"] = []string{"test"}
	}
	t, family, related := tupleOf(a), "ipv6", addresses(a.Sources)
	if a.Target.Addr().Is4() {
		family = "ipv4"
	}
	if t.dst.IsValid() {
		related = append(related, t.dst.String())
	}
	return json.Marshal(doc.with(object{
		"source":      object{"ip": t.src, "port": t.srcPort}.known(),
		"destination": object{"address": a.Target, "ip": t.dst, "port": t.dstPort}.known(),
		"network":     object{"type": family, "transport": t.protocol, "direction": a.Direction, "packets": a.Totals.Packets, "bytes": a.Totals.Bytes}.known(),
		"related":     object{"ip": related}.known(),
		"rule":        object{"name": subject(a), "category": a.Verdict}.known(),
		// ECS has no field for a prefix, and a range of addresses needs a length even for a host.
		"weir": json.RawMessage(fmt.Appendf(own[:len(own)-1], `,"target_range":"%v"}`, a.Target.Prefix)),
	}))
}

func ecsTerm(t term) object { return object{"id": []string{t.ID}, "name": []string{t.Name}} }
