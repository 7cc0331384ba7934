package sieve

import (
	"fmt"
	"math"
	"slices"

	"golang.org/x/net/bpf"

	"weir/capture"
	"weir/capture/pcap"
	"weir/internal/libpcap"
)

const maxMachines = 1 << 14

// A filter is a tcpdump expression. libpcap compiles it for each link type, and
// the program runs in Go, since a call into C costs more than the program does.
type filter struct {
	expression string
	programs   map[capture.Link]*program
	last       *program
}

// A program has a machine for each frame length if it reads the length, since
// the machine would take a sliced frame's captured bytes for it.
type program struct {
	link         capture.Link
	instructions []bpf.Instruction
	readsLength  bool
	machines     map[uint32]*bpf.VM
	only         *bpf.VM
}

var loadLength = bpf.Instruction(bpf.LoadExtension{Num: bpf.ExtLen})

func newFilter(expression string) (*filter, error) {
	f := &filter{expression: expression, programs: map[capture.Link]*program{}}
	// Report a mistake before the first packet. Some words are only for cooked captures.
	if err := f.use(capture.Ethernet); err != nil && f.use(capture.LinuxCooked2) != nil {
		return nil, err
	}
	return f, nil
}

func (f *filter) use(link capture.Link) error {
	if f.programs[link] == nil {
		raw, err := libpcap.Compile(f.expression, pcap.AppendHeader(nil, link))
		if err != nil {
			return fmt.Errorf("--filter %q on %v: %w", f.expression, link, err)
		}
		instructions, _ := bpf.Disassemble(raw) // NewVM refuses what is left undecoded
		instructions = replace(instructions, bpf.NegateA{}, bpf.ALUOpConstant{Op: bpf.ALUOpMul, Val: math.MaxUint32})
		f.programs[link] = &program{link: link, instructions: instructions, readsLength: slices.Contains(instructions, loadLength), machines: map[uint32]*bpf.VM{}}
	}
	f.last = f.programs[link]
	return nil
}

func (f *filter) matches(rec *capture.Record) (bool, error) {
	if rec.Link != f.last.link {
		if rec.Link.Check() != nil {
			return true, nil // the decoder counts it under its own reason
		}
		if err := f.use(rec.Link); err != nil {
			return false, err
		}
	}
	machine, err := f.last.machine(rec.Wire)
	if err != nil {
		return false, fmt.Errorf("--filter %q: %w", f.expression, err)
	}
	kept, err := machine.Run(rec.Data)
	return kept > 0, err
}

func (p *program) machine(wire uint32) (*bpf.VM, error) {
	if p.only != nil {
		return p.only, nil
	}
	if machine := p.machines[wire]; machine != nil {
		return machine, nil
	}
	machine, err := bpf.NewVM(replace(p.instructions, loadLength, bpf.LoadConstant{Dst: bpf.RegA, Val: wire}))
	if len(p.machines) == maxMachines {
		clear(p.machines)
	}
	if p.machines[wire] = machine; !p.readsLength {
		p.only = machine
	}
	return machine, err
}

func replace(instructions []bpf.Instruction, old, with bpf.Instruction) []bpf.Instruction {
	instructions = slices.Clone(instructions)
	for i := range instructions {
		if instructions[i] == old {
			instructions[i] = with
		}
	}
	return instructions
}
