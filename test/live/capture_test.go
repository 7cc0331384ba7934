//go:build linux

package live

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"weir/capture"
	"weir/capture/live"
	"weir/capture/packet"
	"weir/datasets"
	"weir/features"
	"weir/features/column"
	"weir/features/flow"
	"weir/internal/lab"
	"weir/internal/pipeline"
	"weir/internal/testenv"
	"weir/internal/testpacket"
)

var client, server = testpacket.Host("198.18.0.1:40000"), testpacket.Host("203.0.113.10:80")

func datagrams(n, size int) (frames [][]byte) {
	for i := range n {
		frames = append(frames, testpacket.Host(fmt.Sprintf("198.18.%d.%d:5000", i>>8&255, i&255)).To(server).UDP(size).Frame())
	}
	return frames
}

func (b *bench) manifest(dataset string) (m datasets.Manifest) {
	b.Helper()
	b.must(json.Unmarshal([]byte(b.read(dataset+"/manifest.json")), &m))
	return m
}

// rows returns a CSV dataset's flows, sorted, with the named columns or else all.
func (b *bench) rows(dataset string, columns ...string) (rows []string) {
	for _, file := range b.manifest(dataset).Views[column.Flows].Files {
		lines := strings.Fields(b.read(filepath.Join(dataset, file)))
		for _, line := range lines[1:] {
			var kept []string
			for i, cell := range strings.Split(line, ",") {
				if len(columns) == 0 || slices.Contains(columns, strings.Split(lines[0], ",")[i]) {
					kept = append(kept, cell)
				}
			}
			rows = append(rows, strings.Join(kept, ","))
		}
	}
	return slices.Sorted(slices.Values(rows))
}

func TestAQuietLinkExpiresItsFlows(t *testing.T) {
	eachBackend(t, func(b *bench, backend string) {
		var source *live.Source
		b.must(b.gateway.Do(func() (err error) {
			source, err = live.Open(live.Options{Interfaces: []string{"wan"}, Backend: live.Backend(backend)})
			return err
		}))
		defer source.Close()
		sent := time.Now()
		b.send(b.outside, "out", client.To(server).ICMP(8, 0, 56).Frame())
		b.send(b.gateway, "wan", server.To(client).ICMP(0, 0, 56).Frame())
		replied := time.Now()

		ctx, stop := context.WithTimeout(b.Context(), time.Minute)
		defer stop()
		settings, rows, ended := features.DefaultSettings(), 0, time.Time{}
		b.must(settings.Set("idle-timeout", "1s"))
		_, err := pipeline.Run(ctx, source, pipeline.Job{
			Config: features.Config{Settings: settings, Flows: flow.Select([]string{"fwd_packets"}), Budget: flow.NewBudget(pipeline.DefaultMemory)},
			Flows: func(int) func(*column.Batch) error {
				return func(batch *column.Batch) error { rows += batch.Len; return nil }
			},
			Marked: func(_ int, m capture.Mark) error {
				if rows > 0 && ctx.Err() == nil {
					ended = time.Unix(0, m.Step*int64(capture.Step))
					stop()
				}
				return nil
			},
		})
		if b.must(err); rows == 0 || ended.Sub(sent) < time.Second || ended.Sub(replied) > 30*time.Second {
			b.Errorf("%d rows, by the tick %v after the ping", rows, ended.Sub(sent))
		}
	})
}

func TestAnInterruptedCaptureGivesTheRowsOfTheFile(t *testing.T) {
	eachBackend(t, func(b *bench, backend string) {
		var requests, replies [][]byte
		var file []capture.Record
		for i := range 100 {
			from, to := testpacket.Host(fmt.Sprintf("198.18.0.%d:%d", i, 2000+i)), server
			if i%4 == 0 {
				from, to = testpacket.Host(fmt.Sprintf("[2001:db8::%x]:2000", i+2)), testpacket.Host("[2001:db8::1]:443")
			}
			requests, replies = append(requests, from.To(to).SYN().Frame(), from.To(to).ACK().Data(10*i).Frame()), append(replies, to.To(from).ACK().Data(1400).Frame())
		}
		for i, frame := range slices.Concat(requests, replies) {
			file = append(file, testpacket.Raw(time.Duration(i)*time.Microsecond, capture.Ethernet, frame))
		}
		b.must(os.WriteFile(b.path("file.pcap"), testpacket.Pcap(file...), 0o600))
		b.run("weir", "extract", "file.pcap", "-o", "file", "--format", "csv")

		p := b.start("extract", "-i", "wan", "--backend", backend, "-o", "live", "--format", "csv")
		b.send(b.outside, "out", requests...)
		b.send(b.gateway, "wan", replies...)
		p.stop()
		columns := strings.Fields("src_ip dst_ip src_port dst_port protocol fwd_packets bwd_packets fwd_bytes bwd_bytes fwd_payload_bytes bwd_payload_bytes community_id end_reason")
		if diff := cmp.Diff(b.rows("file", columns...), b.rows("live", columns...)); diff != "" || len(b.rows("live")) != 100 {
			b.Errorf("%d rows (-file +live):\n%s", len(b.rows("live")), diff)
		}
	})
}

func TestTagsComeBackByteForByte(t *testing.T) {
	testenv.Tool(t, "nft")
	eachBackend(t, func(b *bench, backend string) {
		// A frame that the first host forwards has its outer tag beside it, as a card that strips tags delivers it.
		b.must(b.outside.Join("near", b.outside, "far"))
		_, err := b.outside.Run(b.command("nft", `table netdev t { chain c { type filter hook ingress device far priority 0; fwd to out; }; }`))
		b.must(err)
		plain := client.To(server).UDP(1000).Frame()
		frames := [][]byte{plain, tagged(plain, 0x81, 0, 0, 100, 0x81, 0, 0, 200), tagged(plain, 0x88, 0xa8, 0xa0, 100, 0x81, 0, 0, 200), tagged(plain, 0x81, 0, 0, 0), plain}
		for name, snaplen := range map[string]int{"whole.pcap": 0, "cut.pcap": 128} {
			p := b.start("capture", "-i", "wan", "--backend", backend, "--snaplen", fmt.Sprint(snaplen), "--to", name)
			b.send(b.outside, "out", frames...)
			b.send(b.outside, "near", frames...)
			b.send(b.gateway, "wan", frames...)
			p.stop()
			got := b.records(name)
			if len(got) != 3*len(frames) {
				b.Fatalf("%s has %d frames", name, len(got))
			}
			for i, want := range slices.Concat(frames, frames, frames) {
				if int(got[i].Wire) != len(want) || !bytes.HasPrefix(want, got[i].Data) || len(got[i].Data) != snaplen && len(got[i].Data) != len(want) {
					b.Errorf("%s: frame %d has %d of %d bytes: %x", name, i, len(got[i].Data), got[i].Wire, got[i].Data[:24])
				}
			}
		}
	})
}

// route gives the gateway a third host behind it, and routes between all three.
func (b *bench) route() *lab.Host {
	inside := b.host()
	b.must(b.gateway.Join("lan", inside, "in"))
	b.must(b.gateway.Set("ipv4/ip_forward", "1"))
	b.must(b.gateway.IP("address add 198.18.0.254/16 dev wan", "address add 203.0.113.1/24 dev lan"))
	b.must(b.outside.IP("address add 198.18.0.1/16 dev out", "route add default via 198.18.0.254"))
	b.must(inside.IP("address add 203.0.113.10/24 dev in", "route add default via 203.0.113.1"))
	return inside
}

func TestAForwardedDownloadPassesAndCountsOnceAtItsTrueSize(t *testing.T) {
	const size = 2 << 20
	eachBackend(t, func(b *bench, backend string) {
		inside := b.route()
		p := b.start("extract", "-i", "wan", "-i", "lan", "--backend", backend, "-o", "live", "--format", "csv")
		var listener net.Listener
		var conn net.Conn
		b.must(inside.Do(func() (err error) { listener, err = net.Listen("tcp4", server.String()); return err }))
		defer listener.Close()
		b.must(b.outside.Do(func() (err error) { conn, err = net.Dial("tcp", server.String()); return err }))
		defer conn.Close()
		accepted, err := listener.Accept()
		b.must(err)
		go func() { _, _ = accepted.Write(make([]byte, size)); accepted.Close() }()
		if n, err := io.Copy(io.Discard, conn); n != size {
			b.Fatalf("downloaded %d bytes: %v", n, err)
		}
		p.stop()
		var got int
		rows := b.rows("live", "bwd_payload_bytes")
		if _, _ = fmt.Sscan(strings.Join(rows, " "), &got); len(rows) != 1 || got < size || got > size*3/2 { // a loaded machine sends some twice
			b.Errorf("the flows have %v bytes, want %d; %v", rows, size, b.manifest("live").Packets)
		}
	})
}

func TestKernelDropsAreAccountedFor(t *testing.T) {
	const sent = 20_000
	eachBackend(t, func(b *bench, backend string) {
		p := b.start("extract", "-i", "wan", "--backend", backend, "--snaplen", "0", "--ring", "8MiB", "-o", "live")
		b.must(p.Process.Signal(syscall.SIGSTOP))
		b.send(b.outside, "out", datagrams(sent, 1400)...)
		b.must(p.Process.Signal(syscall.SIGCONT))
		p.stop()
		m := b.manifest("live")
		if m.Packets.Read != sent || m.Packets.Used == 0 || m.Packets.Skipped[live.KernelDrop] != sent-m.Packets.Used || b.logged("the kernel dropped") != 1 {
			b.Errorf("%+v\n%s", m.Packets, b.read("log"))
		}
	})
}

func TestCaptureResumesOnALinkThatReturns(t *testing.T) {
	eachBackend(t, func(b *bench, backend string) {
		b.must(b.gateway.IP("link set wan down"))
		p := b.spawn(b.gateway, "all.pcap", "weir", "capture", "-i", "wan", "--backend", backend, "--to", "-")
		for i, comeBack := range []func() error{
			func() error { return b.gateway.IP("link set wan up") },
			func() error { return b.gateway.IP("link set wan up") },
			func() error { return b.outside.Join("out", b.gateway, "wan") },
		} {
			b.await("the link's loss", func() bool { return b.logged("the interface is down") > i })
			b.must(comeBack())
			b.await("its return", func() bool { return b.logged("msg=capturing") > i })
			before := len(b.read("all.pcap"))
			b.await("a packet", func() bool {
				b.send(b.outside, "out", datagrams(1, 100+i)...)
				return len(b.read("all.pcap")) > before
			})
			b.must(b.gateway.IP([]string{"link set wan down", "link delete wan", "link set wan down"}[i]))
		}
		p.stop()
		if sizes := slices.CompactFunc(b.records("all.pcap"), func(a, b capture.Record) bool { return a.Wire == b.Wire }); len(sizes) != 3 {
			b.Errorf("packets came in %d of the link's 3 lives", len(sizes))
		}
	})
}

func TestNothingStaysAttachedAfterAKill(t *testing.T) {
	eachBackend(t, func(b *bench, backend string) {
		state := func() string { return b.run("ip", "-d", "link", "show", "wan") + b.run("cat", "/proc/self/net/packet") }
		p := b.start("detect", "-i", "wan", "--backend", backend)
		if during := state(); !strings.Contains(during, "promiscuity 1") || strings.Contains(during, "prog/xdp") != (backend == "xdp") {
			b.Errorf("while capturing: %s", during)
		}
		p.kill()
		b.await("a bare interface", func() bool {
			after := state()
			return strings.Contains(after, "promiscuity 0") && !strings.Contains(after, "xdp") && strings.HasSuffix(after, "Inode\n")
		})
	})
}

func TestAProbeLeavesOutItsOwnTrafficAndReportsItsDrops(t *testing.T) {
	b, topic := newBench(t), "kafka://198.18.0.1:9092/packets"
	b.route()
	b.spawn(b.outside, "log", "weir", "broker", "--listen", "198.18.0.1:9092")
	p := b.start("capture", "-i", "wan", "--snaplen", "0", "--ring", "8MiB", "--to", topic, "--json")
	b.must(p.Process.Signal(syscall.SIGSTOP))
	b.send(b.outside, "out", datagrams(10_000, 1400)...)
	b.must(p.Process.Signal(syscall.SIGCONT))
	b.await("the probe's report of drops", func() bool { // this reader's traffic is left out too
		out, _ := b.gateway.Run(b.command("weir", "replay", topic, "--until-end", "--to", "copy.pcap", "--overwrite"))
		return strings.Contains(out, "packets before sending them")
	})
	p.stop()
	b.run("weir", "replay", topic, "--until-end", "--to", "copy.pcap", "--overwrite")
	var skips [packet.Skips]int64
	headers := packet.DecodeAll(nil, b.records("copy.pcap"), &skips)
	if len(headers) == 0 || slices.ContainsFunc(headers, func(h packet.Header) bool { return h.Protocol != packet.UDP }) {
		t.Errorf("the topic's %d packets are not the datagrams alone", len(headers))
	}
}

func TestLoopbackGoesToAnArchiveOnce(t *testing.T) {
	eachBackend(t, func(b *bench, backend string) {
		b.must(os.WriteFile(b.path("weir.yaml"), []byte("interface: lo\nbackend: "+backend), 0o600))
		p := b.start("capture", "--config", "weir.yaml", "--to", "archive")
		b.await("the capture's start", func() bool { return b.logged("msg=capturing") > 0 })
		b.send(b.gateway, "lo", datagrams(50, 10)...)
		p.stop()
		if b.run("weir", "replay", "archive", "--to", "copy.pcap"); len(b.records("copy.pcap")) != 50 {
			b.Errorf("the archive has %d packets of 50", len(b.records("copy.pcap")))
		}
	})
}

func TestMistakesAreExplained(t *testing.T) {
	b := newBench(t)
	b.refuses("there is no such interface; there are lo, wan", "weir", "detect", "-i", "eth9")
	b.refuses("there are afpacket, pcap and xdp", "weir", "detect", "-i", "wan", "--backend", "dpdk")
	b.refuses("would cut headers", "weir", "inspect", "-i", "wan", "--snaplen", "20")
	b.refuses("cannot go with other inputs", "weir", "detect", "-i", "wan", "lo")
	b.refuses("--group needs one kafka:// topic", "weir", "detect", "-i", "wan", "--group", "g")
	b.refuses("name an interface", "weir", "capture", "--to", "x.pcap")
	without := func(capabilities, backend string) []string {
		return []string{testenv.Tool(t, "setpriv"), "--bounding-set", capabilities, testenv.Weir(t), "detect", "-i", "wan", "--backend", backend}
	}
	b.refuses("setcap cap_net_raw+ep", without("-all", "afpacket")...)
	b.refuses("setcap cap_net_raw+ep", without("-all", "pcap")...)
	b.refuses("cap_bpf+ep", without("-all,+net_raw", "xdp")...)
	b.start("detect", "-i", "wan", "--backend", "xdp")
	b.refuses("has an XDP program already", "weir", "detect", "-i", "wan", "--backend", "xdp")
}
