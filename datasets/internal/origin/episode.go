package origin

import (
	"cmp"
	"slices"
	"strings"
)

// An Episode is one run of an attack or a flash crowd.
type Episode = Span

// Episodes joins the spans of all rows read so far. Rules of one class that hit
// one host at one time are one episode; so are rows without a rule until a pause.
// It returns the episodes in order of time, and each span's episode. A
// background class counts as one.
func (x *Index) Episodes() (episodes []Episode, ofSpan []int32) {
	parent := make([]int32, len(x.Spans))
	hits := make([]hit, 0, len(x.hits))
	for h := range x.hits {
		hits = append(hits, h)
	}
	for i, s := range x.Spans {
		if parent[i] = int32(i); s.Rule == "" {
			hits = append(hits, hit{span: int32(i)})
		}
	}
	root := func(n int32) int32 {
		for ; parent[n] != n; n = parent[n] {
			parent[n] = parent[parent[n]]
		}
		return n
	}
	slices.SortFunc(hits, func(a, b hit) int {
		s, t := &x.Spans[a.span], &x.Spans[b.span]
		return cmp.Or(cmp.Compare(a.host, b.host), cmp.Compare(s.Class, t.Class), cmp.Compare(s.First, t.First))
	})
	var reach int64
	for i, h := range hits {
		s := &x.Spans[h.span]
		end := s.Last
		if s.Rule == "" {
			end += pause
		}
		if before := hits[max(i-1, 0)]; i > 0 && before.host == h.host && x.Spans[before.span].Class == s.Class && s.First <= reach {
			parent[root(h.span)], end = root(before.span), max(end, reach)
		}
		reach = end
	}
	return x.gather(root)
}

func (x *Index) gather(root func(int32) int32) (episodes []Episode, ofSpan []int32) {
	order := make([]int32, len(x.Spans))
	for i := range order {
		order[i] = int32(i)
	}
	slices.SortFunc(order, func(a, b int32) int {
		s, t := &x.Spans[a], &x.Spans[b]
		return cmp.Or(cmp.Compare(s.First, t.First), strings.Compare(x.Classes[s.Class], x.Classes[t.Class]), strings.Compare(s.Rule, t.Rule))
	})
	ofSpan, ofRoot := make([]int32, len(x.Spans)), map[int32]int32{}
	for _, span := range order {
		n, known := ofRoot[root(span)]
		if !known {
			n = int32(len(episodes))
			ofRoot[root(span)], episodes = n, append(episodes, x.Spans[span])
		}
		ofSpan[span], episodes[n].Last = n, max(episodes[n].Last, x.Spans[span].Last)
	}
	return episodes, ofSpan
}
