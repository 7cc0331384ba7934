package live

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"runtime"
	"sync/atomic"
	"unsafe"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"weir/capture"
)

// A packetRing is a packet socket's TPACKET_V3 ring, whose blocks are read in place.
type packetRing struct {
	socket       int
	memory       []byte
	size, blocks int
	link         capture.Link
	first, held  int // the blocks that the last records lie in
	records      []capture.Record
	tags         tagger
	touched      byte // keeps the compiler from leaving out touch
}

// openAFPacket gives each processor, up to four, a ring of its own, so that they
// share no lock. One that is full spills into the others.
func (s *Source) openAFPacket(d *device) (rings []ring, err error) {
	const mode = unix.PACKET_FANOUT_CPU | unix.PACKET_FANOUT_FLAG_ROLLOVER
	const leastBlocks = 64 // a ring uses one in each retire, however few packets come
	blocks := int(s.options.Ring) / blockSize(s.options.Snaplen)
	count, group := min(runtime.NumCPU(), 4, max(blocks/leastBlocks, 1)), (mode|unix.PACKET_FANOUT_FLAG_UNIQUEID)<<16
	var sockets []int
	for range count {
		r, err := newPacketRing(d, s.options.Snaplen, blocks/count)
		if err != nil {
			return rings, err
		}
		rings, sockets = append(rings, r), append(sockets, r.socket)
		if err = unix.SetsockoptInt(r.socket, unix.SOL_PACKET, unix.PACKET_FANOUT, group); err == nil {
			group, err = unix.GetsockoptInt(r.socket, unix.SOL_PACKET, unix.PACKET_FANOUT)
		}
		if err != nil {
			return rings, fmt.Errorf("joining rings: %w", err)
		}
		group = group&0xffff | mode<<16
	}
	keep := []bpf.Instruction{bpf.RetConstant{Val: uint32(s.options.Snaplen)}}
	if d.loopback { // where each packet both leaves and arrives
		keep = []bpf.Instruction{bpf.LoadExtension{Num: bpf.ExtType}, bpf.JumpIf{Val: unix.PACKET_OUTGOING, SkipTrue: 1}, keep[0], bpf.RetConstant{}}
	}
	for _, socket := range sockets {
		err = cmp.Or(err, SetFilter(socket, keep...))
	}
	return rings, err
}

func blockSize(snaplen int) int {
	if snaplen > Whole/4 {
		return 2 * Whole
	}
	return Whole / 2
}

// SetFilter gives a socket a classic BPF program.
func SetFilter(socket int, program ...bpf.Instruction) error {
	raw, err := bpf.Assemble(program)
	if err != nil {
		return err
	}
	return unix.SetsockoptSockFprog(socket, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &unix.SockFprog{Len: uint16(len(raw)), Filter: (*unix.SockFilter)(unsafe.Pointer(&raw[0]))})
}

// newPacketRing returns a ring that takes no packet yet: outside its group it would get copies.
func newPacketRing(d *device, snaplen, blocks int) (r *packetRing, err error) {
	r = &packetRing{size: blockSize(snaplen), blocks: blocks, link: capture.Ethernet, tags: tagger{snaplen: snaplen}}
	kind := unix.SOCK_RAW
	if !d.ethernet {
		kind, r.link = unix.SOCK_DGRAM, capture.Raw
	}
	if r.socket, err = unix.Socket(unix.AF_PACKET, kind|unix.SOCK_CLOEXEC, 0); err != nil {
		return nil, err
	}
	err = cmp.Or(
		SetFilter(r.socket, bpf.RetConstant{}),
		unix.SetsockoptInt(r.socket, unix.SOL_PACKET, unix.PACKET_VERSION, unix.TPACKET_V3),
		unix.SetsockoptTpacketReq3(r.socket, unix.SOL_PACKET, unix.PACKET_RX_RING, &unix.TpacketReq3{
			Block_size: uint32(r.size), Block_nr: uint32(r.blocks), Frame_size: uint32(r.size), Frame_nr: uint32(r.blocks), Retire_blk_tov: uint32(retire.Milliseconds()),
		}))
	if err == nil {
		r.memory, err = unix.Mmap(r.socket, 0, r.size*r.blocks, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	}
	if err == nil {
		err = unix.Bind(r.socket, &unix.SockaddrLinklayer{Protocol: binary.NativeEndian.Uint16([]byte{0, unix.ETH_P_ALL}), Ifindex: d.index})
	}
	if err != nil {
		r.close()
		return nil, fmt.Errorf("setting up a ring: %w", err)
	}
	return r, nil
}

func (r *packetRing) block(n int) ([]byte, *unix.TpacketHdrV1) {
	block := r.memory[n%r.blocks*r.size:][:r.size]
	return block, (*unix.TpacketHdrV1)(unsafe.Pointer(&block[unsafe.Offsetof(unix.TpacketBlockDesc{}.Hdr)]))
}

func frameAt(block []byte, at uint32) *unix.Tpacket3Hdr {
	return (*unix.Tpacket3Hdr)(unsafe.Pointer(&block[at]))
}

func nanoseconds(seconds, fraction uint32) int64 { return int64(seconds)*1e9 + int64(fraction) }

func (r *packetRing) read(now int64) ([]capture.Record, int64, error) {
	for ; r.held > 0; r.held, r.first = r.held-1, (r.first+1)%r.blocks {
		_, h := r.block(r.first)
		h.Num_pkts = 0
		atomic.StoreUint32(&h.Block_status, unix.TP_STATUS_KERNEL)
	}
	r.records = r.records[:0]
	r.tags.reset()
	for ; len(r.records) < run && r.held <= r.blocks/4; r.held++ {
		block, h := r.block(r.first + r.held)
		if atomic.LoadUint32(&h.Block_status)&unix.TP_STATUS_USER != 0 {
			r.parse(block, h)
		} else if atomic.LoadUint32(&h.Num_pkts) == 0 {
			return r.records, now, nil
		} else { // the kernel is filling it, and may not have written its first packet's time yet
			first := frameAt(block, h.Offset_to_first_pkt)
			return r.records, max(nanoseconds(h.Ts_first_pkt.Sec, h.Ts_first_pkt.Usec), nanoseconds(first.Sec, first.Nsec)), nil
		}
	}
	return r.records, 0, nil
}

func (r *packetRing) parse(block []byte, h *unix.TpacketHdrV1) {
	// Each frame tells where the next is, so to follow them would wait for one cache miss after another.
	if r.tags.snaplen <= 2*Headers {
		r.touched += touch(block[:h.Blk_len])
	}
	at := h.Offset_to_first_pkt
	for range h.Num_pkts {
		f := frameAt(block, at)
		r.records = append(r.records, capture.Record{Data: block[at+uint32(f.Mac):][:f.Snaplen], Time: nanoseconds(f.Sec, f.Nsec), Wire: f.Len, Link: r.link})
		if f.Status&unix.TP_STATUS_VLAN_VALID != 0 && r.link == capture.Ethernet {
			r.tags.restore(&r.records[len(r.records)-1], f.Hv1.Vlan_tpid, uint16(f.Hv1.Vlan_tci))
		}
		at += f.Next_offset
	}
}

func touch(memory []byte) (sum byte) {
	const cacheLine = 64
	for i := 0; i < len(memory); i += cacheLine {
		sum += memory[i]
	}
	return sum
}

func (r *packetRing) drops() int64 {
	stats, _ := unix.GetsockoptTpacketStatsV3(r.socket, unix.SOL_PACKET, unix.PACKET_STATISTICS) // the socket is open
	return int64(stats.Drops)
}

func (r *packetRing) close() {
	_ = unix.Munmap(r.memory)
	_ = unix.Close(r.socket)
}
