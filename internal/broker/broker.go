// Package broker runs a one-node Kafka broker inside the process, for demos,
// tests and trials.
package broker

import (
	"cmp"
	"fmt"
	"net"
	"os"
	"path/filepath"

	"github.com/twmb/franz-go/pkg/kfake"
)

// Options configure a broker. The zero value is a private, throwaway one.
type Options struct {
	Listen string // HOST:PORT; by default a free port on loopback
	Dir    string // keeps the topics; by default a temporary folder that Close removes
}

// A Broker is a running broker. Its messages are on disk, not in memory.
type Broker struct {
	cluster   *kfake.Cluster
	addr      string
	temporary string
}

// Start returns once the broker accepts connections.
func Start(o Options) (*Broker, error) {
	listener, err := listen(cmp.Or(o.Listen, "127.0.0.1:0"))
	if err != nil {
		return nil, err
	}
	b := &Broker{addr: listener.Addr().String()}
	if o.Dir == "" {
		o.Dir, err = os.MkdirTemp("", "weir-broker-")
		b.temporary = o.Dir
	} else {
		err = claim(o.Dir)
	}
	if err == nil {
		b.cluster, err = kfake.NewCluster(
			kfake.NumBrokers(1),
			kfake.ListenFn(func(string, string) (net.Listener, error) { return listener, nil }),
			kfake.DataDir(o.Dir),
			kfake.AllowAutoTopicCreation(),
			kfake.DefaultNumPartitions(1),
			kfake.BrokerConfigs(map[string]string{
				"default.replication.factor": "1",
				"log.cleaner.backoff.ms":     "10000", // how often retention is applied
			}),
		)
	}
	if err != nil {
		_ = listener.Close()
		_ = os.RemoveAll(b.temporary)
		return nil, fmt.Errorf("the broker's data folder: %w", err)
	}
	return b, nil
}

// Addr is the HOST:PORT that clients connect to.
func (b *Broker) Addr() string { return b.addr }

// Location is the kafka:// location of one of the broker's topics.
func (b *Broker) Location(topic string) string { return "kafka://" + b.addr + "/" + topic }

// Close stops the broker.
func (b *Broker) Close() error {
	b.cluster.Close()
	return os.RemoveAll(b.temporary)
}

// claim makes a data folder. One that exists must be empty or a broker's, since
// the broker replaces files with names as common as meta.json.
func claim(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil { // packets are private
		return err
	}
	mark := filepath.Join(dir, "weir-broker")
	if _, err := os.Stat(mark); err == nil {
		return nil
	}
	if entries, err := os.ReadDir(dir); err != nil || len(entries) > 0 {
		return cmp.Or(err, fmt.Errorf("%s holds other files: choose an empty or new folder", dir))
	}
	return os.WriteFile(mark, nil, 0o600)
}

// listen refuses a wildcard: a broker tells its clients where to connect, and
// 0.0.0.0 would send those on other hosts to themselves.
func listen(addr string) (net.Listener, error) {
	tcp, err := net.ResolveTCPAddr("tcp", addr)
	if err != nil {
		return nil, fmt.Errorf("cannot listen on %q: %w", addr, err)
	}
	if tcp.IP == nil { // only a port
		tcp.IP = net.IPv4(127, 0, 0, 1)
	}
	if tcp.IP.IsUnspecified() {
		return nil, fmt.Errorf("cannot listen on %s: name the one address that clients connect to", addr)
	}
	return net.ListenTCP("tcp", tcp)
}
