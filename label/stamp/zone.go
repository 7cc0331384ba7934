package stamp

import (
	"fmt"
	"regexp"
	"strings"
	"sync"
	"time"
	_ "time/tzdata" // Windows and small containers have no zone database
)

var (
	offset = regexp.MustCompile(`(?i)^(?:UTC|GMT|Z)? ?(?:([-+−]) ?(\d\d?)(?::?([0-5]\d))?(?:[ \[(].*)?)?$`)
	word   = regexp.MustCompile(`[a-z]+`)
	// Loading a zone reads a file, and a schedule may name one in every row.
	zones sync.Map
)

// Zone reads a zone's name, such as America/Moncton, or an offset, such as UTC-3
// or +05:30. It refuses abbreviations, since most stand for several zones.
func Zone(text string) (*time.Location, error) {
	name := strings.Trim(text, " []()")
	if m := offset.FindStringSubmatch(name); m != nil && name != "" && number(m[2]) <= 14 {
		seconds := number(m[2])*3600 + number(m[3])*60
		if m[1] != "+" {
			seconds = -seconds
		}
		if seconds == 0 {
			return time.UTC, nil
		}
		return time.FixedZone(OffsetName(seconds), seconds), nil
	}
	if zone, ok := zones.Load(name); ok {
		return zone.(*time.Location), nil
	}
	titled := word.ReplaceAllStringFunc(strings.ToLower(name), func(w string) string { return strings.ToUpper(w[:1]) + w[1:] })
	for _, spelling := range []string{name, strings.ReplaceAll(titled, " ", "_")} {
		if zone, err := time.LoadLocation(spelling); err == nil && strings.Contains(name, "/") {
			zones.Store(name, zone)
			return zone, nil
		}
	}
	return nil, fmt.Errorf("%q names no single time zone; write one like America/Moncton, UTC or UTC-3", text)
}

// OffsetName names the zone that is so many seconds east of UTC, as Zone reads it.
func OffsetName(seconds int) string {
	if seconds == 0 {
		return "UTC"
	}
	return "UTC" + strings.Replace(strings.Replace(strings.TrimSuffix(
		time.Unix(0, 0).In(time.FixedZone("", seconds)).Format("-07:00"), ":00"), "+0", "+", 1), "-0", "-", 1)
}

// moments returns the times at which the zone's clocks show what wall shows in UTC.
func moments(wall time.Time, zone *time.Location) (found [2]time.Time, n int) {
	for _, near := range [2]time.Duration{-24 * time.Hour, 24 * time.Hour} {
		_, east := wall.Add(near).In(zone).Zone()
		t := wall.Add(-time.Duration(east) * time.Second).In(zone)
		if _, actual := t.Zone(); actual == east && (n == 0 || !t.Equal(found[0])) {
			found[n] = t
			n++
		}
	}
	return found, n
}

// local returns the one time at which the zone's clocks show what wall shows in
// UTC. Its error reads on from the time's text.
func local(wall time.Time, zone *time.Location) (time.Time, error) {
	if zone == nil {
		return wall, fmt.Errorf("%w; give --timezone (such as UTC or America/Moncton), or end it in Z or an offset such as -03:00", ErrNoZone)
	}
	switch found, n := moments(wall, zone); n {
	case 0:
		return wall, fmt.Errorf("does not exist in %v, as daylight saving time skips it; correct it, or add its offset from UTC", zone)
	case 1:
		return found[0], nil
	default:
		return wall, fmt.Errorf("is ambiguous: it comes twice in %v, as daylight saving time ends; add %s for the first or %s for the second",
			zone, found[0].Format("-07:00"), found[1].Format("-07:00"))
	}
}

// abbreviated reads an abbreviation such as ADT, if the zone uses it at that time.
func abbreviated(wall time.Time, abbreviation string, zone *time.Location) (time.Time, bool) {
	if zone != nil {
		found, n := moments(wall, zone)
		for _, t := range found[:n] {
			if name, _ := t.Zone(); strings.EqualFold(name, abbreviation) {
				return t, true
			}
		}
	}
	return wall, false
}
