// Package kafka holds what all of Weir's Kafka clients share: locations,
// settings, topic creation, and failing in time when a broker is away.
package kafka

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	scheme         = "kafka://"
	form           = scheme + "HOST:PORT[,HOST:PORT]/TOPIC"
	defaultPort    = "9092"
	defaultTimeout = 5 * time.Second
	maxPartitions  = 64 // one a lane

	// Forever is the Timeout of a service, which outwaits any outage.
	Forever time.Duration = math.MaxInt64
	// MaxMessage is the largest size of packet messages, and their default.
	MaxMessage = 512 << 10
	minMessage = 16 << 10
)

var (
	topicName = regexp.MustCompile(`^[a-zA-Z0-9._-]+$`)
	// freeText matches the options whose values may hold an @.
	freeText = regexp.MustCompile(`[?&](user|ca|cert|key|password-file)=[^&]*`)
)

var codecs = map[string]kgo.CompressionCodec{
	"none":   kgo.NoCompression(),
	"snappy": kgo.SnappyCompression(),
	"lz4":    kgo.Lz4Compression(),
	"zstd":   kgo.ZstdCompression(),
}

// A Location is a topic and the way to reach it. Parse makes one.
type Location struct {
	Brokers []string
	Topic   string
	// Partitions, Replicas and Retention shape a topic that has to be created.
	// Zero means one partition, and the broker's defaults for the others.
	Partitions, Replicas int
	Retention            time.Duration
	Compression          string
	// MessageSize is where packet messages are cut. Zero means MaxMessage.
	MessageSize int
	// Timeout is how long the brokers may be away before that is an error.
	Timeout time.Duration
	// Outage, if longer, takes its place once a producer has connected. The
	// option timeout sets both.
	Outage time.Duration
	// Newest makes a reader that follows the topic pass over what it holds.
	Newest   bool
	Security Security
	// Trouble, if not nil, hears of each connection that fails, on any goroutine.
	Trouble func(error)
}

// IsLocation reports whether text is meant to name a topic.
func IsLocation(text string) bool { return strings.HasPrefix(strings.ToLower(text), "kafka:") }

// Parse reads kafka://host:port[,host:port]/topic?option=value.
func Parse(text string) (Location, error) {
	if strings.Contains(freeText.ReplaceAllString(text, ""), "@") { // not quoted, since it may hold a password
		return Location{}, errors.New("a Kafka location takes no user or password before its host: give the options sasl and user; as for the password, " + passwordAdvice)
	}
	l, err := parse(text)
	if err != nil {
		return Location{}, fmt.Errorf("%s: %w", l, err)
	}
	return l, nil
}

// parse fills in what it can, so that an error can name the place without the options.
func parse(text string) (Location, error) {
	text, query, _ := strings.Cut(text, "?")
	_, rest, _ := strings.Cut(text, ":")
	hosts, topic, _ := strings.Cut(strings.TrimLeft(rest, "/"), "/")
	l := Location{
		Brokers: strings.Split(hosts, ","), Topic: strings.TrimSuffix(topic, "/"),
		Compression: "snappy", Timeout: defaultTimeout,
	}
	if !strings.HasPrefix(strings.ToLower(text), scheme) || hosts == "" || l.Topic == "" {
		return l, errors.New("a Kafka location has the form " + form)
	}
	for i, broker := range l.Brokers {
		u, err := url.Parse("//" + strings.TrimSpace(broker))
		if err != nil || u.Hostname() == "" {
			return l, fmt.Errorf("broker %q is not HOST:PORT", broker)
		}
		port := cmp.Or(u.Port(), defaultPort)
		if _, err := count(port, math.MaxUint16); err != nil {
			return l, fmt.Errorf("port %s %w", port, err)
		}
		l.Brokers[i] = net.JoinHostPort(u.Hostname(), port)
	}
	if !topicName.MatchString(l.Topic) || len(l.Topic) > 249 || l.Topic == "." || l.Topic == ".." {
		return l, errors.New("a topic's name is up to 249 letters, digits, dots, dashes and underscores")
	}
	options, err := url.ParseQuery(strings.ReplaceAll(query, "+", "%2B")) // in a file's name it is no space
	if err != nil {
		return l, err
	}
	for _, name := range slices.Sorted(maps.Keys(options)) {
		if len(options[name]) > 1 {
			return l, fmt.Errorf("option %q is given twice", name)
		}
		if err := l.set(name, options.Get(name)); err != nil {
			return l, fmt.Errorf("option %q %w", name, err)
		}
	}
	err = l.Security.settle(options.Has("tls"))
	return l, err
}

func (l *Location) set(name, value string) (err error) {
	s := &l.Security
	if field := map[string]*string{"ca": &s.CA, "cert": &s.Cert, "key": &s.Key, "user": &s.User, "password-file": &s.PasswordFile}[name]; field != nil {
		if *field = value; value == "" { // as from an unset variable, which must not turn TLS off
			return errors.New("is empty")
		}
		return nil
	}
	switch name {
	case "partitions":
		l.Partitions, err = count(value, maxPartitions)
	case "replicas":
		l.Replicas, err = count(value, math.MaxInt16)
	case "retention":
		l.Retention, err = duration(value)
	case "timeout":
		l.Timeout, err = duration(value)
		l.Outage = l.Timeout
	case "message-size":
		n, err := humanize.ParseBytes(value)
		if err != nil || n < minMessage || n > MaxMessage {
			return errors.New("must be from 16KiB to 512KiB")
		}
		l.MessageSize = int(n)
	case "tls":
		if s.TLS, err = strconv.ParseBool(value); err != nil {
			return errors.New("must be true or false")
		}
	case "sasl":
		if s.SASL = strings.ToLower(value); mechanisms[s.SASL] == nil {
			return errors.New("must be plain, scram-sha-256 or scram-sha-512")
		}
	case "password":
		return errors.New("is refused, since other users can see a command line: " + passwordAdvice)
	case "compression":
		if _, ok := codecs[value]; !ok {
			return errors.New("must be none, snappy, lz4 or zstd")
		}
		l.Compression = value
	case "start":
		if value != "oldest" && value != "newest" {
			return errors.New("must be oldest or newest")
		}
		l.Newest = value == "newest"
	default:
		return errors.New("is unknown; the options are partitions, replicas, retention, compression, message-size, timeout, start, tls, ca, cert, key, sasl, user and password-file")
	}
	return err
}

func count(text string, most int) (int, error) {
	n, err := strconv.Atoi(text)
	if err != nil || n < 1 || n > most {
		return 0, fmt.Errorf("must be a number from 1 to %d", most)
	}
	return n, nil
}

func duration(text string) (time.Duration, error) {
	d, err := time.ParseDuration(text)
	if err != nil || d < time.Second {
		return 0, errors.New("must be a second or more, written like 30s, 15m or 48h")
	}
	return d, nil
}

// String names the topic and its brokers, without the options.
func (l Location) String() string { return scheme + strings.Join(l.Brokers, ",") + "/" + l.Topic }
