package match

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// Terms are a query's conditions on headers as people write them, each a list.
// Their errors speak of the flags of weir packets.
type Terms struct {
	// Hosts and Ports have a list for either end, or one for each.
	Hosts, Ports []string
	// The lists of each of the others count as one.
	Src, Dst, SrcPorts, DstPorts, Protocols, IDs []string
	// Target, if valid, must hold the destination.
	Target netip.Prefix
}

// Query returns a query that every term narrows.
func (t *Terms) Query() (*Query, error) {
	q := &Query{}
	for _, id := range strings.FieldsFunc(strings.Join(t.IDs, ","), func(r rune) bool { return r == ',' || r <= ' ' }) {
		hash, ok := strings.CutPrefix(id, "1:")
		if sum, err := base64.StdEncoding.Strict().DecodeString(hash); !ok || err != nil || len(sum) != 20 {
			return nil, fmt.Errorf("--community-id: %q is not one like 1:LQU9qZlK+B5F3KDmev6m5PMibrg=", id)
		}
		q.IDs = append(q.IDs, id)
	}
	var err error
	if len(t.IDs) > 0 && len(q.IDs) == 0 {
		err = errBlank("community-id")
	}
	src, dst := joined("src", t.Src, ParsePrefixes, &err), joined("dst", t.Dst, ParsePrefixes, &err)
	srcPorts, dstPorts := joined("src-port", t.SrcPorts, ParsePorts, &err), joined("dst-port", t.DstPorts, ParsePorts, &err)
	protocols := joined("protocol", t.Protocols, ParseProtocols, &err)
	hosts, ports := ends("host", t.Hosts, ParsePrefixes, &err), ends("port", t.Ports, ParsePorts, &err)
	if err != nil {
		return nil, err
	}
	var target []netip.Prefix
	if t.Target.IsValid() {
		target = []netip.Prefix{t.Target}
	}
	for _, h := range hosts {
		for _, p := range ports {
			m, possible := Match{Protocols: protocols}, true
			m.Src = both(src, h[0], sharedPrefix, &possible)
			m.Dst = both(both(dst, target, sharedPrefix, &possible), h[1], sharedPrefix, &possible)
			m.SrcPorts, m.DstPorts = both(srcPorts, p[0], sharedRange, &possible), both(dstPorts, p[1], sharedRange, &possible)
			if possible {
				q.Any = append(q.Any, m)
			}
		}
	}
	if len(q.Any) == 0 {
		return nil, errors.New("no packet can meet all of the conditions on its addresses and ports")
	} else if slices.ContainsFunc(q.Any, func(m Match) bool { return m.All() }) {
		q.Any = nil
	}
	return q, nil
}

// errBlank keeps a script's empty variable from selecting every packet.
func errBlank(flag string) error { return fmt.Errorf("--%s is empty", flag) }

// joined parses lists into one. Like the next three, it notes failure through its last argument.
func joined[L ~[]T, T any](flag string, lists []string, parse func(string) (L, error), failure *error) (all L) {
	anything := false
	for _, text := range lists {
		list, err := parse(text)
		if err != nil {
			*failure = cmp.Or(*failure, fmt.Errorf("--%s: %w", flag, err))
		} else if strings.Trim(text, " \t\r\n,;|") == "" {
			*failure = cmp.Or(*failure, errBlank(flag))
		}
		all, anything = append(all, list...), anything || len(list) == 0
	}
	if anything {
		return nil
	}
	return all
}

// ends returns the ways in which one or two lists can be a packet's source and destination.
func ends[T any](flag string, lists []string, parse func(string) ([]T, error), failure *error) [][2][]T {
	var pair [2][]T
	if len(lists) == 0 {
		return [][2][]T{pair}
	} else if len(lists) > len(pair) {
		*failure = cmp.Or(*failure, fmt.Errorf("--%s is given %d times, and a packet has two ends; for any of several, list them with commas", flag, len(lists)))
		return nil
	}
	for i := range lists {
		pair[i] = joined(flag, lists[i:i+1], parse, failure)
	}
	return [][2][]T{pair, {pair[1], pair[0]}}
}

// both returns the list that is met by what meets two.
func both[T any](a, b []T, shared func(T, T) (T, bool), possible *bool) (list []T) {
	if len(a) == 0 || len(b) == 0 {
		return slices.Concat(a, b)
	}
	for _, x := range a {
		for _, y := range b {
			if z, ok := shared(x, y); ok {
				list = append(list, z)
			}
		}
	}
	*possible = *possible && len(list) > 0
	return list
}

func sharedPrefix(a, b netip.Prefix) (netip.Prefix, bool) {
	if a.Bits() < b.Bits() {
		a, b = b, a
	}
	return a, a.Overlaps(b)
}

func sharedRange(a, b Range) (Range, bool) {
	r := Range{max(a.Low, b.Low), min(a.High, b.High)}
	return r, r.Low <= r.High
}
