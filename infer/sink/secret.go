package sink

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxSecret = 16 << 10

// A secret is in a file, which is read for each request so that it can be replaced, or else in a variable.
type secret struct {
	file, option string // the option names the file
	variable     string
}

// read's errors name no file, in case the secret itself was given in its place.
func (s secret) read() (string, error) {
	text := os.Getenv(s.variable)
	if s.file != "" {
		f, err := os.Open(s.file)
		var content []byte
		if err == nil {
			defer f.Close()
			content, err = io.ReadAll(io.LimitReader(transform.NewReader(f, unicode.BOMOverride(transform.Nop)), maxSecret+1))
		}
		if e, ok := errors.AsType[*fs.PathError](err); ok {
			err = e.Err
		}
		if text = string(content); err != nil {
			return "", fmt.Errorf("%v: %w", s, err)
		}
	}
	text = strings.TrimSpace(text)
	if s.file != "" && text == "" || len(text) > maxSecret || strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r == 0x7f }) {
		return "", fmt.Errorf("%v must hold the secret alone, on one line", s)
	}
	return text, nil
}

func (s secret) String() string {
	if s.file != "" {
		return s.option
	}
	return s.variable
}
