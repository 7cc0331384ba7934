package test

import (
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"weir/datasets"
	"weir/features/column"
	"weir/internal/testenv"
)

// eachPublicFile runs a subtest for every file among the public captures, with its own workshop.
func eachPublicFile(t *testing.T, test func(w workshop, name, path string)) {
	root, err := filepath.Abs(testenv.Captures(t))
	if err == nil {
		err = fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() {
				t.Run(name, func(t *testing.T) {
					t.Parallel()
					test(workshop{t, t.TempDir()}, name, filepath.Join(root, name))
				})
			}
			return err
		})
	}
	if err != nil {
		t.Fatal(err)
	}
}

// refusal returns what the error for a public file must say, or nothing if it must be read.
func refusal(name string) string {
	if slices.Contains([]string{".txt", ".json", ".csv", ".tsv", ".labeled"}, filepath.Ext(name)) {
		return "not a pcap or pcapng capture"
	}
	return map[string]string{
		"microsecs_big_endian.pcap": "(Netlink) is not supported",
		"solaris.snoop":             "snoop captures are not supported; convert",
		"llc.pcap":                  "(FDDI) is not supported",
		"radiotap.pcap":             "radiotap headers) is not supported; convert",
	}[filepath.Base(name)]
}

// sum adds up some numeric columns of the flows.
func (w workshop) sum(path string, names ...string) (sum int64) {
	d, err := datasets.Open(w.path(path))
	w.must(err)
	w.must(d.Scan(w.Context(), column.Flows, names, func(b *column.Batch) error {
		for _, v := range b.Vectors {
			for _, n := range v.Ints {
				sum += n
			}
		}
		return nil
	}))
	return sum
}

func TestEveryPublicFileIsReadOrRefusedByName(t *testing.T) {
	eachPublicFile(t, func(w workshop, name, path string) {
		out, err := w.try(testenv.Weir(w), "extract", path, "-o", "d", "--columns", "all")
		if want := refusal(name); want != "" {
			if _, gone := os.Stat(w.path("d")); err == nil || gone == nil || !strings.Contains(out, path+": ") || !strings.Contains(out, want) || strings.Count(out, "\n") != 1 {
				w.Errorf("got %q, want a refusal with %q", out, want)
			}
			return
		}
		w.must(err)
		d, err := datasets.Open(w.path("d"))
		w.must(err)
		packets := d.Manifest.Packets
		accounted := packets.Used
		for _, n := range packets.Skipped {
			accounted += n
		}
		if inFlows := w.sum("d", "fwd_packets", "bwd_packets"); packets.Read != accounted || packets.Read != d.Manifest.Inputs[0].Packets || inFlows != packets.Used {
			w.Errorf("%+v, with %d in the file and %d in flows", packets, d.Manifest.Inputs[0].Packets, inFlows)
		}
	})
}

func TestCommunityIDsAreTheSpecificationsBaseline(t *testing.T) {
	w := workshop{t, t.TempDir()}
	dir, err := filepath.Abs(filepath.Join(testenv.Captures(t), "formats", "community-id"))
	w.must(err)
	text, err := os.ReadFile(filepath.Join(dir, "baseline_deflt.json"))
	w.must(err)
	var baseline []struct{ CommunityID string }
	w.must(json.Unmarshal(text, &baseline))
	var want []string
	for _, flow := range baseline {
		want = append(want, flow.CommunityID+"\t")
	}
	w.weir("extract", filepath.Join(dir, "combined.pcap.gz"), "-o", "d")
	distinct := func(ids []string) []string { return slices.Compact(slices.Sorted(slices.Values(ids))) }
	if got := distinct(w.rows("d", column.Flows, "community_id")); len(got) == 0 || !slices.Equal(got, distinct(want)) {
		t.Errorf("got %q, want %q", got, distinct(want))
	}
}
