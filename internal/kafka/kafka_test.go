package kafka_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"weir/internal/kafka"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) || strings.Contains(err.Error(), "\n") {
		t.Fatalf("got error %v, want one line with %q", err, text)
	}
}

// start runs three brokers, and returns the location of a topic that they lack.
func start(t *testing.T, options string) (*kfake.Cluster, kafka.Location) {
	t.Parallel()
	cluster := must(kfake.NewCluster())
	t.Cleanup(cluster.Close)
	return cluster, must(kafka.Parse("kafka://" + strings.Join(cluster.ListenAddrs(), ",") + "/alerts?" + options))
}

func admin(t *testing.T, at kafka.Location) *kadm.Client {
	client := must(kadm.NewOptClient(kgo.SeedBrokers(at.Brokers...)))
	t.Cleanup(client.Close)
	return client
}

func send(t *testing.T, at kafka.Location, values ...string) {
	t.Helper()
	p := must(kafka.NewProducer(t.Context(), at))
	for _, value := range values {
		if err := p.Send([]byte(value), []byte(value)); err != nil {
			t.Error(err)
		}
	}
	if err := p.Close(); err != nil {
		t.Error(err)
	}
}

func TestParse(t *testing.T) {
	got := must(kafka.Parse("KAFKA://a,[::1]:1/t.1/?partitions=8&replicas=3&retention=48h&compression=lz4&timeout=1m&start=newest" +
		"&message-size=128KiB&sasl=PLAIN&user=a+b@example.com"))
	want := kafka.Location{
		Brokers: []string{"a:9092", "[::1]:1"}, Topic: "t.1", Partitions: 8, Replicas: 3,
		Retention: 48 * time.Hour, Compression: "lz4", Timeout: time.Minute, Outage: time.Minute, Newest: true,
		MessageSize: 128 << 10, Security: kafka.Security{TLS: true, SASL: "plain", User: "a+b@example.com"},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	for text, problem := range map[string]string{
		"kafka://a:1":                           "has the form",
		"kafka:/a:1/t":                          "has the form",
		"kafka:///t":                            "has the form",
		"kafka://a:x/t":                         "not HOST:PORT",
		"kafka://a,/t":                          "not HOST:PORT",
		"kafka://a:70000/t":                     "1 to 65535",
		"kafka://a/t/u":                         "topic's name",
		"kafka://me:secret@a/t":                 "no user or password",
		"kafka://a/t?password=secret":           "WEIR_KAFKA_PASSWORD",
		"kafka://me:secret?x@a/t":               "no user or password",
		"kafka://a/t?pass=secret":               `"pass" is unknown`,
		"kafka://a/t?ca=":                       "is empty",
		"kafka://a/t?ca=x&tls=false":            "turns off",
		"kafka://a/t?user=me":                   "need sasl",
		"kafka://a/t?sasl=gssapi":               "scram-sha-512",
		"kafka://a/t?message-size=1MiB":         "512KiB",
		"kafka://a/t?partitions=65":             "1 to 64",
		"kafka://a/t?retention=7":               "48h",
		"kafka://a/t?start=now":                 "oldest or newest",
		"kafka://a/t?compression=zip":           "zstd",
		"kafka://a/t?partitions=1&partitions=2": "twice",
	} {
		_, err := kafka.Parse(text)
		wantError(t, err, problem)
		if strings.Contains(err.Error(), "secret") {
			t.Errorf("%v shows a secret", err)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("kafka://a:1,[::1]/t?partitions=2")
	f.Fuzz(func(t *testing.T, text string) {
		if at, err := kafka.Parse(text); err == nil && (at.Topic == "" || len(at.Brokers) == 0 || at.Timeout <= 0) {
			t.Errorf("%q gave the unusable %#v", text, at)
		}
	})
}

func TestMessagesComeBackFromATopicMadeAsAsked(t *testing.T) {
	_, at := start(t, "partitions=5&replicas=2&retention=2h&compression=zstd")
	var want, got []string
	for i := range 500 {
		want = append(want, fmt.Sprintf(`{"n":%03d}`, i))
	}
	send(t, at, want...)
	err := kafka.Read(t.Context(), at, false, func(value []byte) error {
		got = append(got, string(value))
		return nil
	})
	if slices.Sort(got); err != nil || !slices.Equal(got, want) {
		t.Errorf("read %d of %d messages: %v", len(got), len(want), err)
	}
	client := admin(t, at)
	if made := must(client.ListTopics(t.Context()))[at.Topic].Partitions; len(made) != 5 || made.NumReplicas() != 2 {
		t.Errorf("the topic has the partitions %v", made)
	}
	configs := must(client.DescribeTopicConfigs(t.Context(), at.Topic))[0].Configs
	if !slices.ContainsFunc(configs, func(c kadm.Config) bool { return c.Key == "retention.ms" && c.MaybeValue() == "7200000" }) {
		t.Error("the retention was not set")
	}
}

func TestFollowingWaitsForTheTopicAndSurvivesNewLeaders(t *testing.T) {
	cluster, at := start(t, "")
	ctx, cancel := context.WithCancel(t.Context())
	values, done := make(chan string), make(chan error)
	go func() {
		done <- kafka.Read(ctx, at, true, func(value []byte) error { values <- string(value); return nil })
	}()
	for i := range int32(3) {
		send(t, at, fmt.Sprint(i))
		if got := <-values; got != fmt.Sprint(i) {
			t.Errorf("message %d is %q", i, got)
		}
		if err := cluster.MoveTopicPartition(at.Topic, 0, i); err != nil {
			t.Fatal(err)
		}
	}
	cancel()
	if err := <-done; !errors.Is(err, context.Canceled) {
		t.Error(err)
	}
}

func TestFetchPassesExpiredMessagesAndNoticesDeletion(t *testing.T) {
	_, at := start(t, "")
	send(t, at, "a", "b", "c")
	log, _, err := kafka.OpenLog(t.Context(), at, false)
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	var offsets kadm.Offsets
	offsets.AddOffset(at.Topic, 0, 2, -1)
	must(admin(t, at).DeleteRecords(t.Context(), offsets))
	pages := []kafka.Page{{}}
	if err := log.Fetch(t.Context(), pages); err != nil || pages[0].Next != 2 {
		t.Errorf("the next page is at %d: %v", pages[0].Next, err)
	}
	must(admin(t, at).DeleteTopic(t.Context(), at.Topic))
	wantError(t, log.Fetch(t.Context(), pages), "deleted while being read")
}

func TestAMissingTopicIsNamed(t *testing.T) {
	_, at := start(t, "")
	wantError(t, kafka.Read(t.Context(), at, false, nil), "/alerts: the topic does not exist")
}

func TestATopicThatCannotBeMadeIsAnError(t *testing.T) {
	_, at := start(t, "replicas=4")
	_, err := kafka.NewProducer(t.Context(), at)
	wantError(t, err, "cannot create the topic: INVALID_REPLICATION_FACTOR")
}

func TestARefusedMessageFailsTheProducer(t *testing.T) {
	_, at := start(t, "")
	p := must(kafka.NewProducer(t.Context(), at))
	_ = p.Send(nil, make([]byte, 2<<20))
	wantError(t, p.Close(), "not stored: MESSAGE_TOO_LARGE")
}

func TestNoBroker(t *testing.T) {
	t.Parallel()
	mute := must(net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}))
	at := must(kafka.Parse("kafka://" + mute.Addr().String() + "/t?timeout=1s"))
	_, err := kafka.NewProducer(t.Context(), at)
	wantError(t, err, "no Kafka broker answers: timed out")
	_ = mute.Close()
	wantError(t, kafka.Read(t.Context(), at, true, nil), "no Kafka broker answers: connect")
}

func TestABrokerThatGoesAway(t *testing.T) {
	cluster, at := start(t, "timeout=2s")
	send(t, at, "first")
	p := must(kafka.NewProducer(t.Context(), at))
	const away = "has not answered for 2s"
	wantError(t, kafka.Read(t.Context(), at, true, func([]byte) error {
		cluster.Close()
		return p.Send(nil, []byte("second"))
	}), away)
	wantError(t, p.Close(), away)
}
