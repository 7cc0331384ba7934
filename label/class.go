package label

import "weir/label/internal/class"

// The classes that are not attacks.
const (
	Benign     = "benign"
	Unknown    = "unknown"     // nobody vouches for it either way
	FlashCrowd = "flash_crowd" // a surge of real users
)

// Canonical returns Benign, Unknown or FlashCrowd for any spelling of them, such
// as BENIGN, Normal or "Flash crowd". Any other label is returned as it is.
func Canonical(label string) string {
	return [...]string{class.Attack: label, class.Unknown: Unknown, class.FlashCrowd: FlashCrowd, class.Benign: Benign}[class.Of(label)]
}

// IsAttack reports whether a label names an attack.
func IsAttack(label string) bool { return class.Of(label) == class.Attack }
