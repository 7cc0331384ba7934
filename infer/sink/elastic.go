package sink

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"weir/infer/format"
)

var (
	indexName = regexp.MustCompile(`^[^-_+A-Z\\/*?"<>|,#:\s][^A-Z\\/*?"<>|,#:\s]*$`)
	// These errors of an item are about its index, and would meet every other item too.
	indexFaults = []string{"index_closed_exception", "invalid_index_name_exception", "validation_exception", "cluster_block_exception"}
)

// elastic is the bulk API of Elasticsearch and OpenSearch. A document's id is the
// message's key, so a repeat meets a conflict.
type elastic struct {
	*endpoint
	url  string
	json bool
}

type bulkItem struct {
	Status       int
	Error        struct{ Type, Reason string }
	FailureStore string `json:"failure_store"`
}

func openElastic(u *url.URL, s *settings) (route, error) {
	host, target := hostPort(u, "9200"), strings.TrimSuffix(strings.TrimSuffix(u.Path, "/"), "/_bulk")
	r := route{name: u.Scheme + "://" + host + target, format: s.format(format.ECS)}
	c := credentials{secret: secret{variable: "WEIR_ELASTIC_API_KEY"}, scheme: "ApiKey", user: cmp.Or(s.text("user"), os.Getenv("WEIR_ELASTIC_USER"))}
	if c.user != "" {
		c.variable = "WEIR_ELASTIC_PASSWORD"
	}
	r.transport = &elastic{newEndpoint(u, s, c), service(u, host, target+"/_bulk"), r.format.IsJSON()}
	if _, index := path.Split(target); !indexName.MatchString(index) {
		return r, errors.New(`the URL must end in an index or a data stream, such as /weir-alerts: in lower case, and without \*?"<>|,#: or spaces`)
	}
	return r, nil
}

func (e *elastic) send(ctx context.Context, batch []*message) error {
	return isolate(leading(batch, envelope), func(batch []*message) error {
		r, err := e.post(ctx, e.url, e.actions(batch), "Content-Type", "application/x-ndjson")
		if err != nil {
			return err
		}
		var answer struct {
			Items []map[string]bulkItem
			bulkItem
		}
		err = json.Unmarshal(r.body, &answer)
		switch {
		case !r.ok():
			return r.failure(cmp.Or(answer.Error.Reason, string(r.body)))
		case err != nil || len(answer.Items) != len(batch):
			return r.stranger("the bulk API")
		}
		for i, item := range answer.Items { // a status of 200 says nothing about them
			err = cmp.Or(err, item["create"].settle(batch[i], r))
		}
		return err
	})
}

// actions uses create, which is all that a data stream takes.
func (e *elastic) actions(batch []*message) (body []byte) {
	for _, m := range batch {
		document := m.text
		if !e.json {
			document, _ = json.Marshal(map[string]string{"@timestamp": m.Time.Format(time.RFC3339Nano), "message": string(m.text)})
		}
		body = fmt.Appendf(body, "{\"create\":{\"_id\":%q}}\n%s\n", m.key(), document)
	}
	return body
}

func (item bulkItem) settle(m *message, r *reply) error {
	reason := func() error {
		return fmt.Errorf("status %d, %s", item.Status, r.quote(item.Error.Type+": "+item.Error.Reason))
	}
	switch status := item.Status; {
	case item.FailureStore == "used":
		m.reject(errors.New("it went to the data stream's failure store"))
	case status/100 == 2:
		m.fate = delivered
	case status == http.StatusConflict:
		m.fate = repeated
	case status == http.StatusTooManyRequests || status/100 != 4:
		return busy{reason(), r.retryAfter()}
	case status == http.StatusUnauthorized || status == http.StatusForbidden || status == http.StatusNotFound || slices.Contains(indexFaults, item.Error.Type):
		return misconfigured{reason()}
	default:
		m.reject(reason())
	}
	return nil
}
