package xdp

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"

	"weir/capture/match"
	"weir/capture/packet"
	"weir/infer/alert"
	"weir/infer/mitigate"
)

// The program's stack. Addresses are as on the wire, and numbers in the host's order.
const (
	key         = -24 // an exemption: its bits, a slot, and the source
	slotKey     = key + 4
	source      = key + 8
	destination = -40
	header      = -80 // 40 bytes of the frame
	family      = -88
	protocol    = -96
	length      = -104
	fragment    = -112 // its bits are later and more
	sourcePort  = -120
	destPort    = -128
	flags       = -136

	later, more = 1, 2
	absent      = 1 << 16 // in place of a port or flags
)

const (
	context, offset, value = asm.R6, asm.R7, asm.R8
	drop, pass             = 1, 2
	// The program looks behind so many VLAN tags, and so many IPv6 extension headers.
	maxTags, maxExtensions = 2, 4
)

// An assembler collects instructions, and names the places that jumps lead to.
type assembler struct {
	code   asm.Instructions
	labels int
}

func (a *assembler) add(code ...asm.Instruction) { a.code = append(a.code, code...) }

func (a *assembler) label() string {
	a.labels++
	return fmt.Sprint("L", a.labels)
}

// here gives a label an instruction of its own, so that several may meet.
func (a *assembler) here(label string) { a.add(asm.Mov.Imm(asm.R0, 0).WithSymbol(label)) }

func get(to asm.Register, at int16) asm.Instruction { return asm.LoadMem(to, asm.RFP, at, asm.Word) }

func put(at int16, from asm.Register) asm.Instruction {
	return asm.StoreMem(asm.RFP, at, from, asm.Word)
}

func set(at int16, n int64) asm.Instruction { return asm.StoreImm(asm.RFP, at, n, asm.Word) }

// fetch copies bytes at the offset to the header, or jumps if the frame is too short.
func (a *assembler) fetch(size int32, short string) {
	a.add(asm.Mov.Reg(asm.R1, context), asm.Mov.Reg(asm.R2, offset), asm.Mov.Reg(asm.R3, asm.RFP), asm.Add.Imm(asm.R3, header),
		asm.Mov.Imm(asm.R4, size), asm.FnXdpLoadBytes.Call(), asm.JNE.Imm(asm.R0, 0, short))
}

func (a *assembler) byteAt(to asm.Register, at int16) {
	a.add(asm.LoadMem(to, asm.RFP, header+at, asm.Byte))
}

func (a *assembler) shortAt(to asm.Register, at int16) {
	a.add(asm.LoadMem(to, asm.RFP, header+at, asm.Half), asm.HostTo(asm.BE, to, asm.Half))
}

func (a *assembler) addresses(at, size int16) {
	for i := int16(0); i < size; i += 4 {
		a.add(get(asm.R1, header+at+i), put(source+i, asm.R1), get(asm.R1, header+at+size+i), put(destination+i, asm.R1))
	}
}

// fragmentAt reads an offset and the flag for more. It does not branch, which keeps the verifier quick.
func (a *assembler) fragmentAt(at int16, offsetMask, moreBit int32) {
	a.shortAt(asm.R1, at)
	a.add(asm.Mov.Reg(asm.R2, asm.R1), asm.RSh.Imm(asm.R2, moreBit), asm.And.Imm(asm.R2, 1), asm.Mul.Imm(asm.R2, more),
		asm.And.Imm(asm.R1, offsetMask), asm.Add.Imm(asm.R1, 0xffff), asm.RSh.Imm(asm.R1, 16), asm.Or.Reg(asm.R1, asm.R2), put(fragment, asm.R1))
}

// parse fills the stack from the frame, or passes a frame that is not IP.
func (a *assembler) parse() {
	a.add(asm.Mov.Reg(context, asm.R1), asm.Mov.Imm(offset, 12), asm.Mov.Imm(asm.R0, 0))
	for at := int16(flags); at < 0; at += 8 {
		a.add(asm.StoreMem(asm.RFP, at, asm.R0, asm.DWord))
	}
	a.add(set(key, 32+128), set(sourcePort, absent), set(destPort, absent), set(flags, absent))
	for range maxTags + 1 {
		tagged := a.label()
		a.fetch(2, "pass")
		a.shortAt(asm.R1, 0)
		a.add(asm.Add.Imm(offset, 2), asm.JEq.Imm(asm.R1, 0x0800, "v4"), asm.JEq.Imm(asm.R1, 0x86dd, "v6"),
			asm.JEq.Imm(asm.R1, 0x8100, tagged), asm.JNE.Imm(asm.R1, 0x88a8, "pass"), asm.Add.Imm(offset, 2).WithSymbol(tagged))
	}
	a.add(asm.Ja.Label("pass"))

	a.here("v4")
	a.fetch(20, "pass")
	a.addresses(12, 4)
	a.fragmentAt(6, 0x1fff, 13)
	a.byteAt(value, 9)
	a.byteAt(asm.R1, 0)
	a.shortAt(asm.R2, 2)
	a.add(set(family, 4), put(length, asm.R2), asm.And.Imm(asm.R1, 15), asm.Mul.Imm(asm.R1, 4), asm.Add.Reg(offset, asm.R1), asm.Ja.Label("transport"))

	a.here("v6")
	a.fetch(40, "pass")
	a.addresses(8, 16)
	a.byteAt(value, 6)
	a.shortAt(asm.R2, 4)
	a.add(set(family, 6), asm.Add.Imm(asm.R2, 40), put(length, asm.R2), asm.Add.Imm(offset, 40))
	for range maxExtensions {
		const hopByHop, routing, fragmentHeader, options = 0, 43, 44, 60
		extension := a.label()
		a.add(asm.JEq.Imm(value, fragmentHeader, "fragment"), asm.JEq.Imm(value, hopByHop, extension), asm.JEq.Imm(value, routing, extension), asm.JNE.Imm(value, options, "transport"))
		a.here(extension)
		a.fetch(2, "transport")
		a.byteAt(value, 0)
		a.byteAt(asm.R1, 1)
		a.add(asm.Add.Imm(asm.R1, 1), asm.Mul.Imm(asm.R1, 8), asm.Add.Reg(offset, asm.R1))
	}
	a.add(asm.Ja.Label("transport"))
	a.here("fragment")
	a.fetch(4, "transport")
	a.fragmentAt(2, 0xfff8, 0)
	a.byteAt(value, 0)
	a.add(asm.Add.Imm(offset, 8))

	a.here("transport")
	a.add(put(protocol, value), get(asm.R1, fragment), asm.JSet.Imm(asm.R1, later, "rules"),
		asm.JEq.Imm(value, packet.TCP, "ports"), asm.JEq.Imm(value, packet.UDP, "ports"), asm.JNE.Imm(value, packet.SCTP, "rules"))
	a.here("ports")
	a.fetch(4, "rules")
	a.shortAt(asm.R1, 0)
	a.shortAt(asm.R2, 2)
	a.add(put(sourcePort, asm.R1), put(destPort, asm.R2), asm.JNE.Imm(value, packet.TCP, "rules"))
	a.fetch(14, "rules")
	a.byteAt(asm.R1, 13)
	a.add(put(flags, asm.R1))
	a.here("rules")
}

func (f *Firewall) compile() asm.Instructions {
	var a assembler
	a.parse()
	for slot, r := range f.rules {
		if r != nil {
			next := a.label()
			a.match(r, next)
			f.enforce(&a, slot, next)
			a.here(next)
		}
	}
	a.add(asm.Mov.Imm(asm.R0, pass).WithSymbol("pass"), asm.Return())
	return a.code
}

// anyOf jumps to fail unless one of n tests passes. Each jumps to the label that it is given if it does not.
func (a *assembler) anyOf(n int, fail string, test func(i int, fail string)) {
	met := a.label()
	for i := range n - 1 {
		next := a.label()
		test(i, next)
		a.add(asm.Ja.Label(met))
		a.here(next)
	}
	if n > 0 {
		test(n-1, fail)
		a.here(met)
	}
}

func (a *assembler) match(r *mitigate.Rule, fail string) {
	m, version := &r.Match, int32(4)
	if r.Is6() {
		version = 6
	}
	masked := func(at int16, mask, want uint32, fail string) {
		a.add(get(asm.R1, at), asm.And.Imm32(asm.R1, int32(mask)), asm.JNE.Imm32(asm.R1, int32(want), fail))
	}
	within := func(at int16, ranges []match.Range) {
		a.anyOf(len(ranges), fail, func(i int, fail string) {
			a.add(get(asm.R1, at), asm.Sub.Imm32(asm.R1, int32(ranges[i].Low)), asm.JGT.Imm32(asm.R1, int32(ranges[i].High-ranges[i].Low), fail))
		})
	}
	inside := func(at int16, prefixes []netip.Prefix) {
		a.anyOf(len(prefixes), fail, func(i int, fail string) {
			addr := prefixes[i].Masked().Addr().AsSlice()
			for bit := 0; bit < max(prefixes[i].Bits(), 1); bit += 32 {
				mask := binary.BigEndian.AppendUint32(nil, ^uint32(0)<<max(32+bit-prefixes[i].Bits(), 0))
				masked(at+int16(bit/8), binary.NativeEndian.Uint32(mask), binary.NativeEndian.Uint32(addr[bit/8:]), fail)
			}
		})
	}
	masked(family, 0xff, uint32(version), fail)
	inside(destination, m.Dst)
	inside(source, m.Src)
	a.anyOf(len(m.Protocols), fail, func(i int, fail string) { masked(protocol, 0xff, uint32(m.Protocols[i]), fail) })
	within(sourcePort, m.SrcPorts)
	within(destPort, m.DstPorts)
	within(length, m.Lengths)
	if m.FlagMask != 0 {
		masked(flags, absent|uint32(m.FlagMask), uint32(m.Flags), fail)
	}
	switch m.Fragment {
	case match.Whole:
		masked(fragment, later|more, 0, fail)
	case match.Fragmented:
		within(fragment, []match.Range{{Low: 1, High: later | more}})
	case match.FirstFragment:
		masked(fragment, later|more, more, fail)
	case match.LaterFragment:
		masked(fragment, later, later, fail)
	}
}

// enforce drops a packet that a rule matches, or jumps to next.
func (f *Firewall) enforce(a *assembler, slot int, next string) {
	const now, dropped, due = value, 0, 8
	lookUp := func(m *ebpf.Map, key int32) {
		a.add(asm.LoadMapPtr(asm.R1, m.FD()), asm.Mov.Reg(asm.R2, asm.RFP), asm.Add.Imm(asm.R2, key), asm.FnMapLookupElem.Call())
	}
	a.add(set(slotKey, int64(slot)))
	lookUp(f.exempt, key)
	a.add(asm.JNE.Imm(asm.R0, 0, next), asm.FnKtimeGetNs.Call(), asm.Mov.Reg(now, asm.R0))
	lookUp(f.leases, slotKey)
	a.add(asm.JEq.Imm(asm.R0, 0, next), asm.LoadMem(asm.R1, asm.R0, 0, asm.DWord), asm.JGE.Reg(now, asm.R1, next))
	lookUp(f.tallies, slotKey)
	a.add(asm.JEq.Imm(asm.R0, 0, next))
	// Processors that race here pass a few packets too many, which is cheaper than a lock.
	if r := f.rules[slot]; r.Effect == alert.Limit {
		interval, ahead, over := max(int64(time.Second)/r.Limit, 1), a.label(), a.label()
		a.add(asm.LoadMem(asm.R1, asm.R0, due, asm.DWord), asm.JGE.Reg(asm.R1, now, ahead), asm.Mov.Reg(asm.R1, now),
			asm.LoadImm(asm.R2, r.Burst()*interval, asm.DWord).WithSymbol(ahead), asm.Add.Reg(asm.R2, now), asm.JGE.Reg(asm.R1, asm.R2, over),
			asm.Add.Imm(asm.R1, int32(interval)), asm.StoreMem(asm.R0, due, asm.R1, asm.DWord), asm.Ja.Label(next))
		a.add(asm.Mov.Imm(asm.R1, 0).WithSymbol(over))
	}
	a.add(asm.Mov.Imm(asm.R1, 1), asm.AddAtomic.Mem(asm.R0, asm.R1, asm.DWord, dropped), asm.Mov.Imm(asm.R0, drop), asm.Return())
}
