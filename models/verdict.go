package models

import (
	"strings"

	"weir/label"
)

// IsAttack reports whether a card's class is an attack. Cards hold labels as
// label.Canonical spells them, so this is label.IsAttack made cheap.
func IsAttack(class string) bool {
	return class != label.Benign && class != label.FlashCrowd && class != label.Unknown
}

// CompareClasses orders classes by name, the attacks last.
func CompareClasses(a, b string) int {
	switch {
	case IsAttack(a) == IsAttack(b):
		return strings.Compare(a, b)
	case IsAttack(a):
		return 1
	}
	return -1
}

// A Verdict is what a model says of one row.
type Verdict struct {
	Score  float32 // the summed probability of the attack classes
	Attack bool    // the score reaches the threshold
	// Class indexes the card's classes: the likeliest attack if Attack is set,
	// and otherwise the likeliest of the rest.
	Class int
}

// Verdict judges a row from its probabilities, one for each class.
func (c *Card) Verdict(probabilities []float32) Verdict {
	var score float32
	attack, other := -1, -1
	for i, p := range probabilities {
		best := &other
		if IsAttack(c.Classes[i]) {
			score += p
			best = &attack
		}
		if *best < 0 || p > probabilities[*best] {
			*best = i
		}
	}
	if score = min(score, 1); score >= c.Threshold {
		return Verdict{Score: score, Attack: true, Class: attack}
	}
	return Verdict{Score: score, Class: other}
}
