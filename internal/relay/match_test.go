package relay

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"weir/capture/topic"
	"weir/internal/broker"
	"weir/internal/kafka"
	"weir/internal/testenv"
)

// parse reads steps such as "a1 ab2 b3.": their runs, their number, and a dot
// for the last of a stream or a comma if its runs may yet return. Runs in capitals
// are live, w writes to two partitions only, and a run that is left out after a step has ended.
func parse(text string, partitions int) (steps []*Step) {
	for i, word := range strings.Fields(text) {
		runs := strings.TrimRight(word, "0123456789.,")
		s := &Step{Last: strings.ContainsAny(word, ".,"), offset: int64(i)}
		_, _ = fmt.Sscan(strings.Trim(word[len(runs):], ".,"), &s.Number)
		s.Partitions, s.Live, s.Began = partitions, runs == strings.ToUpper(runs), time.Unix(int64(runs[0]|' '), 0)
		if strings.EqualFold(runs, "w") {
			s.Partitions = 2
		}
		for _, r := range runs {
			s.Stretches = append(s.Stretches, uint64(r))
		}
		if strings.HasSuffix(word, ".") {
			s.Done = s.Stretches
		}
		if before := len(steps) - 1; before >= 0 && !steps[before].Last && shares(steps[before], s) {
			steps[before].Done = slices.DeleteFunc(slices.Clone(steps[before].Stretches), func(r uint64) bool { return slices.Contains(s.Stretches, r) })
		}
		steps = append(steps, s)
	}
	return steps
}

// Each case must come out the same whatever the order in which its steps arrive, and across checkpoints.
func TestStepsAreMatched(t *testing.T) {
	for name, c := range map[string]struct {
		feeds []string
		want  string // number*parts
		late  int64
	}{
		"one run":                         {[]string{"a1 a2 a5.", "a1 a2 a5."}, "1*2 2*2 5*2.", 0},
		"runs of the same time, in turn":  {[]string{"a1 a2. b1 b2.", "a1 a2. b1 b2."}, "1*2 2*2. 1*2 2*2.", 0},
		"a new owner repeats steps":       {[]string{"a1 a2 a3 a2 a3 a4. b1 a3 a4. b1 b2.", "a1 a2 a3 a4. b1 b2."}, "1*2 2*2 3*2 4*2. 1*2 2*2.", 0},
		"the topic grows":                 {[]string{"w8 w9. x1 x2.", "w8 w9. x1 x2.", "x1 x2."}, "8*2 9*2. 1*3 2*3.", 0},
		"a start has expired":             {[]string{"a3 a4.", "a1 a2 a3 a4."}, "1*1 2*1 3*2 4*2.", 0},
		"a run has expired":               {[]string{"b1 b2.", "a7 a8. b1 b2."}, "7*1 8*1. 1*2 2*2.", 0},
		"a live run has expired":          {[]string{"B9 B10.", "A1 A2. B9 B10."}, "1*1 2*1 9*2 10*2.", 0},
		"one saw a silence":               {[]string{"A1 A2, A7 A8.", "A1 A2 A7 A8."}, "1*2 2*2 7*2 8*2.", 0},
		"one saw no overlap":              {[]string{"A1 AB2 B3 B4.", "A1 A2. B2 B3 B4."}, "1*2 2*2 3*2 4*2.", 1},
		"one put a replay off":            {[]string{"a1 ab2 ab3. c1.", "a1 a2 a3. b2 b3. c1."}, "1*2 2*2 3*2. 2*1 3*1. 1*2.", 0},
		"a replay is in a live one's way": {[]string{"A1 AB2 B3 B4.", "A1 A2. d1 d2. B3 B4."}, "1*2 2*2 3*2 4*2.", 2},
	} {
		t.Run(name, func(t *testing.T) {
			testenv.Check(t, func(t *rapid.T) {
				var m Match
				var got []string
				m.widen(len(c.feeds))
				all, arrived := make([][]*Step, len(c.feeds)), make([]int64, len(c.feeds))
				for i, text := range c.feeds {
					all[i] = parse(text, len(c.feeds))
				}
				for range 200 {
					if i := rapid.IntRange(0, len(all)).Draw(t, "feed"); i == len(all) && len(got) > 0 && rapid.IntRange(0, 3).Draw(t, "crash") == 3 {
						m = m.Copy()
						for i := range arrived {
							arrived[i] = m.Feeds[i].Offset
						}
					} else if i < len(all) && arrived[i] < int64(len(all[i])) {
						m.Feeds[i].queue, arrived[i] = append(m.Feeds[i].queue, all[i][arrived[i]]), arrived[i]+1
					}
					got = append(got, drain(&m)...)
				}
				for i := range all {
					m.Feeds[i].queue = append(m.Feeds[i].queue, all[i][arrived[i]:]...)
				}
				if got := strings.Join(append(got, drain(&m)...), " "); got != c.want || m.Late != c.late {
					t.Fatalf("got %s with %d late, want %s with %d", got, m.Late, c.want, c.late)
				}
			})
		})
	}
}

func drain(m *Match) (words []string) {
	for parts, last := m.next(); parts != nil; parts, last = m.next() {
		words = append(words, fmt.Sprintf("%d*%d%s", parts[0].Number, len(parts), map[bool]string{true: "."}[last]))
	}
	return words
}

func TestALargeStepCrossesATopicThatGrows(t *testing.T) {
	b, err := broker.Start(broker.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer b.Close()
	at, _ := kafka.Parse(b.Location("summaries?partitions=1&replicas=1&compression=none"))
	r, err := NewReceiver(t.Context(), at, at, Match{})
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	body := bytes.Repeat([]byte("line\n"), 1<<20)
	for partition := range 2 {
		s, err := NewSender(t.Context(), at, partition)
		if err == nil {
			defer s.Close()
			err = s.Send(Step{Number: 7, Last: true, Origin: topic.Origin{Stretches: []uint64{1}, Partitions: 2}, Body: body})
		}
		if err != nil || s.Barrier()() != nil {
			t.Fatal(err)
		}
	}
	parts, last, err := r.Next(t.Context())
	if err != nil || len(parts) != 2 || !last || !bytes.Equal(parts[1].Body, body) {
		t.Fatalf("got %d parts, last %v: %v", len(parts), last, err)
	}
}

func TestStoredStepsOpenAndNewerOnesDoNot(t *testing.T) {
	const stored = `{"Version":1,"Number":7,"Last":true,"Stretches":[5],"Partitions":2,"Began":"2026-01-01T00:00:00Z","Live":true,"Done":[5]}` + "\nbody"
	if s, err := decode([]byte(stored)); err != nil {
		t.Error(err)
	} else if again, _ := s.encode(); string(again) != stored {
		t.Errorf("it is read as %s", again)
	}
	if _, err := decode([]byte(`{"Version":2,"Number":"x"}`)); err == nil || !strings.Contains(err.Error(), "format version 2") {
		t.Errorf("got %v", err)
	}
}
