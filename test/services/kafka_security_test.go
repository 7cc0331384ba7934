package services_test

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"weir/internal/kafka"
	"weir/internal/testservice"
)

// roundTrip writes a message to a new topic, and reads it back.
func roundTrip(t *testing.T, location string, timeout time.Duration) error {
	t.Helper()
	at, err := kafka.Parse(location)
	check(t, err)
	at.Timeout = timeout
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	p, err := kafka.NewProducer(ctx, at)
	if err != nil {
		return err
	}
	_ = p.Send(nil, []byte("hello")) // Close tells
	if err := p.Close(); err != nil {
		return err
	}
	var got string
	if err := kafka.Read(ctx, at, false, func(value []byte) error { got += string(value); return nil }); err != nil {
		return err
	} else if got != "hello" {
		t.Errorf("the topic holds %q", got)
	}
	return nil
}

func TestKafkaSecurity(t *testing.T) {
	k := realKafka(t)
	password, err := os.ReadFile(filepath.Join(k.Dir, "password"))
	check(t, err)
	notepad := filepath.Join(t.TempDir(), "password.txt")
	check(t, os.WriteFile(notepad, []byte("\uFEFF"+strings.TrimSpace(string(password))+" \r\n"), 0o600))
	const wrong = "not-the-password"
	t.Setenv("WEIR_KAFKA_PASSWORD", wrong)
	expand := strings.NewReplacer("CA", "ca="+k.Dir+"/ca.pem", "LOGIN", "user=weir&password-file="+notepad, "DIR", k.Dir)

	for name, c := range map[string]struct{ port, options, problem string }{
		"tls":             {k.TLS, "CA", ""},
		"mutual":          {k.Mutual, "CA&cert=DIR/client.pem&key=DIR/client.key", ""},
		"plain":           {k.SASL, "CA&sasl=plain&LOGIN", ""},
		"scram 256":       {k.SASL, "CA&sasl=scram-sha-256&LOGIN", ""},
		"scram 512":       {k.SASL, "CA&sasl=SCRAM-SHA-512&LOGIN", ""},
		"scram, no tls":   {k.ClearSASL, "tls=false&sasl=scram-sha-512&LOGIN", ""},
		"tls to plain":    {k.Plain, "CA", "tls=false"},
		"plain to tls":    {k.TLS, "", "tls=true"},
		"system's ca":     {k.TLS, "tls=true", "unknown authority"},
		"other ca":        {k.TLS, "ca=DIR/stranger.pem", "unknown authority"},
		"other host":      {strings.Replace(k.TLS, "localhost", "127.0.0.1", 1), "CA", "for another host"},
		"ca is a key":     {k.TLS, "ca=DIR/client.key", "no PEM certificate"},
		"no cert":         {k.Mutual, "CA", "cert and key"},
		"other cert":      {k.Mutual, "CA&cert=DIR/stranger.pem&key=DIR/stranger.key", "that the broker trusts"},
		"other key":       {k.Mutual, "CA&cert=DIR/client.pem&key=DIR/stranger.key", "does not match"},
		"no login":        {k.SASL, "CA", "sasl and user"},
		"wrong plain":     {k.SASL, "CA&sasl=plain&user=weir", "refuses the password"},
		"wrong scram":     {k.SASL, "CA&sasl=scram-sha-512&user=weir", "refuses the password"},
		"no user":         {k.SASL, "CA&sasl=plain", "WEIR_KAFKA_USER"},
		"not a file":      {k.SASL, "CA&sasl=plain&user=weir&password-file=" + wrong, "no such file"},
		"login to tls":    {k.TLS, "CA&sasl=plain&LOGIN", "takes no SASL"},
		"other mechanism": {k.ClearSASL, "tls=false&sasl=scram-sha-256&LOGIN", "does not offer"},
		"sasl means tls":  {k.ClearSASL, "sasl=scram-sha-512&LOGIN", "tls=false"},
	} {
		t.Run(name, func(t *testing.T) {
			// A service, which outwaits any outage, must still be told.
			err := roundTrip(t, testservice.Location(c.port, unique(t), expand.Replace(c.options)), kafka.Forever)
			if c.problem == "" {
				check(t, err)
				return
			}
			t.Log(err)
			if wantText(t, err, c.problem); err != nil && (strings.Contains(err.Error(), wrong) || strings.Contains(err.Error(), string(password[:12]))) {
				t.Error("the error shows a password")
			}
		})
	}
}

func TestKafkaACLs(t *testing.T) {
	k := realKafka(t)
	admin, err := kadm.NewOptClient(kgo.SeedBrokers(k.Plain))
	check(t, err)
	defer admin.Close()
	t.Setenv("WEIR_KAFKA_USER", "weir")
	for name, allowed := range map[string][]kadm.ACLOperation{
		"nothing": {kadm.OpAlterConfigs}, "no create": {kadm.OpWrite}, "no write": {kadm.OpCreate, kadm.OpRead},
		"no read": {kadm.OpCreate, kadm.OpWrite}, "enough": {kadm.OpCreate, kadm.OpWrite, kadm.OpRead},
	} {
		t.Run(name, func(t *testing.T) {
			topic := unique(t)
			_, err := admin.CreateACLs(t.Context(), kadm.NewACLs().Topics(topic).ResourcePatternType(kadm.ACLPatternLiteral).
				Allow("User:weir").AllowHosts("*").Operations(allowed...))
			check(t, err)
			// The broker learns of ACLs and topics in the order in which they were made.
			check(t, roundTrip(t, k.Location(unique(t)), time.Minute))
			err = roundTrip(t, testservice.Location(k.SASL, topic, "sasl=plain", "ca="+k.Dir+"/ca.pem", "password-file="+k.Dir+"/password"), kafka.Forever)
			if name == "enough" {
				check(t, err)
			} else {
				wantText(t, err, topic, "ACLs deny this")
			}
		})
	}
}
