package split

import (
	"cmp"
	"slices"
	"strings"

	"weir/datasets/internal/origin"
	"weir/datasets/internal/vector"
	"weir/features/column"
	"weir/label"
)

func (p *plan) isBackground() []bool {
	is := make([]bool, len(p.index.Classes))
	for class, name := range p.index.Classes {
		is[class] = origin.Background(name)
	}
	return is
}

func (p *plan) dealers() []dealer {
	return slices.Repeat([]dealer{{shares: p.shares}}, len(p.index.Classes))
}

// dealConversations divides the background flows. All that two hosts say to each
// other stays together, unless it is so much that the shares could not be met:
// then each 5-tuple does.
func (p *plan) dealConversations(t *table) {
	background, class := p.isBackground(), func(row int32) int32 { return p.index.Class(t.Rows, int(row)) }
	keep := func(row int) bool { return background[class(int32(row))] }
	total := 0
	for row := range t.Pair {
		if keep(row) {
			total++
		}
	}
	keys := t.Pair // which nothing needs afterwards
	for rows := range origin.Groups(t.Pair, keep) {
		for _, row := range rows {
			if len(rows) > total/20 {
				keys[row] = t.Conversation[row]
			}
			keys[row] = vector.Mix(p.Seed, keys[row])
		}
	}
	// A group goes by its first class, so that a rare class is spread as well.
	first := func(rows []int32) int32 {
		return class(slices.MinFunc(rows, func(a, b int32) int {
			return strings.Compare(p.index.Classes[class(a)], p.index.Classes[class(b)])
		}))
	}
	left, dealers := make([]int, len(background)), p.dealers()
	for rows := range origin.Groups(keys, keep) {
		left[first(rows)]++
	}
	for rows := range origin.Groups(keys, keep) {
		c := first(rows)
		side := dealers[c].spread(float64(len(rows)), left[c])
		left[c]--
		for _, row := range rows {
			t.side[row] = side
		}
	}
	for c, is := range background {
		if is {
			t.methods[int32(c)] = "by conversation"
		}
	}
}

// separateConversations leaves each 5-tuple on one side. Its background rows
// move there. An episode's rows cannot, and those on other sides are left out.
func (p *plan) separateConversations(t *table) {
	background, dealers := p.isBackground(), p.dealers()
	for rows := range origin.Groups(t.Conversation, func(row int) bool { return t.side[row] < inGap }) {
		var all, fixed origin.Sides
		first := int32(-1)
		for _, row := range rows {
			all |= 1 << t.side[row]
			if class := p.index.Class(t.Rows, int(row)); !background[class] {
				fixed |= 1 << t.side[row]
				if first < 0 || p.index.Classes[class] < p.index.Classes[first] {
					first = class
				}
			}
		}
		if _, one := all.Only(); one {
			continue
		}
		side, one := fixed.Only()
		if !one {
			side = dealers[first].deal(1, fixed)
		}
		for _, row := range rows {
			if background[p.index.Class(t.Rows, int(row))] {
				t.side[row] = side
			} else if t.side[row] != side {
				t.side[row] = shared
			}
		}
	}
}

// separateWindows leaves out each window that overlaps one on another side.
// Episodes outrank the background, hosts their prefixes, and then the earlier wins.
func (p *plan) separateWindows(t *table) {
	background, cover := p.isBackground(), p.index.NewCover(p.gap(column.Windows, 0))
	var ranks [2][2][]int32
	for row, target := range t.Target {
		rank := &ranks[bit(background[p.index.Class(t.Rows, row)])][bit(cover.IsPrefix(target))]
		*rank = append(*rank, int32(row))
	}
	for isBackground, lists := range ranks {
		if isBackground == 1 {
			// The calm before and after an episode goes with it.
			for _, row := range slices.Concat(lists[:]...) {
				if side, one := cover.Overlaps(t.Target[row], t.Time[row]).Only(); one {
					t.side[row] = side
				}
			}
		}
		for _, rows := range lists {
			slices.SortFunc(rows, func(a, b int32) int {
				if t.Time[a] != t.Time[b] {
					return cmp.Compare(t.Time[a], t.Time[b])
				}
				return cmp.Compare(t.side[a], t.side[b])
			})
			for _, row := range rows {
				switch side := t.side[row]; {
				case side == inGap:
				case cover.Overlaps(t.Target[row], t.Time[row])&^(1<<side) != 0:
					t.side[row] = inGap
				default:
					cover.Add(t.Target[row], t.Time[row], side)
				}
			}
		}
	}
}

func bit(b bool) int {
	if b {
		return 1
	}
	return 0
}

// rebalance thins the training side's larger classes at random.
func (p *plan) rebalance(t *table) {
	rarest, counts := len(t.side), p.count(t)
	for class, count := range counts {
		// Training skips unknown rows, so a few of them must not set the bar.
		if count[train] > 0 && label.Canonical(p.index.Classes[class]) != label.Unknown {
			rarest = min(rarest, int(count[train]))
		}
	}
	targets := make([]uint64, len(p.index.Targets))
	for i, name := range p.index.Targets {
		targets[i] = vector.HashText(name)
	}
	keys := make([]uint64, len(t.side))
	for row, at := range t.Time {
		if keys[row] = vector.Mix(^p.Seed, uint64(at)); t.view == column.Flows {
			keys[row] = vector.Mix(keys[row], t.Conversation[row])
		} else {
			keys[row] = vector.Mix(keys[row], targets[t.Target[row]])
		}
	}
	kept := make([]float64, len(counts))
	for rows := range origin.Groups(keys, func(row int) bool { return t.side[row] == train }) {
		for _, row := range rows {
			class := p.index.Class(t.Rows, int(row))
			if kept[class]++; kept[class] > p.Rebalance*float64(rarest) {
				t.side[row] = rebalanced
			}
		}
	}
}
