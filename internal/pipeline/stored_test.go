package pipeline

import (
	"cmp"
	"encoding/gob"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"os"
	"slices"
	"testing"
	"time"

	"weir/capture"
	"weir/features"
	"weir/features/column"
	"weir/features/flow"
	"weir/infer/alert"
	"weir/internal/checkpoint"
	"weir/internal/store"
	"weir/internal/testpacket"
)

var record = flag.Bool("record", false, "write the sample of the present checkpoint version")

// A bench is both halves of a detection, with flows beside them.
type bench struct {
	lanes  *lanesHalf
	judge  *judgeHalf
	flows  map[string]int64 // by their size
	alerts []*alert.Alert
}

func newBench(t *testing.T) *bench {
	b := &bench{flows: map[string]int64{}}
	d, err := shareDetection(DetectOptions{Alert: func(a *alert.Alert) error {
		b.alerts = append(b.alerts, a)
		return nil
	}}, nothing)
	if err == nil {
		b.judge, err = d.judging(nil, false)
	}
	if err != nil {
		t.Fatal(err)
	}
	config := features.Config{Settings: features.DefaultSettings(), Flows: flow.Select([]string{"fwd_packets"}), Budget: d.budget, Windows: true, Samples: true}
	b.lanes = &lanesHalf{meter: features.NewMeter(config, nil, func(rows *column.Batch) error {
		for i := range rows.Len {
			b.flows[fmt.Sprint(rows.Vectors[rows.Index("fwd_packets")].Ints[i], " packets")]++
		}
		return nil
	})}
	return b
}

// flood meters part of a SYN flood of 2,000 packets, in which each source comes twice.
func (b *bench) flood(t *testing.T, from, to int) {
	var chunk capture.Chunk
	for i := from; i < to; i++ {
		r := testpacket.Raw(time.Duration(i)*time.Millisecond, capture.Ethernet, testpacket.Host(fmt.Sprintf("11.%d.%d.9:%d", i%1000/5, i%5, 2000+i%1000)).To(testpacket.Host("198.51.100.7:80")).SYN().Frame())
		if i%100 == 0 {
			chunk.Marks = append(chunk.Marks, capture.Mark{At: len(chunk.Records), Step: r.Time / int64(capture.Step)})
		}
		chunk.Records = append(chunk.Records, r)
	}
	if to == 2000 {
		chunk.Marks = append(chunk.Marks, capture.Mark{At: len(chunk.Records), Step: chunk.Marks[len(chunk.Marks)-1].Step + 1, Restart: true})
	}
	if err := cmp.Or(b.lanes.add(chunk, func(mark int, step int64, body []byte) error {
		if body == nil {
			return nil
		}
		return b.judge.step(step, chunk.Marks[mark].Restart, [][]byte{body})
	}), b.lanes.meter.Flush()); err != nil {
		t.Fatal(err)
	}
}

// Gob passes over fields that it does not know, so only going on from a sample shows that it still means the same.
func TestStoredCheckpointsGoOn(t *testing.T) {
	const stop = 1050 // within a step, with an open incident, and flows of one packet and of two
	var saved savedPartition
	var judged savedJudge
	if *record {
		b := newBench(t)
		b.flood(t, 0, stop)
		saved.Lanes, _ = b.lanes.save()
		judged.State, _ = encode(b.judge.state...)
		log, err := checkpoint.Claim(store.Local, fmt.Sprint("testdata/checkpoint-", checkpoint.Version))
		if err != nil || log.Commit(func(w io.Writer) error {
			enc := gob.NewEncoder(w)
			return cmp.Or(enc.Encode(saved), enc.Encode(judged))
		}) != nil {
			t.Fatal(err)
		}
	}
	for version := 1; version <= checkpoint.Version; version++ {
		dir, b := t.TempDir(), newBench(t)
		if err := os.CopyFS(dir, os.DirFS(fmt.Sprint("testdata/checkpoint-", version))); err != nil {
			t.Fatal(err)
		}
		log, err := checkpoint.Claim(store.Local, dir)
		if err == nil {
			err = log.Load(func(r io.Reader) error {
				dec := gob.NewDecoder(r)
				return cmp.Or(dec.Decode(&saved), dec.Decode(&judged))
			})
		}
		if err != nil || cmp.Or(b.lanes.restore(saved.Lanes), decode(judged.State, b.judge.state...)) != nil {
			t.Fatal("it does not open: ", err)
		}
		b.flood(t, stop, 2000)
		started := slices.ContainsFunc(b.alerts, func(a *alert.Alert) bool { return a.Event == alert.Start })
		if end := b.alerts[len(b.alerts)-1]; started || end.Totals.Packets != 2000 || !end.FirstSeen.Equal(testpacket.Epoch) || !slices.Equal(end.Vectors, []string{"syn_flood"}) {
			text, _ := json.Marshal(b.alerts)
			t.Errorf("version %d goes on with %s", version, text)
		}
		if fmt.Sprint(b.flows) != "map[2 packets:1000]" {
			t.Errorf("version %d ends with the flows %v", version, b.flows)
		}
	}
}
