package sink

// A recent set holds the last 50,000 to 100,000 keys.
type recent struct{ now, before map[string]bool }

func (r *recent) has(key string) bool { return r.now[key] || r.before[key] }

// add reports whether key is new.
func (r *recent) add(key string) bool {
	if r.has(key) {
		return false
	}
	if r.now == nil || len(r.now) == 50_000 {
		r.now, r.before = map[string]bool{}, r.now
	}
	r.now[key] = true
	return true
}
