package label_test

import (
	"testing"

	"weir/label"
)

// A window without packets meets no rule, and must not be called benign for that.
func TestARuleThatLeavesAllUnknownIsAlsoTheDefault(t *testing.T) {
	rules, err := label.New([]label.Rule{{Label: "Unknown"}})
	if err != nil || rules.Manifest().Default != label.Unknown {
		t.Error(rules.Manifest(), err)
	}
}
