package tlsconfig_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"weir/internal/tlsconfig"
)

func TestLoad(t *testing.T) {
	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert}
	server.StartTLS()
	defer server.Close()
	der, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	cert := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	key := string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}))
	file := func(text string) string {
		path := filepath.Join(t.TempDir(), "file.pem")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	notepad, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(cert, "\n", "\r\n"))

	for _, c := range []struct{ ca, cert, key, problem string }{
		{file(cert), file(cert), file(key), ""},
		{file(notepad), file("\uFEFF" + key + cert), "", ""},
		{"", file(cert), file(key), "unknown authority"},
		{file(key), "", "", "no PEM certificate"},
		{"", "", file(key), "key needs cert"},
		{"", file(cert), file(strings.ReplaceAll(key, "PRIVATE", "ENCRYPTED PRIVATE")), "passphrase"},
		{"", file(cert), key, "not its content"},
	} {
		config, err := tlsconfig.Load(c.ca, c.cert, c.key)
		if err == nil {
			var reply *http.Response
			if reply, err = (&http.Client{Transport: &http.Transport{TLSClientConfig: config}}).Get(server.URL); err == nil {
				err = reply.Body.Close()
			}
		}
		if (err == nil) != (c.problem == "") || err != nil && (!strings.Contains(err.Error(), c.problem) || strings.Contains(err.Error(), key[30:60])) {
			t.Errorf("the error is %v, want %q and no key", err, c.problem)
		}
	}
}
