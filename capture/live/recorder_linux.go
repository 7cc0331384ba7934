package live

import (
	"fmt"
	"unsafe"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"golang.org/x/sys/unix"
)

// The hooks at which the xdp back end has a program.
const (
	arriving = iota // XDP
	leaving         // TC egress
	// noting is TC ingress. XDP cannot see a VLAN tag that the card has stripped, so
	// this writes a note with the tag and the frame's start.
	noting
)

// Fields of struct __sk_buff, and the verdicts that let a frame go on.
const (
	skbLength, skbTagged, skbControl, skbProtocol, skbSegments = 0, 20, 24, 28, 164
	xdpPass, tcxNext                                           = 2, -1
)

// recorder returns the program that copies the start of each frame into a ring.
func recorder(hook int32, snaplen int, ring, drops, filter *ebpf.Map) *ebpf.ProgramSpec {
	const context, wire, length, slot = asm.R6, asm.R7, asm.R8, asm.R9
	const header = int32(unsafe.Sizeof(entry{}))
	var e entry
	code, load := asm.Instructions{asm.Mov.Reg(context, asm.R1)}, asm.FnSkbLoadBytes
	add := func(more ...asm.Instruction) { code = append(code, more...) }
	store := func(offset uintptr, from asm.Register, size asm.Size) asm.Instruction {
		return asm.StoreMem(slot, int16(offset), from, size)
	}
	if hook == noting {
		snaplen = MinSnaplen
		add(asm.LoadMem(asm.R0, context, skbTagged, asm.Word), asm.JEq.Imm(asm.R0, 0, "done"))
	}
	if hook == arriving {
		load = asm.FnXdpLoadBytes
		add(asm.FnXdpGetBuffLen.Call(), asm.Mov.Reg(wire, asm.R0))
	} else {
		add(asm.LoadMem(wire, context, skbLength, asm.Word))
	}
	add(asm.Mov.Reg(length, wire), asm.JLT.Imm(length, 1, "done"),
		asm.JLE.Imm(length, int32(snaplen), "fits 0"), asm.Mov.Imm(length, int32(snaplen)))

	// A slot's size must be a constant, so there are a few.
	for i, size := range []int{Headers, 512, 1600, 9300, 66_000, Whole} {
		if add(asm.Mov.Imm(asm.R2, header+int32(min(size, snaplen))).WithSymbol(fmt.Sprint("fits ", i))); size >= snaplen {
			break
		}
		add(asm.JLE.Imm(length, int32(size), "reserve"))
	}
	add(asm.LoadMapPtr(asm.R1, ring.FD()).WithSymbol("reserve"), asm.Mov.Imm(asm.R3, 0), asm.FnRingbufReserve.Call(),
		asm.JEq.Imm(asm.R0, 0, "full"), asm.Mov.Reg(slot, asm.R0),
		asm.FnKtimeGetNs.Call(), store(unsafe.Offsetof(e.time), asm.R0, asm.DWord))
	if hook == noting {
		add(asm.LoadMem(wire, context, skbSegments, asm.Word))
	}
	add(store(unsafe.Offsetof(e.wire), wire, asm.Word), store(unsafe.Offsetof(e.length), length, asm.Word),
		asm.StoreImm(slot, int16(unsafe.Offsetof(e.protocol)), 0, asm.Word), asm.StoreImm(slot, int16(unsafe.Offsetof(e.hook)), int64(hook), asm.Word))
	if hook != arriving {
		add(asm.LoadMem(asm.R0, context, skbTagged, asm.Word), asm.JEq.Imm(asm.R0, 0, "copy"),
			asm.LoadMem(asm.R0, context, skbProtocol, asm.Word), store(unsafe.Offsetof(e.protocol), asm.R0, asm.Half),
			asm.LoadMem(asm.R0, context, skbControl, asm.Word), store(unsafe.Offsetof(e.control), asm.R0, asm.Half))
	}
	add(asm.Mov.Reg(asm.R1, context).WithSymbol("copy"), asm.Mov.Imm(asm.R2, 0),
		asm.Mov.Reg(asm.R3, slot), asm.Add.Imm(asm.R3, header), asm.Mov.Reg(asm.R4, length), load.Call(),
		asm.Mov.Reg(asm.R1, slot), asm.Mov.Imm(asm.R2, unix.BPF_RB_NO_WAKEUP), asm.FnRingbufSubmit.Call(), asm.Ja.Label("done"),
		asm.Mov.Imm(asm.R2, 1).WithSymbol("full"))
	if hook != noting {
		add(asm.LoadMapValue(asm.R1, drops.FD(), 0), asm.StoreXAdd(asm.R1, asm.R2, asm.DWord))
	}

	if hook == arriving { // the filter comes second, so what it drops still counts
		add(asm.Mov.Reg(asm.R1, context).WithSymbol("done"), asm.LoadMapPtr(asm.R2, filter.FD()), asm.Mov.Imm(asm.R3, 0), asm.FnTailCall.Call(),
			asm.Mov.Imm(asm.R0, xdpPass), asm.Return())
		return XDPProgram("weir_ingress", code)
	}
	add(asm.Mov.Imm(asm.R0, tcxNext).WithSymbol("done"), asm.Return())
	spec := &ebpf.ProgramSpec{Name: "weir_egress", Type: ebpf.SchedCLS, AttachType: ebpf.AttachTCXEgress, License: "Apache-2.0", Instructions: code}
	if hook == noting {
		spec.Name, spec.AttachType = "weir_tags", ebpf.AttachTCXIngress
	}
	return spec
}
