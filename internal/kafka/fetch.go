package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"
)

const (
	// PageBytes is about the most that a page holds, before decompression.
	PageBytes = 1 << 20
	// fetchBytes leaves room for a full page from every partition.
	fetchBytes = maxPartitions * PageBytes
	fetchWait  = 100 * time.Millisecond
)

// A Page is a stretch of one partition.
type Page struct {
	Partition int
	From      int64
	// End is the offset that the partition's next message will get, as far as
	// is known. Fetch brings it up to date.
	End int64

	// Fetch fills in the rest.
	Records []*kgo.Record
	Next    int64 // where the following page begins
	Expired bool  // the offsets before Next are gone
}

// Fetch fills the pages, which are of different partitions. If none is known to
// have messages it waits for a moment, and may then leave them empty.
func (l *Log) Fetch(ctx context.Context, pages []Page) error {
	wait := fetchWait
	if slices.ContainsFunc(pages, func(p Page) bool { return p.From < p.End }) {
		wait = 0 // a broker with nothing to say must not hold up the others
	}
	var last error
	err := l.client.retry(ctx, func(ctx context.Context) error {
		if last != nil {
			if err := l.refresh(ctx); err != nil {
				return err
			}
		}
		byLeader := map[int32]map[int32]*Page{}
		for i := range pages {
			partition := int32(pages[i].Partition)
			leader := l.topic.Partitions[partition].Leader
			if byLeader[leader] == nil {
				byLeader[leader] = map[int32]*Page{}
			}
			byLeader[leader][partition] = &pages[i]
		}
		var group errgroup.Group
		for leader, led := range byLeader {
			group.Go(func() error { return l.fetchFrom(ctx, leader, led, wait) })
		}
		last = group.Wait()
		return last
	})
	if errors.Is(err, kerr.OffsetOutOfRange) {
		return l.passExpired(ctx, pages, err)
	}
	return err
}

func (l *Log) fetchFrom(ctx context.Context, leader int32, pages map[int32]*Page, wait time.Duration) error {
	topic := kmsg.NewFetchRequestTopic()
	topic.Topic, topic.TopicID = l.topic.Topic, l.topic.ID
	for partition, page := range pages {
		p := kmsg.NewFetchRequestTopicPartition()
		p.Partition, p.FetchOffset, p.PartitionMaxBytes = partition, page.From, PageBytes
		topic.Partitions = append(topic.Partitions, p)
	}
	request := kmsg.NewPtrFetchRequest()
	request.Topics = []kmsg.FetchRequestTopic{topic}
	request.MinBytes, request.MaxBytes, request.MaxWaitMillis = 1, fetchBytes, int32(wait.Milliseconds())
	request.SessionEpoch = -1 // no session: each request stands alone
	response, err := request.RequestWith(ctx, l.client.Broker(int(leader)))
	if err != nil {
		return err
	}
	if err := kerr.ErrorForCode(response.ErrorCode); err != nil {
		return err
	}
	for _, topic := range response.Topics {
		for i := range topic.Partitions {
			raw := &topic.Partitions[i]
			page := pages[raw.Partition]
			if page == nil {
				continue
			}
			options := kgo.ProcessFetchPartitionOpts{Offset: page.From, Topic: l.topic.Topic, Partition: raw.Partition}
			got, next := kgo.ProcessFetchPartition(options, raw, l.decompressor, nil)
			if got.Err != nil {
				// A batch that does not decode comes without an error code.
				return fmt.Errorf("partition %d: %w", raw.Partition, cmp.Or(kerr.ErrorForCode(raw.ErrorCode),
					fmt.Errorf("%w (%w)", kerr.CorruptMessage, got.Err)))
			}
			page.Records, page.Next, page.End = got.Records, next, got.HighWatermark
			delete(pages, raw.Partition)
		}
	}
	if len(pages) > 0 {
		return kerr.LeaderNotAvailable // a broker that throttles answers with nothing
	}
	return nil
}

// passExpired makes the pages empty ones that lead to the oldest messages left.
// If none had expired, a partition has lost its end, and outOfRange stands.
func (l *Log) passExpired(ctx context.Context, pages []Page, outOfRange error) error {
	spans, err := l.Spans(ctx, len(l.topic.Partitions))
	if err != nil {
		return err
	}
	for i := range pages {
		page, span := &pages[i], spans[pages[i].Partition]
		page.Records, page.Next, page.End = nil, max(page.From, span.Start), span.End
		if page.Expired = page.From < span.Start; page.Expired {
			outOfRange = nil
		}
	}
	return outOfRange
}
