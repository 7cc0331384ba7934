// Package format spells alerts as SIEMs expect them, and reads back what they store.
package format

import (
	"encoding/json"
	"fmt"
	"strings"

	"weir/infer/alert"
)

// A Format is a way to write an alert on one line.
type Format struct {
	Name    string
	Spell   alert.Format
	Opening string // how every message begins
}

// The formats.
var (
	JSON = Format{"json", alert.JSON, `{"version":`}
	ECS  = Format{"ecs", ecs, `{"@timestamp":`}
	OCSF = Format{"ocsf", ocsf, `{"activity_id":`}
	CEF  = Format{"cef", cef, "CEF:0|"}
	LEEF = Format{"leef", leef, "LEEF:2.0|"}
)

// All lists the formats.
var All = []Format{JSON, ECS, OCSF, CEF, LEEF}

// Named finds a format, in any letter case.
func Named(name string) (Format, error) {
	for _, f := range All {
		if strings.EqualFold(f.Name, name) {
			return f, nil
		}
	}
	return Format{}, fmt.Errorf("format %q is not json, ecs, ocsf, cef or leef", name)
}

// IsJSON reports whether each message is a JSON object.
func (f Format) IsJSON() bool { return strings.HasPrefix(f.Opening, "{") }

// Parse reads an alert in any of the JSON formats, which each hold all of it, or in a hit of Elastic's.
func Parse(text []byte) (*alert.Alert, error) {
	a, err := alert.Parse(text)
	if err == nil {
		return a, nil
	}
	var outer struct {
		Weir, Unmapped json.RawMessage
		Hit            struct{ Weir json.RawMessage } `json:"_source"`
	}
	_ = json.Unmarshal(text, &outer) // the first error then stands
	for _, inner := range []json.RawMessage{outer.Weir, outer.Unmapped, outer.Hit.Weir} {
		if inner != nil {
			return alert.Parse(inner)
		}
	}
	return nil, err
}
