package test

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"weir/capture/anonymize"
	"weir/datasets"
	"weir/datasets/audit"
	"weir/features/column"
	"weir/internal/testenv"
)

// A workshop is a folder with simulated traffic, in which weir runs.
type workshop struct {
	testing.TB
	dir string
}

func newWorkshop(t testing.TB, simulate ...string) workshop {
	w := workshop{t, t.TempDir()}
	w.weir(append([]string{"simulate", "-o", "t.pcap"}, simulate...)...)
	return w
}

func (w workshop) path(name string) string { return filepath.Join(w.dir, name) }

func (w workshop) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w workshop) try(program string, args ...string) (string, error) {
	cmd := exec.Command(program, args...)
	cmd.Dir = w.dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%v: %w\n%s", args, err, out)
	}
	return string(out), err
}

func (w workshop) weir(args ...string) string {
	w.Helper()
	out, err := w.try(testenv.Weir(w), args...)
	w.must(err)
	return out
}

func (w workshop) extract(dir string, flags ...string) {
	w.Helper()
	w.weir(append([]string{"extract", "t.pcap", "-o", dir, "--labels", "t.labels.csv"}, flags...)...)
}

// rows returns a view's rows as text, with tabs between the columns.
func (w workshop) rows(path string, view column.View, names ...string) (rows []string) {
	w.Helper()
	d, err := datasets.Open(w.path(path))
	w.must(err)
	w.must(d.Scan(w.Context(), view, names, func(b *column.Batch) error {
		for row := range b.Len {
			var line []byte
			for i, c := range b.Columns {
				switch v := &b.Vectors[i]; c.Type {
				case column.Text:
					line = append(line, v.Text(row)...)
				case column.List:
					line = fmt.Append(line, v.List(row))
				case column.Float32:
					line = fmt.Append(line, v.Floats[row])
				default:
					line = fmt.Append(line, v.Ints[row])
				}
				line = append(line, '\t')
			}
			rows = append(rows, string(line))
		}
		return nil
	}))
	return rows
}

func TestOtherProgramsReadAndRewriteDatasets(t *testing.T) {
	python := testenv.Python(t)
	script, _ := filepath.Abs("testdata/datasets.py")
	w := newWorkshop(t, "--duration", "20s")
	w.extract("d", "--columns", "all", "--workers", "2")
	w.extract("csv", "--columns", "all", "--workers", "2", "--format", "csv")
	_, err := w.try(python, "-P", script, "d", "csv", "out")
	w.must(err)
	want := slices.DeleteFunc(w.rows("d", column.Flows), func(row string) bool { return strings.Contains(row, "\tbenign\t") })
	files, err := os.ReadDir(w.path("out/same"))
	if w.must(err); len(want) == 0 || len(files) == 0 {
		t.Fatal("nothing to compare")
	}
	for _, file := range files {
		if !slices.Equal(want, w.rows("out/same/"+file.Name(), column.Flows)) {
			t.Errorf("%s has other rows", file.Name())
		}
	}
	w.weir("dataset", "split", "out/same/wide.parquet")
	w.weir("dataset", "audit", "out/same/wide-split")
	if out, _ := w.try(testenv.Weir(t), "dataset", "audit", "out/missing.parquet"); !strings.Contains(out, `column "packet_rate": a value is missing`) {
		t.Errorf("a null gave: %s", out)
	}
}

func TestOtherProgramsReadAnEmptyView(t *testing.T) {
	python := testenv.Python(t)
	w := newWorkshop(t, "--packets", "3", "--vectors", "none")
	w.weir("extract", "t.pcap", "-o", "d")
	out, err := w.try(python, "-c", `import duckdb, pandas
print(len(pandas.read_parquet("d/windows").target), duckdb.sql("select count(target) from 'd/windows/*.parquet'").fetchall())`)
	if w.must(err); out != "0 [(0,)]\n" {
		t.Error(out)
	}
}

func TestTheAuditFindsNoLeakInASplit(t *testing.T) {
	w := newWorkshop(t)
	w.extract("d")
	w.weir("dataset", "split", "d")
	var report audit.Report
	w.must(json.Unmarshal([]byte(w.weir("dataset", "audit", "d-split", "--json")), &report))
	for _, f := range report.Findings {
		// The other checks find true faults of the traffic, such as a victim that never answers.
		if f.Check == "overlap" || f.Check == "duplicates" {
			t.Errorf("%+v", f)
		}
	}
	if out, err := w.try(testenv.Weir(t), "dataset", "audit", "d", "d-split/test", "--strict"); err == nil || !strings.Contains(out, "equal a row of an earlier side") {
		t.Errorf("testing on training data gave: %s", out)
	}
	if out := w.weir("dataset", "audit", "d-split"); !strings.Contains(out, "d-split-audit-2.html") {
		t.Errorf("a second page did not get its own name: %s", out)
	}
}

func TestNoAddressSurvivesAnonymisation(t *testing.T) {
	w := newWorkshop(t, "--duration", "20s")
	w.extract("plain")
	victim := strings.Fields(w.rows("plain", column.Flows, "dst_ip")[0])[0]
	const secret = "a phrase that is long enough"
	capture, labels := "tap-"+strings.ReplaceAll(victim, ".", "_")+".pcap", victim+".csv"
	w.must(os.WriteFile(w.path("key"), []byte(secret), 0o600))
	w.must(os.WriteFile(w.path(labels), fmt.Appendf(nil, "label,name,dst\nhit %[1]s,rule for %[1]s,%[1]s\nnone,,203.0.113.77\n", victim), 0o600))
	packets, err := os.ReadFile(w.path("t.pcap"))
	w.must(err)
	w.must(os.WriteFile(w.path(capture), packets[:len(packets)-5], 0o600)) // for a warning that names it
	run := func(dir string, flags ...string) {
		w.weir(append([]string{"extract", capture, "-o", dir, "--overwrite", "--labels", labels, "--mirror", "203.0.113.78", "--columns", "all"}, flags...)...)
	}
	run("plain")
	run("public", "--anonymize-key-file", "key")

	key, _ := anonymize.ParseKey([]byte(secret))
	mapper := anonymize.New(key)
	for view, names := range map[column.View][]string{
		column.Flows: {"start_time", "src_ip", "dst_ip", "src_mac", "fwd_bytes", "label", "label_rule"}, column.Windows: {"time", "target", "packets_1s", "label"},
	} {
		want, got := w.rows("plain", view, names...), w.rows("public", view, names...)
		if view == column.Windows && !slices.IsSorted(got) {
			t.Error("the order of the windows tells that of the real targets")
		}
		for i := range want {
			want[i] = mapper.Text(want[i])
		}
		if slices.Sort(want); len(want) == 0 || !slices.Equal(want, slices.Sorted(slices.Values(got))) {
			t.Errorf("the %s are not the plain ones with other addresses", view)
		}
	}
	ids := slices.Sorted(slices.Values(w.rows("plain", column.Flows, "community_id")))
	for _, id := range w.rows("public", column.Flows, "community_id") {
		if _, found := slices.BinarySearch(ids, id); found {
			t.Fatalf("%s is a real Community ID", id)
		}
	}
	public := os.DirFS(w.path("public"))
	w.must(fs.WalkDir(public, ".", func(name string, _ fs.DirEntry, err error) error {
		data, _ := fs.ReadFile(public, name)
		for _, text := range []string{victim, capture, "203.0.113.7", secret} {
			if strings.Contains(string(data), text) {
				t.Errorf("%s holds %q", name, text)
			}
		}
		if name == datasets.ManifestName && !strings.Contains(string(data), mapper.Addr(netip.MustParseAddr(victim)).String()+"/32") {
			t.Error("the manifest's rule does not name the victim's stand-in")
		}
		return err
	}))
	if out, err := w.try(testenv.Weir(t), "extract", capture, "-o", "keyless", "--anonymize"); err == nil || !strings.Contains(out, "needs a key") {
		t.Errorf("without a key: %s", out)
	}
}
