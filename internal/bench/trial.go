package bench

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"weir/capture"
	"weir/capture/archive"
	"weir/capture/topic"
	"weir/internal/kafka"
	"weir/internal/store"
	"weir/internal/testservice"
)

// A trial is one run of a probe, and of what reads its topic. With neither hdfs
// nor detect that is a plain consumer.
type trial struct {
	*feed
	length     time.Duration
	speed      float64 // a multiple of the feed's rate
	message    string
	partitions int
	hdfs       string // the cluster that gets an archive
	detect     bool
	long       bool // too long to keep all its packets
}

// delays are measured from a packet's capture.
type delays struct {
	at    []time.Time
	delay []time.Duration
}

func (d *delays) add(captured int64, now time.Time) {
	d.at, d.delay = append(d.at, now), append(d.delay, now.Sub(time.Unix(0, captured)))
}

func (d *delays) mean() (seconds float64) {
	for _, delay := range d.delay {
		seconds += delay.Seconds() / float64(len(d.delay))
	}
	return seconds
}

func (d *delays) worst() (seconds float64) {
	for _, delay := range d.delay {
		seconds = max(seconds, delay.Seconds())
	}
	return seconds
}

// An outcome has the delays until the broker, a consumer, HDFS and an alert had a packet.
type outcome struct {
	upload, consumed, stored, judged delays
	lost                             int64
	cpu                              map[string]time.Duration
}

// A rig is the servers and the program.
type rig struct {
	weir, dir string
	services  testservice.Services
	kafka     testservice.Kafka
	clear     bool // Kafka is reached without TLS
}

func (r *rig) run(ctx context.Context, t trial) (o outcome, err error) {
	name := "bench-" + rand.Text()[:8]
	location := r.kafka.TLSLocation(name, "message-size="+t.message)
	if r.clear {
		location = r.kafka.Location(name, "message-size="+t.message)
	}
	remove, err := r.createTopic(ctx, name, t)
	if err != nil {
		return o, err
	}
	defer remove()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	sent, dir := &tally{marks: make([][]byteMark, t.partitions)}, t.hdfs+"/"+name
	members := map[string]*child{}
	if t.hdfs != "" {
		defer store.Anywhere.RemoveAll(dir) //nolint:errcheck // the cluster is a scratch one
		args := []string{"archive", location, "--group", name + "-archive", "--to", dir}
		if t.long {
			args = append(args, "--keep-size", "4GB")
		}
		members["archive"] = r.start(ctx, args, nil)
	}
	if t.detect {
		members["detect"] = r.start(ctx, []string{"detect", location, "--group", name, "--state", filepath.Join(r.dir, "state"), "--sink", "-"}, o.judged.alert)
	}
	for _, m := range members {
		if err := m.await(t.partitions); err != nil {
			return o, err
		}
	}

	var watchers sync.WaitGroup
	var watchErr error
	var consumed int64
	played := make(chan struct{})
	if t.hdfs != "" {
		watchers.Go(func() { watchErr = o.stored.poll(ctx, dir, sent, played) })
	} else if !t.detect {
		watchers.Go(func() { consumed, watchErr = o.consume(ctx, location, t.partitions) })
	}
	o.cpu = r.cpuSince(nil)
	probe := r.start(ctx, []string{"replay", "-", "--to", location}, nil)
	err = cmp.Or(t.play(ctx, probe.stdin, t.length, t.speed, t.detect, sent), probe.stdin.Close(), probe.wait())
	if close(played); err != nil {
		cancel()
	}
	watchers.Wait()
	if t.detect && err == nil {
		err = r.awaitCommits(ctx, name, t.partitions, location)
	}
	o.cpu = r.cpuSince(o.cpu)
	o.cpu["probe"] = probe.cpu()
	for role, m := range members {
		err = cmp.Or(err, m.cmd.Process.Signal(syscall.SIGTERM), m.wait())
		o.lost, o.cpu[role] = max(o.lost, sent.packets-m.packets()), m.cpu()
	}
	if len(members) == 0 {
		o.lost = sent.packets - consumed
	} else if err == nil && !t.long { // afterwards, so that it takes nothing from the others
		_, err = o.consume(ctx, location, t.partitions)
	}
	return o, cmp.Or(err, watchErr)
}

func (r *rig) admin() (*kadm.Client, error) { return kadm.NewOptClient(kgo.SeedBrokers(r.kafka.Plain)) }

// createTopic has the broker stamp each message, which tells upload from download.
func (r *rig) createTopic(ctx context.Context, name string, t trial) (remove func(), err error) {
	admin, err := r.admin()
	if err != nil {
		return nil, err
	}
	configs := map[string]*string{"message.timestamp.type": new("LogAppendTime"), "file.delete.delay.ms": new("0")}
	if t.long {
		configs["retention.ms"], configs["segment.bytes"] = new("30000"), new("268435456")
	}
	if _, err := admin.CreateTopic(ctx, int32(t.partitions), 1, configs, name); err != nil {
		admin.Close()
		return nil, err
	}
	return func() {
		defer admin.Close()
		topics, _ := admin.ListTopics(context.WithoutCancel(ctx))
		for _, topic := range topics.Names() {
			if strings.Contains(topic, name) {
				_, _ = admin.DeleteTopic(context.WithoutCancel(ctx), topic)
			}
		}
	}, nil
}

// awaitCommits returns once a group has read all, which it commits when its probe ends.
func (r *rig) awaitCommits(ctx context.Context, group string, partitions int, location string) error {
	admin, err := r.admin()
	if err != nil {
		return err
	}
	defer admin.Close()
	for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
		lags, err := admin.Lag(ctx, group)
		if err != nil {
			return fmt.Errorf("%s: %w", location, err)
		}
		if lag := lags[group].Lag; len(lag.Sorted()) == partitions && lag.Total() == 0 {
			time.Sleep(500 * time.Millisecond) // for the judge
			return nil
		}
	}
	return ctx.Err()
}

// consume reads a topic to its run's end, and parses every packet's record.
func (o *outcome) consume(ctx context.Context, location string, partitions int) (packets int64, err error) {
	at, err := kafka.Parse(location)
	if err != nil {
		return 0, err
	}
	log, _, err := kafka.OpenLog(ctx, at, true)
	if err != nil {
		return 0, err
	}
	defer log.Close()
	pages := make([]kafka.Page, partitions)
	var m topic.Message
	for ended := 0; ended < partitions; {
		for i, p := range pages {
			pages[i] = kafka.Page{Partition: i, From: p.Next, End: p.End}
		}
		if err := log.Fetch(ctx, pages); err != nil {
			return 0, err
		}
		for _, page := range pages {
			for _, record := range page.Records {
				if sound, err := m.Parse(record); !sound {
					return 0, cmp.Or(err, errors.New("a message is damaged"))
				}
				if packets += int64(len(m.Records)); len(m.Records) > 0 {
					o.upload.add(m.Records[0].Time, record.Timestamp)
					o.consumed.add(m.Records[0].Time, time.Now())
				}
				if m.End {
					ended++
				}
			}
		}
	}
	return packets, nil
}

// alert notes the age of the oldest packet in the step that opened an incident.
func (d *delays) alert(line []byte) {
	var a struct {
		Event string
		Time  time.Time
	}
	if json.Unmarshal(line, &a) == nil && a.Event == "start" {
		d.add(a.Time.Add(-capture.Step).UnixNano(), time.Now())
	}
}

// poll notes the age of the oldest packet that a reader of the archive cannot see yet.
func (d *delays) poll(ctx context.Context, dir string, sent *tally, played <-chan struct{}) error {
	a, err := archive.Open(dir)
	sizes := map[archive.Name]int64{} // also of those that have expired
	for over := false; err == nil; err = ctx.Err() {
		select {
		case <-played:
			over = true
		default:
		}
		time.Sleep(100 * time.Millisecond)
		segments, err := a.List(time.Time{}, time.Time{})
		if err != nil {
			return err
		}
		for _, s := range segments {
			sizes[s.Name] = max(s.Size-24, 0)
		}
		stored, oldest := make([]int64, len(sent.marks)), time.Now().UnixNano()
		for name, size := range sizes {
			stored[name.Partition] += size
		}
		behind := false
		for partition, bytes := range stored {
			if at := sent.oldest(partition, bytes); at != 0 {
				oldest, behind = min(oldest, at), true
			}
		}
		if behind {
			d.add(oldest, time.Now())
		} else if over {
			return nil
		}
		if time.Since(time.Unix(0, oldest)) > 2*time.Minute {
			return errors.New("packets have not reached the archive in two minutes")
		}
	}
	return err
}

// cpuSince returns the processor time of the servers and of this program, less an earlier reading.
func (r *rig) cpuSince(earlier map[string]time.Duration) map[string]time.Duration {
	now := map[string]time.Duration{"feed": processTime(os.Getpid()) - earlier["feed"]}
	for name, server := range map[string]testservice.Server{"broker": testservice.Broker, "datanode": testservice.Datanode} {
		now[name] = processTime(r.services.PID(server)) - earlier[name]
	}
	return now
}

// processTime is 0 where there is no /proc.
func processTime(pid int) time.Duration {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	var user, system time.Duration
	if fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:])); len(fields) > 12 {
		_, _ = fmt.Sscan(fields[11]+" "+fields[12], &user, &system)
	}
	return (user + system) * 10 * time.Millisecond
}
