// Package xdp enforces rules in the driver, behind the xdp capture back end. The
// rules are compiled into one BPF program, which goes when the process does.
package xdp

import (
	"encoding/binary"
	"errors"
	"net/netip"
	"slices"
	"time"

	"github.com/cilium/ebpf"

	"weir/capture/live"
	"weir/infer/mitigate"
)

// slots allows for a rule that is added before the one that it replaces goes.
const slots = mitigate.MaxRules + 1

// A Firewall is not safe for concurrent use.
type Firewall struct {
	filter                  *ebpf.Map
	leases, tallies, exempt *ebpf.Map
	rules                   [slots]*mitigate.Rule
}

// A tally is what the program keeps for a rule.
type tally struct {
	Dropped int64
	Due     int64 // when a limit would next pass a packet if it allowed no burst
}

// exemption is a key of the trie of exempt sources.
type exemption struct {
	Bits, Slot uint32
	Addr       [16]byte // IPv4 is in the first four
}

// Open returns a firewall behind a source of the xdp back end.
func Open(source *live.Source) (*Firewall, error) {
	if source == nil || source.Filter() == nil {
		return nil, errors.New("rules in XDP need the xdp back end")
	}
	const allocateOnUse = 1
	f := &Firewall{filter: source.Filter()}
	var errs [3]error
	f.leases, errs[0] = ebpf.NewMap(&ebpf.MapSpec{Name: "weir_leases", Type: ebpf.Array, KeySize: 4, ValueSize: 8, MaxEntries: slots})
	f.tallies, errs[1] = ebpf.NewMap(&ebpf.MapSpec{Name: "weir_tallies", Type: ebpf.Array, KeySize: 4, ValueSize: uint32(binary.Size(tally{})), MaxEntries: slots})
	f.exempt, errs[2] = ebpf.NewMap(&ebpf.MapSpec{Name: "weir_exempt", Type: ebpf.LPMTrie, KeySize: uint32(binary.Size(exemption{})), ValueSize: 1, MaxEntries: 1 << 20, Flags: allocateOnUse})
	if err := errors.Join(errs[:]...); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

func exemptionOf(slot int, p netip.Prefix) exemption {
	key := exemption{Bits: uint32(32 + p.Bits()), Slot: uint32(slot)}
	copy(key.Addr[:], p.Addr().AsSlice())
	return key
}

// Install implements mitigate.Firewall.
func (f *Firewall) Install(r *mitigate.Rule) error {
	slot := slices.Index(f.rules[:], nil)
	if slot < 0 {
		return errors.New("there is no room for another rule")
	}
	f.rules[slot] = r
	err := errors.Join(f.tallies.Put(uint32(slot), tally{}), f.Renew(r))
	for _, p := range r.Exempt().Prefixes() {
		if err == nil {
			err = f.exempt.Put(exemptionOf(slot, p), uint8(1))
		}
	}
	if err == nil {
		err = f.load()
	}
	if err != nil {
		f.free(slot)
	}
	return err
}

func (f *Firewall) free(slot int) {
	for _, p := range f.rules[slot].Exempt().Prefixes() {
		_ = f.exempt.Delete(exemptionOf(slot, p)) // an Install that failed has not added all
	}
	f.rules[slot] = nil
}

// load puts a program for the present rules in the place of the last, in one step.
func (f *Firewall) load() error {
	if f.rules == [slots]*mitigate.Rule{} {
		return f.filter.Delete(uint32(0))
	}
	program, err := ebpf.NewProgram(live.XDPProgram("weir_filter", f.compile()))
	if err != nil {
		return err
	}
	defer program.Close()
	return f.filter.Put(uint32(0), program)
}

// Renew implements mitigate.Firewall. The program checks the time, so a rule expires even if this process hangs.
func (f *Firewall) Renew(r *mitigate.Rule) error {
	return f.leases.Put(uint32(slices.Index(f.rules[:], r)), live.Monotonic()+int64(time.Until(r.Expires)))
}

// Remove implements mitigate.Firewall.
func (f *Firewall) Remove(r *mitigate.Rule) error {
	slot := slices.Index(f.rules[:], r)
	if err := f.leases.Put(uint32(slot), int64(0)); err != nil {
		return err
	}
	f.free(slot)
	return f.load()
}

// Dropped implements mitigate.Firewall.
func (f *Firewall) Dropped(r *mitigate.Rule) int64 {
	var t tally
	_ = f.tallies.Lookup(uint32(slices.Index(f.rules[:], r)), &t) // an array has every key
	return t.Dropped
}

// Close frees the maps. The program goes with the source.
func (f *Firewall) Close() error {
	return errors.Join(f.leases.Close(), f.tallies.Close(), f.exempt.Close())
}
