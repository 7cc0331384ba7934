package stamp

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Epoch reads seconds since 1970, exactly. A number too large for seconds counts
// milli-, micro- or nanoseconds.
func Epoch(text string) (time.Time, bool) {
	digits, fraction, _ := strings.Cut(text, ".")
	n, err := strconv.ParseUint(digits, 10, 63)
	if err != nil {
		return time.Time{}, false
	}
	unit := uint64(time.Second)
	for limit := uint64(9e9); n >= limit && unit > 1; limit *= 1000 {
		unit /= 1000
	}
	n *= unit
	for _, c := range []byte(fraction) {
		if c < '0' || c > '9' {
			return time.Time{}, false
		}
		unit /= 10
		n += uint64(c-'0') * unit
	}
	return time.Unix(0, int64(n)).UTC(), true
}

var (
	grouped    = regexp.MustCompile(`^(\d{1,3}(?:[,. '’]\d{3}){3})(?:[.,](\d+))?$`)
	notDigit   = regexp.MustCompile(`\D`)
	scientific = regexp.MustCompile(`(?i)^(\d)\.?(\d*)e\+?(\d\d?)$`)
)

// spelledEpoch reads an epoch time in a spreadsheet's number formats.
func spelledEpoch(text string) (time.Time, error) {
	text = strings.TrimPrefix(strings.Join(strings.Fields(text), " "), "@")
	if m := grouped.FindStringSubmatch(text); m != nil {
		text = notDigit.ReplaceAllString(m[1], "") + "." + m[2]
	}
	text = strings.Replace(text, ",", ".", 1)
	if m := scientific.FindStringSubmatch(text); m != nil {
		power := number(m[3])
		if len(m[2]) < power {
			return time.Time{}, errors.New("may have been rounded by a spreadsheet; write all of its digits")
		}
		text = m[1] + m[2][:power] + "." + m[2][power:]
	}
	t, ok := Epoch(text)
	switch {
	case !ok:
		return t, errSpelling
	case t.Unix() > 35_000 && t.Unix() < 55_000: // as days since 1900, the years 1995 to 2050
		return t, errors.New("may be a spreadsheet's count of days, or seconds since 1970; format the column as a date with a time")
	}
	return t, nil
}
