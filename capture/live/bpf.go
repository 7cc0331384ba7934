package live

import (
	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
)

// XDPProgram describes a program that can stand in Source.Filter.
func XDPProgram(name string, code asm.Instructions) *ebpf.ProgramSpec {
	const hasFragments = 1 << 5 // it copes with frames of more than a page
	return &ebpf.ProgramSpec{Name: name, Type: ebpf.XDP, AttachType: ebpf.AttachXDP, Flags: hasFragments, License: "Apache-2.0", Instructions: code}
}
