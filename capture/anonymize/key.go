package anonymize

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// KeyVariable is the environment variable that may hold a key.
const KeyVariable = "WEIR_ANONYMIZE_KEY"

const shortestPhrase, longestKey = 16, 4096

// Load returns the mapper of the key in a file, or if path is empty of the one
// in KeyVariable. With neither it returns nil.
func Load(path string) (*Mapper, error) {
	origin, secret := KeyVariable, []byte(os.Getenv(KeyVariable))
	if path != "" {
		f, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer f.Close()
		if secret, err = io.ReadAll(io.LimitReader(f, longestKey+1)); err != nil {
			return nil, err
		}
		origin = path
	} else if len(secret) == 0 {
		return nil, nil
	}
	key, err := ParseKey(secret)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", origin, err)
	}
	return New(key), nil
}

// ParseKey takes 32 bytes, 64 hex digits or a phrase. How an editor saves the
// text does not change the key.
func ParseKey(secret []byte) (key [KeySize]byte, err error) {
	if len(secret) == KeySize && !utf8.Valid(secret) {
		return [KeySize]byte(secret), nil
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), secret)
	text = bytes.TrimSpace(text)
	if err != nil || len(text) < shortestPhrase || len(secret) > longestKey {
		return key, fmt.Errorf("a key has %d to %d characters; make one with: openssl rand -hex %d", shortestPhrase, longestKey, KeySize)
	}
	if raw, err := hex.DecodeString(string(text)); err == nil && len(raw) == KeySize {
		text = raw
	}
	if len(text) == KeySize {
		return [KeySize]byte(text), nil
	}
	return sha256.Sum256(text), nil
}
