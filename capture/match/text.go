package match

import (
	"fmt"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"go4.org/netipx"
)

var dash = regexp.MustCompile(`\s*(?:[-–—]|\.\.|\bto\b)\s*`)

// parseList reads a list with any usual separator. A word for "anything" gives
// the empty list, which every packet meets.
func parseList[T any](text string, parse func(string) ([]T, error)) ([]T, error) {
	text = strings.ToLower(strings.TrimSpace(text))
	if Anything(text) {
		return nil, nil
	}
	if values, err := parse(text); err == nil {
		return values, nil
	}
	items := strings.FieldsFunc(dash.ReplaceAllString(text, "-"), func(r rune) bool {
		return unicode.IsSpace(r) || strings.ContainsRune(",;|", r)
	})
	var list []T
	for _, item := range items {
		values, err := parse(item)
		if err != nil {
			return nil, err
		}
		list = append(list, values...)
	}
	return list, nil
}

// Anything reports whether text is a usual way to leave a condition open.
func Anything(text string) bool {
	switch strings.ToLower(text) {
	case "", "*", "any", "all", "-", "–", "—", "n/a", "na", "null", "none":
		return true
	}
	return false
}

// ParsePrefixes reads a list of addresses, CIDR prefixes and ranges of addresses.
func ParsePrefixes(text string) ([]netip.Prefix, error) {
	return parseList(text, func(item string) ([]netip.Prefix, error) {
		if a, err := netip.ParseAddr(strings.Trim(item, "[]")); err == nil && a.Zone() == "" {
			return Host(a.Unmap()), nil
		}
		if p, err := netip.ParsePrefix(item); err == nil {
			if p = p.Masked(); p.Addr().Is4In6() {
				p = netip.PrefixFrom(p.Addr().Unmap(), p.Bits()-96)
			}
			return []netip.Prefix{p}, nil
		}
		if r, err := netipx.ParseIPRange(item); err == nil {
			return r.Prefixes(), nil
		}
		return nil, fmt.Errorf("%q is not an address, a prefix such as 192.0.2.0/24 or a range such as 192.0.2.1-192.0.2.9", item)
	})
}

// ParsePorts reads a list of ports and ranges of ports.
func ParsePorts(text string) ([]Range, error) {
	return parseList(text, func(item string) ([]Range, error) {
		var r Range
		err := r.UnmarshalText([]byte(item))
		return []Range{r}, err
	})
}

// whole reads a whole number, also with the ".0" that pandas gives every number
// of a column that has an empty cell.
func whole(text string, bits int) (uint64, error) {
	text = strings.TrimSuffix(strings.TrimSuffix(text, ".00"), ".0")
	if len(text) == 3 && text[0] == '0' {
		return 0, strconv.ErrSyntax // "5,000" is not ports 5 and 0
	}
	return strconv.ParseUint(text, 10, bits)
}

func (r Range) String() string {
	if r.Low == r.High {
		return strconv.Itoa(int(r.Low))
	}
	return fmt.Sprintf("%d-%d", r.Low, r.High)
}

// MarshalText writes "80" or "1024-2047".
func (r Range) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// UnmarshalText reads what MarshalText writes.
func (r *Range) UnmarshalText(text []byte) error {
	first, last, isRange := strings.Cut(string(text), "-")
	if !isRange {
		last = first
	}
	low, errLow := whole(first, 16)
	high, errHigh := whole(last, 16)
	if errLow != nil || errHigh != nil || low > high {
		return fmt.Errorf("%q is not a number up to 65535 or a range such as 1024-2047", text)
	}
	*r = Range{uint16(low), uint16(high)}
	return nil
}

// FormatPrefixes writes a list that ParsePrefixes reads.
func FormatPrefixes(prefixes []netip.Prefix) string {
	return join(prefixes, func(p netip.Prefix) string {
		if p.IsSingleIP() {
			return p.Addr().String()
		}
		return p.String()
	})
}

// FormatRanges writes a list that ParsePorts reads.
func FormatRanges(ranges []Range) string { return join(ranges, Range.String) }

func join[T any](items []T, format func(T) string) string {
	words := make([]string, len(items))
	for i, item := range items {
		words[i] = format(item)
	}
	return strings.Join(words, " ")
}
