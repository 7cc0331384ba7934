package sink

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"weir/internal/version"
)

const (
	maxReply      = 16 << 20
	maxRetryAfter = 5 * time.Minute
	maxParallel   = 1024
)

// credentials say how a service takes its secret.
type credentials struct {
	secret
	header   string // by default Authorization
	scheme   string // such as Bearer
	user     string // if set, the secret is a password
	required bool
}

// An endpoint is an HTTP server and the way to be let in. It is safe for concurrent use.
type endpoint struct {
	credentials
	client     *http.Client
	private    []string // more that must not be quoted
	statusOnly bool     // a reply counts even if its body breaks off
}

func newEndpoint(u *url.URL, s *settings, c credentials) *endpoint {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.TLSClientConfig = s.tls(strings.HasSuffix(u.Scheme, "https"))
	transport.MaxIdleConns, transport.MaxIdleConnsPerHost = maxParallel, maxParallel
	if c.option = "token-file"; c.user != "" {
		c.option = "password-file"
	}
	c.file = s.text(c.option)
	if text, err := c.read(); err != nil {
		s.failf("%w", err)
	} else if text == "" && (c.required || c.user != "") {
		s.failf("put the secret in %s, or in a file that the option %s names", c.variable, c.option)
	}
	return &endpoint{credentials: c, client: &http.Client{
		Transport: transport, Timeout: s.timeout(),
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }, // a token goes only where it was meant to
	}}
}

func (e *endpoint) connect(context.Context) error { return nil }

func (e *endpoint) close() error {
	e.client.CloseIdleConnections()
	return nil
}

// service returns the URL of a path on a server that a location such as splunk+https://host names.
func service(u *url.URL, host, path string) string {
	_, scheme, _ := strings.Cut(u.Scheme, "+")
	return (&url.URL{Scheme: scheme, Host: host, Path: path}).String()
}

// A reply is a server's answer.
type reply struct {
	*http.Response
	body    []byte
	from    *endpoint
	secrets []string
}

// post sends a body. Headers are names and values in turn.
func (e *endpoint) post(ctx context.Context, to string, body []byte, headers ...string) (*reply, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, to, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("User-Agent", "weir/"+version.Number)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	token, err := e.read()
	if err != nil {
		return nil, misconfigured{err}
	}
	r := &reply{from: e, secrets: append([]string{token}, e.private...)}
	scheme := e.scheme
	if e.user != "" {
		scheme, token = "Basic", base64.StdEncoding.EncodeToString([]byte(e.user+":"+token))
		r.secrets = append([]string{token}, r.secrets...)
	} else if bare, ok := strings.CutPrefix(token, scheme+" "); ok { // pasted with its scheme
		token, r.secrets[0] = bare, bare
	}
	if token != "" {
		request.Header.Set(cmp.Or(e.header, "Authorization"), strings.TrimSpace(scheme+" "+token))
	}
	if r.Response, err = e.client.Do(request); err != nil {
		if err = explain(err); !isMisconfigured(err) {
			err = errors.New(r.quote(err.Error())) // a malformed reply is quoted
		}
		return nil, err
	}
	defer r.Body.Close()
	if r.body, err = io.ReadAll(io.LimitReader(r.Body, maxReply)); e.statusOnly {
		return r, nil
	}
	return r, err
}

// quote shortens a server's words, and hides the secrets that it may have echoed.
func (r *reply) quote(text string) string {
	for _, secret := range r.secrets {
		if secret != "" {
			escaped := strconv.Quote(secret)
			for _, form := range []string{secret, escaped[1 : len(escaped)-1], strings.ReplaceAll(secret, "/", `\/`), url.QueryEscape(secret)} {
				text = strings.ReplaceAll(text, form, "[secret]")
			}
		}
	}
	return excerpt(text)
}

func (r *reply) ok() bool { return r.StatusCode/100 == 2 }

// describe names the status, with the server's own words.
func (r *reply) describe(words string) error {
	text := strings.TrimSpace(fmt.Sprintf("HTTP %d %s", r.StatusCode, http.StatusText(r.StatusCode)))
	if words = r.quote(words); words != "" {
		text += ": " + words
	}
	return errors.New(text)
}

// failure sorts a status that is no success as HTTP itself does.
func (r *reply) failure(words string) error {
	err := r.describe(words)
	switch code := r.StatusCode; {
	case code == http.StatusRequestTimeout || code == http.StatusTooEarly || code == http.StatusTooManyRequests || code >= 500:
		return busy{err, r.retryAfter()}
	case code == http.StatusRequestEntityTooLarge:
		return refusal{err}
	case code == http.StatusUnauthorized || code == http.StatusForbidden:
		err = fmt.Errorf("%w; check the secret in %v, and its rights", err, r.from.secret)
	case code/100 == 3:
		err = fmt.Errorf("%w; Weir follows no redirect, so give the final address", r.describe(""))
	}
	return misconfigured{err}
}

func (r *reply) retryAfter() (after time.Duration) {
	text := r.Header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(text, 10, 31); err == nil {
		after = time.Duration(seconds) * time.Second
	} else if at, err := http.ParseTime(text); err == nil {
		after = time.Until(at)
	}
	return min(max(after, 0), maxRetryAfter)
}

// stranger is for a success that the expected service would not send, such as a login page.
func (r *reply) stranger(expected string) error {
	return misconfigured{fmt.Errorf("the reply is not that of %s; check the port and path (%w)", expected, r.describe(string(r.body)))}
}
