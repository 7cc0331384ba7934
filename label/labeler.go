package label

import (
	"slices"
	"strconv"

	"weir/features/column"
	"weir/features/tag"
	"weir/label/internal/class"
	"weir/label/schedule"
)

// The values of label_rule that name no rule.
const (
	DefaultRule = "default" // nothing matched
	ReplyRule   = "reply"   // a window of the replies to an imported attack
)

const payloadColumn = "fwd_payload_bytes"

// Columns returns the columns that a Labeler adds to a view.
func Columns(view column.View) []column.Column {
	columns := []column.Column{
		{Name: "label", Type: column.Text, Doc: "The class. Any but benign, unknown and flash_crowd is an attack."},
		{Name: "label_rule", Type: column.Text, Doc: "The rule that gave the label, the file and line of imported ground truth, or \"default\"."},
	}
	if view == column.Flows {
		columns = append(columns, column.Column{Name: "attempted", Type: column.Int32, Doc: "1 if the rule marks the flow as only an attempt, or else 0."})
	} else {
		columns = append(columns,
			column.Column{Name: "attack_share", Type: column.Float32, Doc: "The share of the last second's packets that belong to an attack."},
			column.Column{Name: "attack_packets", Type: column.Int64, Unit: "packets", Doc: "The last second's packets that belong to an attack."})
	}
	for i := range columns {
		columns[i].Role = column.Label
	}
	return columns
}

// Needs returns the names of the columns that a view's Labeler reads.
func (r *Rules) Needs(view column.View) []string {
	if view == column.Flows && slices.ContainsFunc(r.rules, func(r Rule) bool { return r.Attempted == schedule.NoPayload }) {
		return []string{payloadColumn}
	}
	return nil
}

// A Labeler turns rows' tags into label columns. One goroutine uses it at a time.
type Labeler struct {
	rules   *Rules
	view    column.View
	own     *column.Batch
	out     column.Batch
	packets []uint64 // a window's, by the number of their label
}

// The positions of the added columns.
const (
	labelAt = iota
	ruleAt
	attemptedAt
	shareAt   = attemptedAt
	packetsAt = shareAt + 1
)

// Labeler returns a new labeler for a view.
func (r *Rules) Labeler(view column.View) *Labeler {
	return &Labeler{rules: r, view: view, own: column.NewBatch(Columns(view)), packets: make([]uint64, r.labels)}
}

// Label returns b with the label columns added. B must have the columns that
// Needs names. The result shares b's memory and is valid until the next call.
func (l *Labeler) Label(b *column.Batch) *column.Batch {
	l.own.Reset()
	if l.view == column.Flows {
		l.flows(b)
	} else {
		for _, counts := range b.Tags[:b.Len] {
			l.window(counts)
		}
	}
	l.out = column.Batch{
		Columns: append(append(l.out.Columns[:0], b.Columns...), l.own.Columns...),
		Vectors: append(append(l.out.Vectors[:0], b.Vectors...), l.own.Vectors...),
		Len:     b.Len, Tags: b.Tags,
	}
	return &l.out
}

func (l *Labeler) flows(b *column.Batch) {
	payload, marks := b.Index(payloadColumn), &l.own.Vectors[attemptedAt]
	marks.Zero = true
	for i, counts := range b.Tags[:b.Len] {
		t := tag.None
		if len(counts) > 0 {
			t = counts[0].Tag
		}
		m, line := l.rules.flowMeaning(t)
		l.add(m, line)
		var mark int64
		if m.attempted == schedule.Always || m.attempted == schedule.NoPayload && b.Vectors[payload].Ints[i] == 0 {
			mark, marks.Zero = 1, false
		}
		marks.Ints = append(marks.Ints, mark)
	}
}

// uncoveredShare is the part of a window that ground truth may leave uncovered
// before the window is unknown. Flow meters drop ICMP, fragments and last ACKs,
// so demanding all of it would leave few benign windows.
const uncoveredShare = 0.1

func (l *Labeler) window(counts []tag.Count) {
	var total, attacking, uncovered uint64
	decisive := class.Benign
	for _, c := range counts {
		total += uint64(c.Packets)
		m := l.rules.windowMeaning(c.Tag)
		if c.Tag == tag.None && m.kind == class.Unknown {
			uncovered += uint64(c.Packets)
		} else if c.Packets > 0 {
			decisive = min(decisive, m.kind)
		}
		if m.kind == class.Attack {
			attacking += uint64(c.Packets)
		}
	}
	if decisive > class.Unknown && float64(uncovered) > uncoveredShare*float64(total) {
		decisive = class.Unknown
	}
	l.add(l.rules.windowMeaning(l.largest(counts, decisive)), 0)
	share, packets := &l.own.Vectors[shareAt], &l.own.Vectors[packetsAt]
	share.Floats = append(share.Floats, float32(float64(attacking)/float64(max(total, 1))))
	packets.Ints = append(packets.Ints, int64(attacking))
}

// largest finds the label of a kind with the most packets, and returns its tag
// with the most packets. Ties go to the earlier rule.
func (l *Labeler) largest(counts []tag.Count, k class.Kind) tag.Tag {
	for _, c := range counts {
		l.packets[l.rules.windowMeaning(c.Tag).number] += uint64(c.Packets)
	}
	best, bestRank := tag.None, [3]uint64{}
	for _, c := range counts {
		if m := l.rules.windowMeaning(c.Tag); m.kind == k {
			if rank := [3]uint64{l.packets[m.number], uint64(c.Packets), uint64(^c.Tag)}; slices.Compare(rank[:], bestRank[:]) > 0 {
				best, bestRank = c.Tag, rank
			}
		}
	}
	for _, c := range counts {
		l.packets[l.rules.windowMeaning(c.Tag).number] = 0
	}
	return best
}

func (l *Labeler) add(m *meaning, line int) {
	l.own.Vectors[labelAt].AppendText(m.label)
	names := &l.own.Vectors[ruleAt]
	names.Bytes = append(names.Bytes, m.rule...)
	if line > 0 {
		names.Bytes = strconv.AppendInt(append(names.Bytes, ':'), int64(line), 10)
	}
	names.AppendText(m.detail)
}
