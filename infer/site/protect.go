package site

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/netip"
	"os"
	"regexp"
	"strings"
	"unicode"

	"go4.org/netipx"
	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"weir/capture/match"
)

// maxFile is the size of the largest file of prefixes or groups, in bytes.
const maxFile = 32 << 20

// Protect adds to the operator's prefixes. Each item is a list of addresses,
// prefixes and ranges, or the name of a file of them.
func (s *Site) Protect(items ...string) error {
	var set netipx.IPSetBuilder
	if s.protected != nil {
		set.AddSet(s.protected)
	}
	for _, item := range items {
		prefixes, err := parsePrefixes(item)
		if err != nil {
			text, fileErr := readText(item)
			if errors.Is(fileErr, fs.ErrNotExist) {
				return fmt.Errorf("%w, and there is no such file", err)
			} else if fileErr != nil {
				return fileErr
			}
			if prefixes, err = parseList(item, text); err != nil {
				return err
			}
		}
		for _, p := range prefixes {
			set.AddPrefix(p)
		}
	}
	if len(items) > 0 {
		s.protected, _ = set.IPSet() // all prefixes are valid
	}
	return nil
}

// parsePrefixes is match.ParsePrefixes where "none" does not mean all, and a mask is no host.
func parsePrefixes(text string) ([]netip.Prefix, error) {
	if netmask.MatchString(text) {
		return nil, fmt.Errorf("%q has a netmask; write a prefix such as 192.0.2.0/24", text)
	}
	prefixes, err := match.ParsePrefixes(text)
	if err == nil && len(prefixes) == 0 {
		err = fmt.Errorf("%q is not an address or a prefix such as 192.0.2.0/24", text)
	}
	return prefixes, err
}

func readText(path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(f, textunicode.BOMOverride(transform.Nop)), maxFile+1))
	switch {
	case err != nil:
		return "", err
	case len(data) > maxFile:
		return "", fmt.Errorf("%s is over the limit of %d MB", path, maxFile>>20)
	case strings.Contains(string(data), "\x00"):
		return "", fmt.Errorf("%s is not text; save it as UTF-8", path)
	}
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data)), nil
}

var (
	comment = regexp.MustCompile(`^\s*!.*|^((?:[^"]|"[^"]*")*?)(?:#|//).*`) // outside quotes
	// Quotes, brackets and bullets come with lists from spreadsheets, JSON and YAML.
	dressing = regexp.MustCompile(`["'“”‘’\[\]\x{feff}\x{200b}\x{1a}]|^\s*[-*•]\s`)
	// meantAsAddress finds what must be an address, where other text is a note.
	meantAsAddress = regexp.MustCompile(`^(?:\w+\.\w+\.\w+\.\d|\d+\.\d+\.\w+\.|\d+\.[\d.]+/|[[:xdigit:]:]*::|(?:[[:xdigit:]]+:){3})`)
	spacedRange    = regexp.MustCompile(`([\d:])\s+(?:[-–—]|to)\s+(\d+\.|[[:xdigit:]]+:)`)
	// A mask or a length that stands apart would leave a host where a prefix was meant.
	netmask     = regexp.MustCompile(`\d[\s,;|/]+(?:(?:net)?mask\s+)?255\.\d+\.\d+\.\d+`)
	looseLength = regexp.MustCompile(`(?:\.0|::)[\s,;|]+\d{1,3}\s*(?:$|[,;|\t])|[\d:](?:[\s,;|]+/\s*|/\s+)\d`)
	anAddress   = regexp.MustCompile(`\d+\.\d+\.\d+\.\d+|[[:xdigit:]]::`)
)

// parseList reads a file of prefixes. It may have comments, headings above the
// first prefix, and notes beside each.
func parseList(path, text string) (prefixes []netip.Prefix, err error) {
	for i, line := range strings.Split(text, "\n") {
		found, err := parseLine(dressing.ReplaceAllString(comment.ReplaceAllString(line, "$1"), ""), len(prefixes) == 0)
		if err != nil {
			return nil, fmt.Errorf("%s:%d: %w", path, i+1, err)
		}
		prefixes = append(prefixes, found...)
	}
	if len(prefixes) == 0 {
		return nil, fmt.Errorf("%s holds no address or prefix", path)
	}
	return prefixes, nil
}

func parseLine(line string, mayBeHeading bool) (prefixes []netip.Prefix, err error) {
	if netmask.MatchString(line) || looseLength.MatchString(line) {
		return nil, fmt.Errorf("%.60q has a netmask or a length apart from its address; write a prefix such as 192.0.2.0/24", strings.TrimSpace(line))
	}
	for _, cell := range strings.FieldsFunc(line, func(r rune) bool { return strings.ContainsRune(",;|\t", r) }) {
		found, err := parsePrefixes(cell)
		if err == nil {
			prefixes = append(prefixes, found...)
			continue
		}
		// A note follows the cell's addresses.
		for _, word := range strings.Fields(spacedRange.ReplaceAllString(cell, "$1-$2")) {
			if found, err = parsePrefixes(word); err != nil && meantAsAddress.MatchString(word) {
				return nil, err
			} else if err != nil {
				break
			}
			prefixes = append(prefixes, found...)
		}
	}
	isWord := func(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }
	heading := mayBeHeading && strings.ContainsFunc(line, unicode.IsLetter) && !anAddress.MatchString(line)
	if len(prefixes) == 0 && strings.ContainsFunc(line, isWord) && !heading {
		return nil, fmt.Errorf("%.60q is not an address or a prefix such as 192.0.2.0/24; a comment starts with #", strings.TrimSpace(line))
	}
	return prefixes, nil
}
