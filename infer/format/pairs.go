package format

import (
	"fmt"
	"reflect"
	"strings"
	"unicode"
)

// pairs builds the key=value part of a CEF or LEEF message.
type pairs struct {
	text      []byte
	separator byte
	escape    func(string) string
	begun     bool
}

// add leaves out a value that is zero or empty, and reports whether it did not.
func (p *pairs) add(key string, value any) bool {
	if reflect.ValueOf(value).IsZero() {
		return false
	}
	if p.begun {
		p.text = append(p.text, p.separator)
	}
	p.begun = true
	p.text = append(append(append(p.text, key...), '='), p.escape(fmt.Sprint(value))...)
	return true
}

// breaks reports whether r could end a line or steer a terminal.
func breaks(r rune) bool { return unicode.IsControl(r) || r == '\u2028' || r == '\u2029' }

// clip cuts text to a number of bytes, at a whole character.
func clip(text string, most int) string {
	return strings.ToValidUTF8(text[:min(len(text), most)], "")
}
