package alert

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// JSON is Weir's own format. deploy/alert.schema.json describes it.
func JSON(a *Alert) ([]byte, error) {
	if a.Event != Heartbeat {
		return json.Marshal(a)
	}
	return json.Marshal(struct {
		Version  int       `json:"version"`
		ID       string    `json:"id"`
		EventID  string    `json:"event_id"`
		Event    Event     `json:"event"`
		Time     time.Time `json:"time"`
		Sensor   string    `json:"sensor"`
		Interval float64   `json:"interval_seconds"`
	}{a.Version, a.ID, a.EventID, a.Event, a.Time, a.Sensor, a.Interval})
}

// ErrNewer is the cause of errors about an alert of a later version.
var ErrNewer = fmt.Errorf("this Weir reads alerts up to version %d", Version)

// Parse reads what JSON writes.
func Parse(text []byte) (*Alert, error) {
	a := &Alert{Version: Version}
	switch err := json.Unmarshal(text, a); {
	case a.Version > Version:
		return nil, fmt.Errorf("the alert has version %d, and %w", a.Version, ErrNewer)
	case err != nil:
		return nil, fmt.Errorf("not an alert in Weir's JSON: %w", err)
	case a.ID == "" || a.EventID == "" || a.Event == "" || a.Time.IsZero() || a.Event != Heartbeat && !a.Target.IsValid():
		return nil, errors.New("not an alert in Weir's JSON: it lacks id, event_id, event, time or target")
	}
	return a, nil
}

const maxLine = 16 << 20

// Scan calls fn with the text of each alert in a file of JSON lines, or of
// indented objects or an array as jq writes them. The text is valid until fn
// returns, and may be damaged: Parse tells.
func Scan(r io.Reader, fn func(text []byte) error) error {
	in := bufio.NewReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)))
	for {
		head, err := in.Peek(2)
		switch {
		case len(head) == 0 && errors.Is(err, io.EOF):
			return nil
		case len(head) == 0:
			return err
		case len(bytes.TrimSpace(head[:1])) == 0:
			_, _ = in.Discard(1) // it was peeked at
		case head[0] == '[' || string(head) == "{\n" || string(head) == "{\r":
			return scanValues(json.NewDecoder(in), head[0] == '[', fn)
		case head[0] == '{':
			return scanLines(in, fn)
		default:
			return errors.New("not a file of alerts in Weir's JSON")
		}
	}
}

func scanLines(r io.Reader, fn func([]byte) error) error {
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, maxLine)
	for lines.Scan() {
		if line := bytes.TrimSpace(lines.Bytes()); len(line) > 0 && !isSummary(line) {
			if err := fn(line); err != nil {
				return err
			}
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("a line is over the limit of %d MB", maxLine>>20)
	}
	return lines.Err()
}

func scanValues(d *json.Decoder, array bool, fn func([]byte) error) error {
	if array {
		_, _ = d.Token() // the bracket that was peeked at
	}
	for d.More() {
		var text json.RawMessage
		if err := d.Decode(&text); err != nil {
			return fmt.Errorf("not valid JSON after byte %d: %w", d.InputOffset(), err)
		}
		if !isSummary(text) {
			if err := fn(text); err != nil {
				return err
			}
		}
	}
	if _, err := d.Token(); err != nil && (array || !errors.Is(err, io.EOF)) {
		return fmt.Errorf("not valid JSON after byte %d: %w", d.InputOffset(), err)
	}
	if d.More() { // another array, as in a log of a webhook's requests
		return scanValues(d, true, fn)
	}
	return nil
}

var summaryKey = regexp.MustCompile(`"(packets|sinks|forwarded)":`)

// isSummary recognises what --json prints after the alerts.
func isSummary(text []byte) bool {
	return !bytes.Contains(text, []byte(`"event`)) && summaryKey.Match(text)
}
