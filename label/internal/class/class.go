// Package class tells attacks from the labels that have a fixed meaning.
package class

import "strings"

// A Kind orders the classes: where several meet, the lowest decides.
type Kind uint8

// The kinds.
const (
	Attack Kind = iota
	Unknown
	FlashCrowd
	Benign
)

// Of returns a label's kind, in any letter case.
func Of(label string) Kind {
	switch strings.ToLower(strings.TrimRight(label, ".\x00")) {
	case "benign", "normal":
		return Benign
	case "unknown":
		return Unknown
	case "flash_crowd", "flash crowd", "flash-crowd", "flashcrowd":
		return FlashCrowd
	}
	return Attack
}
