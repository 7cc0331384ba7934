package label

import "strings"

// The classes that are not attacks.
const (
	Benign     = "benign"
	Unknown    = "unknown"     // nobody vouches for it either way
	FlashCrowd = "flash_crowd" // a surge of real users
)

// Canonical returns Benign, Unknown or FlashCrowd for any spelling of them, such
// as BENIGN, Normal or "Flash crowd". Any other label is returned as it is.
func Canonical(label string) string {
	switch strings.ToLower(label) {
	case Benign, "normal":
		return Benign
	case Unknown:
		return Unknown
	case FlashCrowd, "flash crowd", "flash-crowd", "flashcrowd":
		return FlashCrowd
	}
	return label
}

// IsAttack reports whether a label names an attack.
func IsAttack(label string) bool { return kindOf(label) == attack }

// A kind orders the classes: in a window, the lowest that is present decides.
type kind uint8

const (
	attack kind = iota
	unknown
	flashCrowd
	benign
)

func kindOf(label string) kind {
	switch Canonical(label) {
	case Benign:
		return benign
	case Unknown:
		return unknown
	case FlashCrowd:
		return flashCrowd
	}
	return attack
}
