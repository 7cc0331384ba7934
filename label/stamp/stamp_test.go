package stamp_test

import (
	"strings"
	"testing"
	"time"

	"weir/label/stamp"
)

func moncton(t *testing.T) stamp.Parser {
	t.Helper()
	zone, err := stamp.Zone("america/moncton")
	if err != nil {
		t.Fatal(err)
	}
	return stamp.Parser{Zone: zone}
}

func TestSpellings(t *testing.T) {
	want := time.Date(2017, 7, 25, 16, 47, 0, 0, time.UTC)
	for _, text := range []string{
		"2017-07-25 13:47", "2017-07-25T16:47:00Z", "2017-07-25t16:47:00.000z", "2017/7/25 1:47 PM", "2017.07.25 13:47:00,0", "20170725T164700Z",
		"20170725134700", "25/07/2017 13:47", "7/25/17 1:47:00\u202fpm", "25.07.2017 13:47", "25-Jul-2017 13:47", "25-JUL-17 13h47", "July 25th, 2017 at 1:47 p.m.",
		"Tue, 25 Jul 2017 16:47:00 GMT", "Tue Jul 25 13:47:00 ADT 2017", "Tuesday, 25 July 2017 13:47", "2017-07-25 22:17 +05:30", "2017-07-25 13:47:00-0300",
		"2017-07-25 13:47 UTC-3", "2017-07-25 18:47 Europe/Berlin", "2017-07-25 16:47:00 +0000 UTC", "2017-07-25T18:47+02:00[Europe/Berlin]",
		"1501001220", "1501001220.000", "1501001220,0", "1,501,001,220", "1.501.001.220,00", "1501001220000", "1501001220000000", "1501001220000000000", "1.501001220E+09",
	} {
		if got, err := moncton(t).Parse(text); err != nil || !got.Equal(want) {
			t.Errorf("%q: %v, %v", text, got, err)
		}
	}
	for text, want := range map[string]string{
		"2017-07-25 12:05 AM Z": "2017-07-25T00:05:00Z", "2017-07-25 12 pm Z": "2017-07-25T12:00:00Z", "2017-07-25 24:00Z": "2017-07-26T00:00:00Z",
		"7/7/2017": "2017-07-07T03:00:00Z", "2017-11-05 01:30 AST": "2017-11-05T05:30:00Z", "1501001220.123456789": "2017-07-25T16:47:00.123456789Z",
	} {
		if got, err := moncton(t).Parse(text); err != nil || got.UTC().Format(time.RFC3339Nano) != want {
			t.Errorf("%q: %v, %v", text, got, err)
		}
	}
}

func TestRefusals(t *testing.T) {
	for text, want := range map[string]string{
		"05/07/2017 09:47": "5 July or 7 May", "2017-11-05 01:30": "add -03:00 for the first or -04:00", "2017-03-12 02:30": "skips it",
		"2017-07-05 09:47 CST": "no single time zone", "09:47": "no date", "1.50E+09": "rounded", "2017-02-30 09:47": "not a time",
		"2017-07-05 25:00": "not a time", "2017-07-05 13:00 AM": "not a time", "soon": "not a time", "9999-01-01": "between 1970 and 2200",
	} {
		if _, err := moncton(t).Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v, want %q", text, err, want)
		}
	}
}

func TestOffsetNamesAreZones(t *testing.T) {
	for east := -12 * 3600; east <= 14*3600; east += 900 {
		zone, err := stamp.Zone(stamp.OffsetName(east))
		if err != nil {
			t.Fatal(err)
		}
		if _, got := time.Unix(0, 0).In(zone).Zone(); got != east {
			t.Errorf("%s is %d seconds east, want %d", zone, got, east)
		}
	}
}
