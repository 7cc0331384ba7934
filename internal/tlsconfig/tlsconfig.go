// Package tlsconfig makes the settings of Weir's TLS clients from PEM files.
package tlsconfig

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Load returns settings that verify the server: against the authorities in the
// file ca, or the system's if it is empty. With cert, the client presents that
// certificate; key may be empty if the same file holds it.
func Load(ca, cert, key string) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if ca != "" {
		text, err := read("ca", ca)
		if err != nil {
			return nil, err
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(text) {
			return nil, fmt.Errorf("ca: %s holds no PEM certificate (convert a Java or PKCS #12 store with keytool or openssl)", ca)
		}
	}
	if cert == "" {
		if key != "" {
			return nil, errors.New("key needs cert, the certificate that it belongs to")
		}
		return config, nil
	}
	key = cmp.Or(key, cert)
	certText, certErr := read("cert", cert)
	keyText, keyErr := read("key", key)
	if err := cmp.Or(certErr, keyErr); err != nil {
		return nil, err
	}
	if bytes.Contains(keyText, []byte("ENCRYPTED PRIVATE KEY")) || bytes.Contains(keyText, []byte("4,ENCRYPTED")) {
		return nil, fmt.Errorf("key: %s has a passphrase: take it off with openssl pkey, and keep the file private", key)
	}
	pair, err := tls.X509KeyPair(certText, keyText)
	if err != nil {
		return nil, fmt.Errorf("cert %s with key %s: %w", cert, key, err)
	}
	config.Certificates = []tls.Certificate{pair}
	return config, nil
}

// read returns a file's text in UTF-8, however an editor saved it.
func read(option, path string) ([]byte, error) {
	text, err := os.ReadFile(path)
	if e, ok := errors.AsType[*fs.PathError](err); ok && strings.Contains(path, "-----") {
		return nil, fmt.Errorf("%s takes a file's name, not its content: %w", option, e.Err) // which may be a key
	}
	if err == nil {
		text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", option, err)
	}
	return text, nil
}
