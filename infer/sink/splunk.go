package sink

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/google/uuid"

	"weir/infer/format"
)

// The codes in the HTTP Event Collector's replies that Weir tells apart.
var (
	hecBadEvent   = []int{5, 6, 12, 13, 15}
	hecNearlyFull = []int{24, 25}
)

const hecBadIndex = 7

var collectorPath = regexp.MustCompile(`(/services/collector(/event)?(/1\.0)?)?/?$`)

// splunk is Splunk's HTTP Event Collector.
type splunk struct {
	*endpoint
	url               string // of the collector
	channel           string // tokens with indexer acknowledgment need one, and others ignore it
	json              bool
	index, sourcetype string
}

type hecReply struct {
	Text    string `json:"text"`
	Code    *int   `json:"code"`
	Invalid *int   `json:"invalid-event-number"`
	AckID   *int64 `json:"ackId"`
}

func openSplunk(u *url.URL, s *settings) (route, error) {
	host := hostPort(u, "8088")
	r := route{name: u.Scheme + "://" + host, format: s.format(format.JSON)}
	t := &splunk{
		endpoint: newEndpoint(u, s, credentials{secret: secret{variable: "WEIR_SPLUNK_TOKEN"}, scheme: "Splunk", required: true}),
		url:      service(u, host, collectorPath.ReplaceAllString(u.Path, "")+"/services/collector"),
		channel:  uuid.NewString(), json: r.format.IsJSON(),
		index: s.text("index"), sourcetype: cmp.Or(s.text("sourcetype"), "weir:"+r.format.Name),
	}
	r.transport, r.place = t, t.url+" "+t.index
	return r, nil
}

func (s *splunk) send(ctx context.Context, batch []*message) error {
	return isolate(leading(batch, envelope), func(batch []*message) error { return s.request(ctx, batch) })
}

// request allows for the collector stopping at a bad event. It has then taken
// those before it, and the later ones wait for the next request.
func (s *splunk) request(ctx context.Context, batch []*message) error {
	r, err := s.call(ctx, "/event", s.envelopes(batch))
	if err != nil {
		return err
	}
	var answer hecReply
	if json.Unmarshal(r.body, &answer) != nil || answer.Code == nil {
		if r.ok() {
			return r.stranger("an HTTP Event Collector")
		}
		return r.failure(string(r.body))
	}
	code, taken := *answer.Code, len(batch)
	words := fmt.Sprintf("%s (code %d)", answer.Text, code)
	switch bad := r.StatusCode == http.StatusBadRequest && slices.Contains(hecBadEvent, code); {
	case r.ok():
	case bad && answer.Invalid != nil && 0 <= *answer.Invalid && *answer.Invalid < len(batch):
		taken = *answer.Invalid
	case bad:
		return refusal{r.describe(words)}
	case code == hecBadIndex:
		return r.failure(words + "; the option index must name one that the token may write to")
	default:
		return r.failure(words)
	}
	if answer.AckID != nil && taken > 0 {
		if err := s.await(ctx, *answer.AckID); err != nil {
			return err
		}
	}
	if deliver(batch[:taken]); taken < len(batch) {
		batch[taken].reject(r.describe(words))
	}
	if slices.Contains(hecNearlyFull, code) {
		sleep(ctx, time.Second)
	}
	return nil
}

func (s *splunk) call(ctx context.Context, path string, body []byte) (*reply, error) {
	return s.post(ctx, s.url+path, body, "Content-Type", "application/json", "X-Splunk-Request-Channel", s.channel)
}

func (s *splunk) envelopes(batch []*message) (body []byte) {
	for _, m := range batch {
		head, _ := json.Marshal(struct { // of text and a finite number
			Time       float64 `json:"time"`
			Host       string  `json:"host,omitempty"`
			Source     string  `json:"source"`
			Sourcetype string  `json:"sourcetype"`
			Index      string  `json:"index,omitempty"`
		}{float64(m.Time.UnixMilli()) / 1000, m.Sensor, "weir", s.sourcetype, s.index})
		event := m.text
		if !s.json {
			event, _ = json.Marshal(string(m.text))
		}
		body = fmt.Appendf(body, "%s,\"event\":%s}\n", head[:len(head)-1], event)
	}
	return body
}

// await returns once Splunk has indexed a request's events. Without that word they are sent again.
func (s *splunk) await(ctx context.Context, id int64) error {
	patience := 4 * s.client.Timeout
	for began, pause := time.Now(), minPause; time.Since(began) < patience && sleep(ctx, pause); pause = min(2*pause, maxPause) {
		r, err := s.call(ctx, "/ack", fmt.Appendf(nil, `{"acks":[%d]}`, id))
		if err != nil {
			continue
		}
		var answer struct{ Acks map[string]bool }
		if json.Unmarshal(r.body, &answer) == nil && answer.Acks[strconv.FormatInt(id, 10)] {
			return nil
		}
		if err := r.failure(string(r.body)); !r.ok() && isMisconfigured(err) {
			return err
		}
	}
	return fmt.Errorf("the indexers did not acknowledge the events within %v", patience)
}
