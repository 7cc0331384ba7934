package kafka

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"weir/internal/tlsconfig"
)

const (
	userVariable     = "WEIR_KAFKA_USER"
	passwordVariable = "WEIR_KAFKA_PASSWORD"
	passwordAdvice   = "put it in " + passwordVariable + ", or in a file that the option password-file names"
)

// Security says how to meet the brokers. It holds no secret, only where they
// are: each connection reads them anew, so they may be replaced under a service.
type Security struct {
	TLS           bool
	CA, Cert, Key string // PEM files
	SASL          string // a key of mechanisms, or empty
	User          string
	PasswordFile  string
}

var mechanisms = map[string]func(user, password string) sasl.Mechanism{
	"plain":         func(u, p string) sasl.Mechanism { return plain.Auth{User: u, Pass: p}.AsMechanism() },
	"scram-sha-256": func(u, p string) sasl.Mechanism { return scram.Auth{User: u, Pass: p}.AsSha256Mechanism() },
	"scram-sha-512": func(u, p string) sasl.Mechanism { return scram.Auth{User: u, Pass: p}.AsSha512Mechanism() },
}

// settle completes the options. Any of them turns TLS on, unless it was turned off.
func (s *Security) settle(tlsGiven bool) error {
	files := s.CA+s.Cert+s.Key != ""
	if !tlsGiven {
		s.TLS = files || s.SASL != ""
	}
	switch {
	case files && !s.TLS:
		return errors.New("ca, cert and key are for TLS, which tls=false turns off")
	case s.SASL == "" && s.User+s.PasswordFile != "":
		return errors.New("user and password-file need sasl=plain, scram-sha-256 or scram-sha-512")
	}
	return nil
}

// options also reads the files once, so that a wrong one is an error at the start.
func (s Security) options(dialTimeout time.Duration) ([]kgo.Opt, error) {
	options := []kgo.Opt{kgo.DialTimeout(dialTimeout)}
	if s.TLS {
		if _, err := tlsconfig.Load(s.CA, s.Cert, s.Key); err != nil {
			return nil, err
		}
		options = append(options, kgo.Dialer(func(ctx context.Context, network, address string) (net.Conn, error) {
			config, err := tlsconfig.Load(s.CA, s.Cert, s.Key)
			if err != nil { // it may be half replaced, and the client retries dials
				return nil, &net.OpError{Op: "dial", Net: network, Err: err}
			}
			return dialTLS(ctx, address, config, dialTimeout)
		}))
	}
	if s.SASL != "" {
		if _, err := s.mechanism(); err != nil {
			return nil, err
		}
		options = append(options, kgo.SASL(login{s}))
	}
	return options, nil
}

func (s Security) mechanism() (sasl.Mechanism, error) {
	user, password := cmp.Or(s.User, os.Getenv(userVariable)), os.Getenv(passwordVariable)
	if s.PasswordFile != "" {
		data, err := os.ReadFile(s.PasswordFile)
		if err != nil { // without the name, which may be the password itself
			return nil, fmt.Errorf("cannot read the file that password-file names: %w", errors.Unwrap(err))
		}
		password, _, _ = transform.String(unicode.BOMOverride(transform.Nop), string(data)) // it replaces what it cannot decode
		password = strings.TrimSpace(password)
	}
	switch {
	case user == "":
		return nil, errors.New("SASL needs a user: give the option user, or set " + userVariable)
	case password == "":
		return nil, errors.New("SASL needs a password: " + passwordAdvice)
	}
	return mechanisms[s.SASL](user, password), nil
}

// A login is a SASL mechanism with the password of the moment.
type login struct{ Security }

func (l login) Name() string { return strings.ToUpper(l.SASL) }

func (l login) Authenticate(ctx context.Context, host string) (sasl.Session, []byte, error) {
	m, err := l.mechanism()
	if err != nil {
		return nil, nil, err
	}
	return m.Authenticate(ctx, host)
}

// hungUp reports whether the broker closed a connection without a word. It does
// so on a client with the wrong kind of security, but also as it shuts down.
func hungUp(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}

// refusal gives the cause and cure if err is about security, and is nil otherwise.
func (s Security) refusal(err error) error {
	_, unknownCA := errors.AsType[x509.UnknownAuthorityError](err)
	_, otherHost := errors.AsType[x509.HostnameError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	unverified, _ := errors.AsType[*tls.CertificateVerificationError](err)
	op, _ := errors.AsType[*net.OpError](err)
	alert := op != nil && op.Op == "remote error"
	switch {
	case err == nil:
		return nil
	case unknownCA:
		return errors.New("the broker's certificate is from an unknown authority: name that authority's PEM file with the option ca")
	case otherHost:
		return fmt.Errorf("the broker's certificate is for another host (%w): call the broker by a name that it lists", unverified.Err)
	case unverified != nil:
		return fmt.Errorf("the broker's certificate is not valid: %w", unverified.Err)
	case alert && s.Cert == "":
		return fmt.Errorf("the broker ended the TLS handshake (%w): if it wants a client's certificate, give the options cert and key", op.Err)
	case alert:
		return fmt.Errorf("the broker does not accept the certificate %s (%w): it must be valid, and from an authority that the broker trusts", s.Cert, op.Err)
	case notTLS:
		return errors.New("the port does not speak TLS: use the broker's TLS port, or tls=false")
	case !s.TLS && strings.Contains(err.Error(), "tls alert"): // the client gives this no type
		return errors.New("the port speaks TLS: add tls=true, or ca=FILE for a private authority")
	case errors.Is(err, kerr.SaslAuthenticationFailed):
		return fmt.Errorf("the broker refuses the password of user %q for %s: check both", cmp.Or(s.User, os.Getenv(userVariable)), s.SASL)
	case errors.Is(err, kerr.UnsupportedSaslMechanism):
		return fmt.Errorf("the port does not offer %s: choose another mechanism with the option sasl", s.SASL)
	case errors.Is(err, kerr.IllegalSaslState):
		return errors.New("the port takes no SASL: use the broker's SASL port, or leave out the option sasl")
	case errors.Is(err, kerr.TopicAuthorizationFailed), errors.Is(err, kerr.ClusterAuthorizationFailed):
		return fmt.Errorf("the broker's ACLs deny this: grant the user Read or Write on the topic, and Create if it is new (%w)", err)
	}
	return nil
}

// guess says what a broker that always hangs up may want.
func (s Security) guess(err error) error {
	switch {
	case strings.Contains(err.Error(), "SASL") && s.SASL == "":
		return errors.New("the broker hangs up on a client that has not logged in: give the options sasl and user, and a password")
	case !s.TLS:
		return errors.New("the broker hangs up: if the port speaks TLS, add tls=true, and if it wants a login, the option sasl")
	case strings.Contains(err.Error(), "dial"):
		return errors.New("the broker hangs up on TLS: use its TLS port, or tls=false")
	}
	return errors.New("the broker hangs up after the TLS handshake: if it wants a client's certificate, give cert and key from an authority that it trusts")
}
