package topic

import (
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"weir/capture"
	"weir/capture/pcap"
	"weir/internal/kafka"
)

// produce writes records as another program would.
func produce(t *testing.T, location string, records ...*kgo.Record) {
	p := must(kafka.NewProducer(t.Context(), must(kafka.Parse(location))))
	for _, r := range records {
		check(p.Produce(r, nil))
	}
	check(p.Close())
}

// documented builds a message from the text of docs/kafka.md, so that the format cannot drift.
func documented(headers string, packets int) *kgo.Record {
	r := &kgo.Record{Value: pcap.AppendHeader(nil, capture.Raw)}
	for _, field := range strings.Fields("version=1 probe=edge run=A partitions=1 drops=0 restarts=0 " + headers) {
		key, value, _ := strings.Cut(field, "=")
		r.Headers = append(r.Headers, kgo.RecordHeader{Key: "weir-" + key, Value: []byte(value)})
	}
	for i := range packets {
		r.Value = pcap.AppendRecord(r.Value, udp(i, 0, 1))
	}
	return r
}

func TestLossIsReportedAndTheRestKeepsItsSteps(t *testing.T) {
	t.Parallel()
	location := topics(t)(1)
	cut := documented("sequence=4 step=9", 2)
	cut.Value = cut.Value[:len(cut.Value)-1]
	produce(t, location,
		documented("sequence=0 marks=0:5,2:6", 3),
		documented("sequence=0 marks=0:5,2:6", 3),
		&kgo.Record{Value: []byte("hello")},
		documented("sequence=3 step=9 drops=17 novelty=1", 4),
		cut,
		documented("sequence=5 step=9 marks=1:2r end=1", 3),
	)
	s := open(t, location, untilEnd)
	equal(t, []string{"5 false 2", "6 false 1", "9 false 5", "2 true 2"}, readAll(t, s).counts())
	wantWarnings(t, s, `probe "edge" (run "A") dropped 17 packets`, "lost 3 of its messages", "1 messages were passed over")
	equal(t, 10, s.Report().Inputs[0].Packets)
}

func TestDropsAndExpiryAreReported(t *testing.T) {
	t.Parallel()
	location := topics(t)(1)
	w := writer(t, location, traffic(1, 1, 3, 0))
	w.Dropped(4)
	check(w.Close())
	s, at := open(t, location, untilEnd), must(kafka.Parse(location))
	admin := must(kadm.NewOptClient(kgo.SeedBrokers(at.Brokers...)))
	defer admin.Close()
	var offsets kadm.Offsets
	offsets.AddOffset(at.Topic, 0, 1, -1)
	must(admin.DeleteRecords(t.Context(), offsets))
	readAll(t, s)
	wantWarnings(t, s, "dropped 4 packets", "lost 1 of its messages", "1 messages expired")
}

func TestAFollowerFindsAddedPartitions(t *testing.T) {
	t.Parallel()
	location, replay := topics(t)(1), traffic(1, 3, 50, 0)
	produce(t, location)
	s, at := open(t, location, Options{}), must(kafka.Parse(location))
	admin := must(kadm.NewOptClient(kgo.SeedBrokers(at.Brokers...)))
	defer admin.Close()
	must(admin.UpdatePartitions(t.Context(), 3, at.Topic))
	check(writer(t, location, replay).Close())
	equal(t, inTurn(replay, traffic(4, 4, 0, 0)), readTo(t, s, nil, 4, true))
}

func TestTopicsThatCannotBeRead(t *testing.T) {
	t.Parallel()
	topic := topics(t)
	for problem, record := range map[string]*kgo.Record{
		"none of the topic's 1 messages holds packets": {Value: []byte(`{"event":"start"}`)},
		"format version 2":                    documented("version=2 sequence=other", 0),
		"the topic has 1 of the 3 partitions": documented("sequence=0 partitions=3", 0),
	} {
		location := topic(1) + "&timeout=1s"
		produce(t, location, record)
		for _, o := range []Options{untilEnd, {}} {
			if _, err := open(t, location, o).Next(t.Context()); err == nil || !strings.Contains(err.Error(), problem) {
				t.Errorf("got %v, want %q", err, problem)
			}
		}
	}
}

func TestMessagesAreSmallPcaps(t *testing.T) {
	t.Parallel()
	location, packets := topics(t)(2), 0
	check(writer(t, location, traffic(1, 3, 1000, 1500)).Close())
	check(kafka.Read(t.Context(), must(kafka.Parse(location)), false, func(value []byte) error {
		if len(value) > 512<<10 || !slices.Equal(value[:4], []byte{0x4d, 0x3c, 0xb2, 0xa1}) {
			t.Errorf("a message has %d bytes and starts with %x", len(value), value[:4])
		}
		packets += len(must(pcap.Parse(value, nil)))
		return nil
	}))
	equal(t, 3000, packets)
}

func FuzzMessage(f *testing.F) {
	f.Add("sequence=1 step=4 marks=0:5,2:3r end=1", uint8(3))
	f.Add("sequence=1 marks=2:5,1:6", uint8(2))
	f.Fuzz(func(t *testing.T, headers string, packets uint8) {
		var cursor track
		if m, err := parseMessage(documented(headers, int(packets))); err != nil || !cursor.load(m) {
			return
		}
		read := 0
		for !cursor.spent() {
			read += len(cursor.read())
		}
		equal(t, int(packets), read)
	})
}
