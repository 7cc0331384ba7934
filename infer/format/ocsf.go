package format

import (
	"cmp"
	"encoding/json"
	"math"
	"time"

	"weir/infer/alert"
	"weir/internal/version"
)

const (
	ocsfVersion      = "1.8.0"
	findings         = 2
	detectionFinding = 2004
	other            = 99
	machineLearning  = 4
)

// An ocsfStage is an event's activity, and the status that it leaves its finding in.
type ocsfStage struct {
	activity, status int
	name             string
}

var (
	ocsfStages     = map[alert.Event]ocsfStage{alert.Start: {1, 1, "Create"}, alert.Update: {2, 2, "Update"}, alert.End: {3, 4, "Close"}}
	ocsfSeverities = [...]string{1: "Informational", "Low", "Medium", "High", "Critical"}
	ocsfDirections = map[alert.Direction]int{alert.Inbound: 1, alert.Outbound: 2, alert.Internal: 3}
)

// ocsf writes a Detection Finding, or for a heartbeat a Base Event, with the whole alert under "unmapped".
func ocsf(a *alert.Alert) ([]byte, error) {
	own, err := alert.JSON(a)
	if err != nil {
		return nil, err
	}
	stage := cmp.Or(ocsfStages[a.Event], ocsfStage{other, 0, string(a.Event)})
	metadata := object{
		"version": ocsfVersion, "uid": a.EventID, "correlation_uid": a.ID, "event_code": class(a), "log_source": a.Sensor,
		"product": object{"name": product, "vendor_name": product, "version": version.Number},
	}.known()
	doc := object{
		"activity_id": stage.activity, "activity_name": stage.name, "category_uid": 0, "class_uid": 0, "type_uid": other,
		"time": a.Time.UnixMilli(), "message": sentence(a), "metadata": metadata, "unmapped": json.RawMessage(own),
		"severity_id": rankOf(a).ocsf, "severity": ocsfSeverities[rankOf(a).ocsf],
	}
	if a.Event == alert.Heartbeat {
		return json.Marshal(doc)
	}
	finding := object{
		"uid": a.ID, "title": subject(a) + " on " + a.Target.String(), "types": a.Vectors,
		"first_seen_time": millis(a.FirstSeen), "last_seen_time": millis(a.LastSeen),
		"analytic": object{"type_id": machineLearning, "name": product},
	}.known()
	if doc["is_alert"] = attack(a); attack(a) {
		main, sub := technique(a)
		finding["attacks"] = []object{{"tactic": impact, "technique": main, "sub_technique": sub}}
	}
	if a.Test {
		metadata["labels"] = []string{"test"}
	}
	if a.Event == alert.End {
		doc.with(object{"end_time": millis(a.LastSeen), "duration": a.LastSeen.Sub(a.FirstSeen).Milliseconds(), "status_detail": a.Ending})
	}
	return json.Marshal(doc.with(object{
		"category_uid": findings, "category_name": "Findings", "class_uid": detectionFinding, "class_name": "Detection Finding",
		"type_uid": 100*detectionFinding + stage.activity, "status_id": stage.status, "start_time": millis(a.FirstSeen),
		"confidence_score": int(math.Round(100 * a.Score)), "finding_info": finding, "evidences": []object{ocsfEvidence(a)},
	}))
}

func ocsfEvidence(a *alert.Alert) object {
	t, family := tupleOf(a), 6
	if a.Target.Addr().Is4() {
		family = 4
	}
	evidence := object{
		"dst_endpoint":    object{"name": a.Target, "ip": t.dst, "port": t.dstPort}.known(),
		"connection_info": object{"direction_id": ocsfDirections[a.Direction], "protocol_ver_id": family}.with(object{"protocol_name": t.protocol}),
	}
	if t.src.IsValid() { // a port alone is no endpoint
		evidence["src_endpoint"] = object{"ip": t.src, "port": t.srcPort}.known()
	}
	return evidence
}

// millis is 0 for the zero time.
func millis(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixMilli()
}
