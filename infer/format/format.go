// Package format spells alerts as SIEMs expect them.
package format

import (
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
