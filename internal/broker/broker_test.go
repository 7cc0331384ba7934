package broker

import (
	"errors"
	"io/fs"
	"os"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"weir/internal/kafka"
)

func start(t *testing.T, o Options) *Broker {
	t.Helper()
	b, err := Start(o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = b.Close() })
	return b
}

// produce writes as another program would: to a topic that nobody has created.
func produce(t *testing.T, b *Broker, value string) {
	t.Helper()
	client, err := kgo.NewClient(kgo.SeedBrokers(b.Addr()), kgo.AllowAutoTopicCreation())
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	if err := client.ProduceSync(t.Context(), &kgo.Record{Topic: "new", Value: []byte(value)}).FirstErr(); err != nil {
		t.Fatal(err)
	}
}

func TestADataFolderKeepsTopics(t *testing.T) {
	options := Options{Dir: t.TempDir()}
	b := start(t, options)
	produce(t, b, "kept")
	if err := b.Close(); err != nil {
		t.Fatal(err)
	}
	at, _ := kafka.Parse(start(t, options).Location("new"))
	var got string
	err := kafka.Read(t.Context(), at, false, func(value []byte) error { got += string(value); return nil })
	if err != nil || got != "kept" {
		t.Errorf("read %q: %v", got, err)
	}
}

func TestByDefaultItIsPrivateAndLeavesNothing(t *testing.T) {
	b := start(t, Options{})
	produce(t, b, "gone")
	if err := b.Close(); err != nil || !strings.HasPrefix(b.Addr(), "127.0.0.1:") {
		t.Errorf("it was at %s, and closed with %v", b.Addr(), err)
	}
	if _, err := os.Stat(b.temporary); b.temporary == "" || !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the folder %q is left: %v", b.temporary, err)
	}
}

func TestRefusals(t *testing.T) {
	taken, used := start(t, Options{Listen: ":0"}).Addr(), t.TempDir()
	if err := os.WriteFile(used+"/meta.json", []byte("{}"), 0o600); err != nil {
		t.Fatal(err)
	}
	for problem, o := range map[string]Options{
		taken:              {Listen: taken},
		"missing port":     {Listen: "127.0.0.1"},
		"the one address":  {Listen: "0.0.0.0:0"},
		"holds other file": {Dir: used},
	} {
		if _, err := Start(o); err == nil || !strings.Contains(err.Error(), problem) {
			t.Errorf("%+v gave %v, want %q", o, err, problem)
		}
	}
}
