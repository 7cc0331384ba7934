package truth

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"weir/label/stamp"
)

var errUnlabelled = errors.New("this Zeek log lacks a label or a field of the connection; use conn.log.labeled")

// detectZeek knows a conn.log with labels added, as text or as JSON.
func detectZeek(line string, number int) (*Format, error) {
	const name = "Zeek conn.log.labeled"
	if strings.HasPrefix(line, "{") && strings.Contains(line, `"id.orig_h"`) {
		if !strings.Contains(line, `"label"`) {
			return nil, errUnlabelled
		}
		return &Format{name: name, reader: zeekJSON}, nil
	}
	// IoT-23 sets its labels off with three spaces.
	tabs := func(line string) string { return strings.ReplaceAll(line, "   ", "\t") }
	l := newLayout(tabs(strings.TrimLeft(strings.TrimPrefix(line, "#fields"), "\t ")))
	l.tuple = [5]int{l.column("idorigh"), l.column("idorigp"), l.column("idresph"), l.column("idrespp"), l.column("proto")}
	if l.tuple[0] < 0 {
		return nil, nil //nolint:nilnil // another format
	}
	when, duration, label, detail := l.column("ts"), l.column("duration"), l.column("label"), l.column("detailedlabel")
	if !l.need(when, duration, label, max(detail, 0)) {
		return nil, errUnlabelled
	}
	spaced := strings.Contains(line, "   ")
	reader := func(times stamp.Parser) func(string, *entry) error {
		return func(line string, e *entry) error {
			if spaced {
				line = tabs(line)
			}
			if err := l.cut(line, &e.tuple); err != nil {
				return err
			}
			return e.fromZeek(l.cell(when), l.cell(duration), l.cell(label), l.cell(detail), times)
		}
	}
	return &Format{name: name, skip: number, reader: reader}, nil
}

func zeekJSON(times stamp.Parser) func(string, *entry) error {
	return func(line string, e *entry) error {
		var c struct {
			Time     json.RawMessage `json:"ts"`
			Src      string          `json:"id.orig_h"`
			SrcPort  json.Number     `json:"id.orig_p"`
			Dst      string          `json:"id.resp_h"`
			DstPort  json.Number     `json:"id.resp_p"`
			Protocol string          `json:"proto"`
			Duration json.Number     `json:"duration"`
			Label    string          `json:"label"`
			Detail   string          `json:"detailedlabel"`
		}
		if err := json.Unmarshal([]byte(line), &c); err != nil {
			return fmt.Errorf("not a connection in JSON: %w", err)
		}
		if err := parseTuple(&e.tuple, c.Src, string(c.SrcPort), c.Dst, string(c.DstPort), c.Protocol); err != nil {
			return err
		}
		return e.fromZeek(strings.Trim(string(c.Time), `"`), string(c.Duration), c.Label, c.Detail, times)
	}
}

func (e *entry) fromZeek(when, duration, label, detail string, times stamp.Parser) (err error) {
	if e.start, err = parseTime(when, times); err != nil {
		return err
	}
	length, err := parseDuration(duration, time.Second)
	e.end = e.start.Add(length + time.Millisecond)
	unset := func(text string) bool { return text == "" || text == "-" || text == "(empty)" }
	// Stratosphere calls Background what nobody has looked at.
	if e.class.Label = label; unset(label) || strings.EqualFold(label, "background") {
		e.class.Label = "unknown"
	}
	if !unset(detail) {
		e.class.Detail = detail
	}
	return err
}
