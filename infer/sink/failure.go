package sink

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"syscall"
	"time"
)

// A misconfigured sink needs a person. Its alerts stay queued, but a run that ends does not wait for it.
type misconfigured struct{ error }

func isMisconfigured(err error) bool {
	_, ok := errors.AsType[misconfigured](err)
	return ok
}

// A busy sink has said when to come back.
type busy struct {
	error
	after time.Duration
}

func retryAfter(err error) time.Duration {
	b, _ := errors.AsType[busy](err)
	return b.after
}

// explain says what a network's error means. It drops the URL, which may hold a secret.
func explain(err error) error {
	if e, ok := errors.AsType[*url.Error](err); ok {
		err = e.Err
	}
	_, unverified := errors.AsType[*tls.CertificateVerificationError](err)
	_, unknown := errors.AsType[x509.UnknownAuthorityError](err)
	_, plain := errors.AsType[tls.RecordHeaderError](err)
	switch {
	case isMisconfigured(err):
		return err
	case unknown:
		return misconfigured{errors.New("the server's certificate is not signed by a known authority; name the authority's PEM file with the option ca")}
	case unverified:
		return misconfigured{err}
	case plain || errors.Is(err, http.ErrSchemeMismatch):
		return misconfigured{errors.New("the server does not speak TLS on this port")}
	case strings.Contains(err.Error(), "remote error: tls:") && strings.Contains(err.Error(), "certificate"): // alerts have no exported type
		return misconfigured{fmt.Errorf("the server wants a client certificate that it trusts, from the options cert and key: %w", err)}
	case errors.Is(err, syscall.ECONNREFUSED):
		return errors.New("connection refused: nothing listens on that port")
	case errors.Is(err, context.DeadlineExceeded) || errors.Is(err, os.ErrDeadlineExceeded):
		return errors.New("no answer in time: the server is overloaded, or a firewall drops the packets")
	}
	if e, ok := errors.AsType[*net.DNSError](err); ok {
		return fmt.Errorf("cannot look up %s: %s", e.Name, e.Err)
	}
	return err
}

// excerpt makes another program's words fit for one line of a log.
func excerpt(text string) string {
	const most = 300
	text = strings.Join(strings.FieldsFunc(text, func(r rune) bool { return r <= ' ' || 0x7f <= r && r <= 0xa0 }), " ")
	if len(text) > most {
		text = text[:most] + "..."
	}
	return strings.ToValidUTF8(text, "")
}
