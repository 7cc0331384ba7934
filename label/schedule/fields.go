package schedule

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"time"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"weir/capture/match"
	"weir/capture/packet"
	"weir/label/stamp"
)

// A field is a CSV column or a YAML key.
type field int

const (
	fieldLabel field = iota
	fieldStart
	fieldEnd
	fieldSrc
	fieldDst
	fieldProtocol
	fieldSrcPort
	fieldDstPort
	fieldName
	fieldAttempted
	fieldDate
	fieldZone
	fieldNote
	fields
)

var fieldNames = [fields]string{
	"label", "start", "end", "src", "dst", "protocol", "src_port", "dst_port", "name", "attempted", "date", "timezone", "note",
}

// spellings match a field's name once only its letters are left.
var spellings = func() (all [fields]*regexp.Regexp) {
	const src, dst, address = `(src|source)`, `(dst|dest|destination)`, `(ips?|addr|address|addresses|hosts?|prefix|net)?`
	for f, pattern := range [fields]string{
		`labels?|class|attack|attacktype`, `(start|begin|from)(time)?`, `(end|stop|finish|until|to)(time)?`,
		`(` + src + `|attackers?)` + address, `(` + dst + `|victims?|targets?)` + address, `proto|protocols?`,
		`(s|` + src + `)ports?`, `(d|` + dst + `)ports?`, `name|rule|rulename`, `attempted`, `date|day`, `timezone|zone|tz`,
		`notes?|comments?|description|remarks?|unnamed|index|id`,
	} {
		all[f] = regexp.MustCompile(`^(` + pattern + `)$`)
	}
	return all
}()

var notLetter = regexp.MustCompile(`[^\pL]`)

func fieldOf(name string) (field, bool) {
	letters := notLetter.ReplaceAllString(strings.ToLower(name), "")
	for f, spelling := range spellings {
		if spelling.MatchString(letters) {
			return field(f), true
		}
	}
	return fieldNote, letters == ""
}

// errUnknown refuses a name, because ignoring a misspelt condition would widen the rule.
func errUnknown(kind, name string) error {
	return fmt.Errorf("unknown %s %q; use %s", kind, name, strings.Join(fieldNames[:], ", "))
}

// A draft is a rule as it was written.
type draft struct {
	line  int
	cells [fields]string
}

// when returns a time's text, with the date of the date column.
func (d *draft) when(f field) string {
	// A time that is "n/a" is not known, which is not the same as open.
	if text := strings.ToLower(d.cells[f]); match.Anything(text) && text != "n/a" {
		return ""
	}
	if date := d.cells[fieldDate]; date != "" && stamp.ClockOnly(d.cells[f]) {
		return date + " " + d.cells[f]
	}
	return d.cells[f]
}

// finish turns a file's drafts into rules.
func finish(file string, drafts []draft, times stamp.Parser) ([]Rule, error) {
	if len(drafts) == 0 {
		return nil, fmt.Errorf("%s has no rules", file)
	}
	// One date such as 13/07/2017 settles the order for the whole file.
	for i := 0; i < len(drafts) && times.Order == ""; i++ {
		times.Order = cmp.Or(stamp.OrderOf(drafts[i].when(fieldStart)), stamp.OrderOf(drafts[i].when(fieldEnd)))
	}
	rules := make([]Rule, len(drafts))
	for i := range drafts {
		r := &rules[i]
		r.Origin = fmt.Sprintf("%s:%d", file, drafts[i].line)
		if err := drafts[i].fill(r, times); err != nil {
			return nil, fmt.Errorf("%s: %w", r.Origin, err)
		}
	}
	return rules, nil
}

func (d *draft) fill(r *Rule, times stamp.Parser) error {
	var (
		errs [fields]error
		c    = &d.cells
	)
	if c[fieldZone] != "" {
		var err error
		if times.Zone, err = stamp.Zone(c[fieldZone]); err != nil {
			return err
		}
	}
	r.Label, r.Name = tidy(c[fieldLabel]), tidy(c[fieldName])
	r.Start, errs[fieldStart] = parseTime(d.when(fieldStart), times)
	r.End, errs[fieldEnd] = parseTime(d.when(fieldEnd), times)
	if c[fieldEnd] != "" && stamp.DateOnly(c[fieldEnd]) {
		errs[fieldEnd] = fmt.Errorf("%q is ambiguous without a time of day; add 00:00 for that day's start or 24:00 for its end", c[fieldEnd])
	}
	if c[fieldDate] != "" && (r.Start.IsZero() || r.End.IsZero()) {
		errs[fieldDate] = fmt.Errorf("%q needs a start and an end; a whole day is 00:00 to 24:00", c[fieldDate])
	}
	r.Src, errs[fieldSrc] = match.ParsePrefixes(c[fieldSrc])
	r.Dst, errs[fieldDst] = match.ParsePrefixes(c[fieldDst])
	r.Protocols, errs[fieldProtocol] = match.ParseProtocols(c[fieldProtocol])
	r.SrcPorts, errs[fieldSrcPort] = match.ParsePorts(c[fieldSrcPort])
	r.DstPorts, errs[fieldDstPort] = match.ParsePorts(c[fieldDstPort])
	r.Attempted, errs[fieldAttempted] = parseAttempted(c[fieldAttempted])
	for f, err := range errs {
		if err != nil {
			return fmt.Errorf("%s %w", fieldNames[f], err)
		}
	}
	return r.Check()
}

// tidy drops what cannot be seen, so that labels which look the same are one class.
func tidy(text string) string {
	return norm.NFC.String(strings.Join(strings.Fields(strings.Map(func(r rune) rune {
		if unicode.IsGraphic(r) || unicode.IsSpace(r) || unicode.Is(unicode.Join_Control, r) {
			return r
		}
		return -1
	}, text)), " "))
}

func parseTime(text string, times stamp.Parser) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	return times.Parse(text)
}

func parseAttempted(text string) (Attempted, error) {
	switch strings.ToLower(text) {
	case "", "-", "no", "n", "false", "off", "0", "0.0":
		return "", nil
	case "yes", "y", "true", "on", "x", "1", "1.0":
		return Always, nil
	case string(NoPayload), "no payload", "no-payload":
		return NoPayload, nil
	}
	return "", fmt.Errorf("%q is not yes, no or %s", text, NoPayload)
}

func hasPorts(protocol uint8) bool { return (&packet.Tuple{Protocol: protocol}).HasPorts() }
