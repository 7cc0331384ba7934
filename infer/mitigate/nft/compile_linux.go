package nft

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"net/netip"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"go4.org/netipx"
	"golang.org/x/sys/unix"

	"weir/capture/match"
	"weir/infer/alert"
	"weir/infer/mitigate"
)

// A compiler turns a rule into the kernel's expressions, and queues the sets that they need.
type compiler struct {
	conn          *nftables.Conn
	table         *nftables.Table
	rule          *mitigate.Rule
	lease, exempt *nftables.Set
	code          []expr.Any
	err           error
}

// A span is the values from one to another, in network order.
type span struct{ from, to []byte }

const register = 1

func (c *compiler) check(err error) { c.err = cmp.Or(c.err, err) }

func (c *compiler) add(code ...expr.Any) { c.code = append(c.code, code...) }

func short(n uint16) []byte { return binary.BigEndian.AppendUint16(nil, n) }

func etherType(r *mitigate.Rule) []byte {
	if r.Is6() {
		return short(unix.ETH_P_IPV6)
	}
	return short(unix.ETH_P_IP)
}

func (c *compiler) addressType() nftables.SetDatatype {
	if c.rule.Is6() {
		return nftables.TypeIP6Addr
	}
	return nftables.TypeIPAddr
}

func (c *compiler) addExempt() {
	spans := addresses(c.rule.Exempt().Ranges())
	if len(spans) == 0 {
		return
	}
	c.exempt = &nftables.Set{Table: c.table, Name: c.rule.ID + "_exempt", KeyType: c.addressType(), Interval: true}
	c.check(c.conn.AddSet(c.exempt, nil))
	for some := range slices.Chunk(spans, 500) { // an attribute holds 64 kB
		c.check(c.conn.SetAddElements(c.exempt, elements(some)))
	}
}

func field(base expr.PayloadBase, offset, size uint32) expr.Any {
	return &expr.Payload{DestRegister: register, Base: base, Offset: offset, Len: size}
}

func (c *compiler) compile() []expr.Any {
	const ip, transport = expr.PayloadBaseNetworkHeader, expr.PayloadBaseTransportHeader
	m := &c.rule.Match
	source, destination, length, unstated := field(ip, 12, 4), field(ip, 16, 4), field(ip, 2, 2), uint16(0)
	if c.rule.Is6() {
		source, destination, length, unstated = field(ip, 8, 16), field(ip, 24, 16), field(ip, 4, 2), 40
	}
	c.code = nil
	protocol := &expr.Meta{Key: expr.MetaKeyPROTOCOL, Register: register}
	c.add(protocol, &expr.Cmp{Register: register, Data: etherType(c.rule)})
	c.anyOf(destination, c.addressType(), prefixes(m.Dst))
	c.anyOf(source, c.addressType(), prefixes(m.Src))
	var protocols []span
	for _, p := range m.Protocols {
		protocols = append(protocols, span{[]byte{p}, []byte{p}})
	}
	c.anyOf(&expr.Meta{Key: expr.MetaKeyL4PROTO, Register: register}, nftables.TypeInetProto, protocols)
	c.anyOf(field(transport, 0, 2), nftables.TypeInetService, numbers(m.SrcPorts, 0))
	c.anyOf(field(transport, 2, 2), nftables.TypeInetService, numbers(m.DstPorts, 0))
	if m.FlagMask != 0 {
		c.masked(field(transport, 13, 1), []byte{m.FlagMask}, expr.CmpOpEq, []byte{m.Flags})
	}
	c.anyOf(length, nftables.TypeInetService, numbers(m.Lengths, unstated))
	c.fragment(m.Fragment)
	if c.exempt != nil {
		c.add(source, &expr.Lookup{SourceRegister: register, SetName: c.exempt.Name, SetID: c.exempt.ID, Invert: true})
	}
	c.add(protocol, &expr.Lookup{SourceRegister: register, SetName: c.lease.Name, SetID: c.lease.ID})
	if c.rule.Effect == alert.Limit {
		c.add(&expr.Limit{Type: expr.LimitTypePkts, Rate: uint64(c.rule.Limit), Over: true, Unit: expr.LimitTimeSecond, Burst: uint32(c.rule.Burst())})
	}
	return append(c.code, &expr.Counter{}, &expr.Verdict{Kind: expr.VerdictDrop})
}

func (c *compiler) anyOf(load expr.Any, kind nftables.SetDatatype, spans []span) {
	switch {
	case len(spans) == 0:
	case len(spans) > 1:
		set := &nftables.Set{Table: c.table, Anonymous: true, Constant: true, Interval: true, KeyType: kind}
		c.check(c.conn.AddSet(set, elements(spans)))
		c.add(load, &expr.Lookup{SourceRegister: register, SetName: set.Name, SetID: set.ID})
	case bytes.Equal(spans[0].from, spans[0].to):
		c.add(load, &expr.Cmp{Register: register, Data: spans[0].from})
	default:
		c.add(load, &expr.Range{Register: register, FromData: spans[0].from, ToData: spans[0].to})
	}
}

func (c *compiler) masked(load expr.Any, mask []byte, op expr.CmpOp, value []byte) {
	c.add(load, &expr.Bitwise{SourceRegister: register, DestRegister: register, Len: uint32(len(mask)), Mask: mask, Xor: make([]byte, len(mask))},
		&expr.Cmp{Register: register, Op: op, Data: value})
}

func (c *compiler) fragment(f match.Fragment) {
	if f == "" {
		return
	}
	load, offset, more := field(expr.PayloadBaseNetworkHeader, 6, 2), uint16(0x1fff), uint16(0x2000)
	if c.rule.Is6() {
		load, offset, more = &expr.Exthdr{DestRegister: register, Type: unix.IPPROTO_FRAGMENT, Offset: 2, Len: 2}, 0xfff8, 1
	}
	switch {
	case f == match.Whole && c.rule.Is6():
		c.add(&expr.Exthdr{DestRegister: register, Type: unix.IPPROTO_FRAGMENT, Len: 1, Flags: unix.NFT_EXTHDR_F_PRESENT}, &expr.Cmp{Register: register, Data: []byte{0}})
	case f == match.Whole:
		c.masked(load, short(offset|more), expr.CmpOpEq, short(0))
	case f == match.Fragmented:
		c.masked(load, short(offset|more), expr.CmpOpNeq, short(0))
	case f == match.FirstFragment:
		c.masked(load, short(offset|more), expr.CmpOpEq, short(more))
	default:
		c.masked(load, short(offset), expr.CmpOpNeq, short(0))
	}
}

func numbers(ranges []match.Range, less uint16) (spans []span) {
	for _, r := range ranges {
		spans = append(spans, span{short(max(r.Low, less) - less), short(max(r.High, less) - less)})
	}
	return spans
}

func prefixes(list []netip.Prefix) []span {
	var ranges []netipx.IPRange
	for _, p := range list {
		ranges = append(ranges, netipx.RangeOfPrefix(p))
	}
	return addresses(ranges)
}

func addresses(ranges []netipx.IPRange) (spans []span) {
	for _, r := range ranges {
		spans = append(spans, span{r.From().AsSlice(), r.To().AsSlice()})
	}
	return spans
}

// elements gives each span its start, and the first value after it if there is one.
func elements(spans []span) (list []nftables.SetElement) {
	for _, s := range spans {
		list = append(list, nftables.SetElement{Key: s.from})
		after := bytes.Clone(s.to)
		for i := len(after) - 1; i >= 0; i-- {
			if after[i]++; after[i] != 0 {
				list = append(list, nftables.SetElement{Key: after, IntervalEnd: true})
				break
			}
		}
	}
	return list
}
