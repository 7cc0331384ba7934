package sink

import (
	"cmp"
	"context"
	"fmt"
	"hash/crc32"
	"net/http"
	"net/url"
	"strings"
	"sync"

	"weir/infer/format"
)

// A webhook posts the alerts that are waiting as a JSON array, or as lines of text.
type webhook struct {
	*endpoint
	url             string
	json            bool
	batch, parallel int
}

// openWebhook takes its options from the query and passes on the rest, unless a
// fragment holds them: the query is then all the receiver's.
func openWebhook(u *url.URL, s *settings) (route, error) {
	// Many services put the secret in the path or the query.
	r := route{name: u.Scheme + "://" + u.Host}
	if len(u.Path) > 1 {
		r.name += "/..."
	}
	apart := u.Fragment != ""
	if apart {
		*s = *parseSettings(u.EscapedFragment())
	}
	if r.format = s.format(format.JSON); s.err != nil && !apart {
		s.err = fmt.Errorf("%w; if that option is the receiver's, end the URL with #format=json", s.err)
	}
	c := credentials{secret: secret{variable: "WEIR_WEBHOOK_TOKEN"}, scheme: "Bearer", user: s.text("user"), header: s.text("token-header")}
	if c.header != "" {
		c.scheme, c.required = "", true
	}
	if c.user != "" {
		c.variable = "WEIR_WEBHOOK_PASSWORD"
	}
	w := &webhook{json: r.format.IsJSON(), batch: s.count("batch", 1000, 10_000), parallel: s.count("parallel", 8, maxParallel)}
	if !apart && !strings.Contains("&"+u.RawQuery, "&cert=") {
		s.spared = "key" // without cert it is the receiver's, and likely its secret
	}
	w.endpoint = newEndpoint(u, s, c)
	w.statusOnly = true
	if u.Fragment = ""; !apart {
		u.RawQuery = s.rest()
	}
	for _, part := range strings.FieldsFunc(u.Path+"/"+u.RequestURI(), func(r rune) bool { return strings.ContainsRune("/?&=", r) }) {
		if len(part) >= 8 {
			w.private = append(w.private, part)
		}
	}
	w.url, r.place, r.transport = u.String(), u.String(), w
	return r, nil
}

// send spreads a backlog over several requests at once. An incident's alerts
// share a lane, and so keep their order.
func (w *webhook) send(ctx context.Context, batch []*message) error {
	if len(w.leading(batch)) == len(batch) {
		return w.request(ctx, batch)
	}
	lanes, errs := make([][]*message, w.parallel), make([]error, w.parallel)
	for _, m := range batch {
		lane := &lanes[crc32.ChecksumIEEE([]byte(m.ID))%uint32(len(lanes))]
		*lane = append(*lane, m)
	}
	var all sync.WaitGroup
	for i, lane := range lanes {
		if len(lane) > 0 {
			all.Go(func() { errs[i] = w.request(ctx, w.leading(lane)) })
		}
	}
	all.Wait()
	var worst error
	for _, err := range errs {
		if retryAfter(err) > retryAfter(worst) {
			worst = err
		}
		worst = cmp.Or(worst, err)
	}
	return worst
}

func (w *webhook) leading(batch []*message) []*message {
	return leading(batch[:min(len(batch), w.batch)], len("[]"))
}

func (w *webhook) request(ctx context.Context, batch []*message) error {
	return isolate(batch, func(batch []*message) error {
		body, headers := w.encode(batch)
		r, err := w.post(ctx, w.url, body, headers...)
		switch {
		case err != nil:
			return err
		case r.ok():
			deliver(batch)
			return nil
		case r.StatusCode == http.StatusBadRequest || r.StatusCode == http.StatusConflict || r.StatusCode == http.StatusUnprocessableEntity:
			return refusal{r.describe(string(r.body))}
		}
		return r.failure(string(r.body))
	})
}

func (w *webhook) encode(batch []*message) (body []byte, headers []string) {
	headers = []string{"Content-Type", "application/json"}
	if len(batch) == 1 {
		headers = append(headers, "Idempotency-Key", batch[0].key())
	}
	switch {
	case !w.json:
		headers[1] = "text/plain; charset=utf-8"
		return lines(batch), headers
	case w.batch == 1:
		return batch[0].text, headers
	}
	for _, m := range batch {
		body = append(append(body, ','), m.text...)
	}
	body[0] = '['
	return append(body, ']'), headers
}
