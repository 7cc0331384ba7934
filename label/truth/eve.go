package truth

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"weir/label/stamp"
)

// detectEVE knows Suricata's EVE log.
func detectEVE(line string, _ int) (*Format, error) {
	if !strings.HasPrefix(line, "{") || !strings.Contains(line, `"event_type"`) {
		return nil, nil //nolint:nilnil // another format
	}
	return &Format{name: "Suricata EVE", reader: eveReader}, nil
}

type eveEvent struct {
	Type     string      `json:"event_type"`
	Time     string      `json:"timestamp"`
	FlowID   json.Number `json:"flow_id"`
	Src      string      `json:"src_ip"`
	SrcPort  json.Number `json:"src_port"`
	Dst      string      `json:"dest_ip"`
	DstPort  json.Number `json:"dest_port"`
	Protocol string      `json:"proto"`
	Alert    struct {
		Signature string `json:"signature"`
		Category  string `json:"category"`
	} `json:"alert"`
	Flow struct {
		Start string `json:"start"`
		End   string `json:"end"`
	} `json:"flow"`
}

// eveReader makes a row of each alert, from its flow's start. The flow's own
// event, if the log has one, carries its first alert on to the flow's end.
func eveReader(times stamp.Parser) func(string, *entry) error {
	parse := func(text string) (time.Time, error) {
		if t, err := time.Parse("2006-01-02T15:04:05Z0700", text); err == nil && t.Year() <= 2200 {
			return t, nil
		}
		return times.Parse(text)
	}
	alerted := map[json.Number]entry{}
	return func(line string, e *entry) error {
		if !strings.Contains(line, `"alert`) { // most lines, and "alerted" is a flow's key
			if line = strings.TrimSpace(line); line[0] != '{' || line[len(line)-1] != '}' {
				return errors.New("not an event in JSON")
			}
			return errNoRow
		}
		var event eveEvent
		if err := json.Unmarshal([]byte(line), &event); err != nil {
			return fmt.Errorf("not an event in JSON: %w", err)
		}
		first, known := alerted[event.FlowID]
		if event.Type == "flow" && known {
			delete(alerted, event.FlowID)
			end, err := parse(event.Flow.End)
			*e = first
			e.end = end.Add(time.Millisecond)
			return err
		}
		if event.Type != "alert" || event.Src == "" {
			return errNoRow
		}
		if err := parseTuple(&e.tuple, event.Src, string(event.SrcPort), event.Dst, string(event.DstPort), event.Protocol); err != nil {
			return err
		}
		at, err := parse(event.Time)
		if err != nil {
			return err
		}
		if e.start, err = parse(cmp.Or(event.Flow.Start, event.Time)); err != nil {
			return err
		}
		e.end = at.Add(time.Millisecond)
		e.class.Label, e.class.Detail = cmp.Or(event.Alert.Category, event.Alert.Signature, "alert"), event.Alert.Signature
		if e.class.Label == "Not Suspicious Traffic" || e.class.Label == "Unknown Traffic" {
			e.class.Label = "unknown"
		}
		if event.FlowID != "" && (!known || first.class.Label == "unknown") {
			alerted[event.FlowID] = *e
		}
		return nil
	}
}
